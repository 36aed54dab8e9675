"""Which few samples are solved again."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from physfeed.data.store import Readable
from physfeed.numerics.batches import convert, joined
from physfeed.numerics.grid import Fields

SUSPECTS = 3


def spread_over(total: int) -> list[int]:
    count = min(total, max(8, min(32, total // 100)))
    return np.linspace(0, total - 1, count).round().astype(int).tolist()


def most_suspect(suspicion: Tensor) -> list[int]:
    return suspicion.nan_to_num(nan=math.inf).topk(min(SUSPECTS, len(suspicion))).indices.tolist()


def read_samples(data: Readable, samples: Sequence[int]) -> Fields:
    names = [*data.layout.inputs, *data.layout.outputs]
    # Converted one by one: that copies the sample, and lets go of the chunk around it.
    return joined(
        [convert(data.read_unchecked(names, range(s, s + 1)), torch.float64) for s in samples]
    )
