"""What an FNO's modes cost in parameters, memory and time."""

from typing import Any

import torch
from torch import Tensor

from physfeed.data.spec import DatasetSpec
from physfeed.evaluation.timing import seconds
from physfeed.models.config import ModelSettings
from physfeed.numerics.batches import convert
from physfeed.problems.running import draw

STEP_BATCH = 8


def mode_cost(spec: DatasetSpec, modes: int) -> dict[str, Any]:
    # Imported here, so that planning a study does not load neuraloperator.
    from physfeed.models.operator import Operator
    from physfeed.training.optimizer import Soap

    grid = spec.stored_grid
    model = Operator(spec.layout, grid, ModelSettings(modes=modes))
    inputs = convert(draw(spec.pde, grid, [(0, 0, n) for n in range(STEP_BATCH)]), torch.float32)
    optimizer, held = Soap(list(model.parameters()), model.channel_maps()), {}

    def note(saved: Tensor) -> Tensor:
        held[saved.untyped_storage().data_ptr()] = saved.untyped_storage().nbytes()
        return saved

    def loss() -> Tensor:
        return torch.stack([field.square().mean() for field in model(inputs, grid).values()]).sum()

    def step() -> None:
        loss().backward()
        optimizer.step(1, 0.0)

    with torch.autograd.graph.saved_tensors_hooks(note, lambda saved: saved):
        loss()
    for weight in model.parameters():
        held.pop(weight.untyped_storage().data_ptr(), None)
    return {
        "modes": modes,
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "activations, MB": sum(held.values()) / 1e6,
        "step, s": seconds(step),
    }
