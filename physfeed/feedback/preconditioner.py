"""A preconditioner for any problem: the inverse of the nearest constant-coefficient operator."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor

from physfeed.numerics.batches import dot, ratio
from physfeed.numerics.grid import Fields, Grid
from physfeed.numerics.modes import modes_of
from physfeed.problems.layout import Layout


def fitted_inverse(
    jacobian: Callable[[Fields], Fields], name: str, like: Fields, layout: Layout, grid: Grid
) -> Callable[[Tensor], Tensor]:
    """Fit m ∂t + α − Σ βᵢ ∂ᵢ² to one field's own block of the Jacobian, and invert that.

    The fit reads the Jacobian's response to the lowest eigenmode of the Laplacian, and to a high
    one along each axis, for each sample.
    """
    field = like[name]
    modes = modes_of(grid, frozenset(layout.held_sides(name)))
    zeros = {other: torch.zeros_like(value) for other, value in like.items()}
    time = grid.coordinate("t").to(field) if grid.transient else field.new_ones(())

    def respond(index: dict[int, int]) -> tuple[Tensor, Tensor]:
        """With the mode growing as t, the response is m + symbol · t. Gives m and the symbol."""
        amplitudes = torch.zeros_like(modes.eigenvalues).to(field)
        amplitudes[tuple(index.get(dim, 0) for dim in range(-field.ndim, 0))] = 1
        shape = modes.synthesise(amplitudes)
        image = jacobian({**zeros, name: (shape * time).expand_as(field)})[name]
        response = (image * shape).sum(tuple(modes.axes), keepdim=True) / shape.square().sum()
        if not grid.transient:
            return torch.zeros_like(response), response
        t, response = time[:, 1:], response[:, 1:]
        slope = dot(response, t - t.mean()) / (t - t.mean()).square().sum()
        return response.mean(dim=1, keepdim=True) - slope * t.mean(), slope

    _, lowest = respond({})
    rises, mass = [], torch.zeros_like(lowest)
    for dim, axis in modes.axes.items():
        above = (axis.eigenvalues - axis.eigenvalues[0]).to(field)
        high = int(above.argmax()) // 2 or int(above.argmax())
        mass, symbol = respond({dim: high})
        rises.append(ratio(symbol - lowest, above[high]) * grid.along(axis.axis.name, above))
    symbol = sum(rises, lowest)

    if not grid.transient:
        # A fit that crosses zero, or a constant mode with no walls to fix it, must not blow up.
        sign = torch.sign(symbol.flatten(1).sum(dim=1)).view_as(lowest)
        size = (sum(rise.abs() for rise in rises) + lowest.abs()) * sign
        inverse = torch.where(size.abs() > 1e-9 * size.abs().amax(), 1 / size, 0)
        return lambda residual: modes.synthesise(modes.analyse(residual) * inverse)

    # Implicit Euler, mode by mode. Growth is left out so that the march stays stable.
    inertia = mass / grid["t"].spacing
    gain = 1 / (inertia + torch.where(symbol * mass < 0, 0, symbol))
    carry = (inertia * gain)[:, 0]

    def march(residual: Tensor) -> Tensor:
        amplitudes = modes.analyse(residual) * gain
        frames = amplitudes.unbind(1)
        for before, now in itertools.pairwise(frames):
            now.addcmul_(carry, before)
        return modes.synthesise(amplitudes)

    return march
