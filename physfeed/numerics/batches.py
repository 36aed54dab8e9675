"""Per-sample reductions, and working through samples a block at a time."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from physfeed.numerics.grid import Fields

# Blocks of this many points keep a solver's working set near the processor's cache.
CACHE_POINTS = 2**16


def norm(field: Tensor) -> Tensor:
    """The L2 norm of each sample. Its gradient at zero is zero, not NaN."""
    return torch.linalg.vector_norm(field.flatten(1), dim=1)


def dot(first: Tensor, second: Tensor) -> Tensor:
    """The inner product of each sample, shaped to broadcast against fields."""
    return (first * second).sum(dim=tuple(range(1, first.ndim)), keepdim=True)


def ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """top / bottom, with 0 / 0 = 0."""
    return top / torch.where(top == 0, 1, bottom)


def relative_l2(field: Tensor, reference: Tensor) -> Tensor:
    return ratio(norm(field - reference), norm(reference))


def largest(field: Tensor) -> Tensor:
    """The largest magnitude in each sample."""
    return field.abs().flatten(1).amax(dim=1)


def sample_count(fields: Fields) -> int:
    return len(next(iter(fields.values())))


def select(fields: Fields, samples: slice | Tensor) -> Fields:
    return {name: field[samples] for name, field in fields.items()}


def convert(fields: Fields, target: torch.dtype | torch.device) -> Fields:
    return {name: field.to(target) for name, field in fields.items()}


def joined(blocks: Sequence[Fields]) -> Fields:
    if len(blocks) == 1:
        return blocks[0]
    return {name: torch.cat([block[name] for block in blocks]) for name in blocks[0]}


def pieces(samples: range, size: int) -> Iterator[range]:
    """Cut at multiples of `size`, so a sample's piece does not depend on where the range starts."""
    for start in range(samples.start - samples.start % size, samples.stop, size):
        if piece := range(max(start, samples.start), min(start + size, samples.stop)):
            yield piece


def split(fields: Fields, points: int, limit: int) -> Iterator[Fields]:
    """Blocks of about `limit` points, for samples of `points` points each."""
    size = max(1, limit // points)
    return (select(fields, slice(i, i + size)) for i in range(0, sample_count(fields), size))


def blockwise(
    function: Callable[[Fields], Fields], fields: Fields, points: int, limit: int = CACHE_POINTS
) -> Fields:
    return joined([function(block) for block in split(fields, points, limit)])
