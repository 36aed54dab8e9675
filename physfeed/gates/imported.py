"""Checks on data from a file, against the problem's own solver on a finer grid."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from pydantic import ValidationError
from torch import Tensor

from physfeed.data.store import Readable
from physfeed.feedback.estimate import distance
from physfeed.feedback.newton import solve
from physfeed.gates.chosen import most_suspect, read_samples, spread_over
from physfeed.gates.diagnosis import diagnose
from physfeed.gates.verdict import Verdict, every_sample, unjudged, worst_index
from physfeed.numerics.batches import blockwise, norm
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Problem
from physfeed.problems.running import stepping_grid

PARAMETER_LIMIT, DOMAIN_LIMIT = 0.02, 2e-3
FITTED_SAMPLES = 4
BLOCK_POINTS = 2**22


def _upsampled(field: Tensor, coarse: Grid, fine: Grid) -> Tensor:
    """Spectrally around periodic axes. Between walls, a positive field goes by geometric means."""
    walled = coarse.with_points({a.name: a.points for a in fine.axes if a.kind != "periodic"})
    if (field > 0).all():
        field = coarse.interpolate(field.log(), walled).exp()
    else:
        field = coarse.interpolate(field, walled)
    for axis in fine.axes:
        dim = fine.dim(axis.name)
        if axis.kind == "periodic" and field.shape[dim] > 1:
            spectrum = torch.fft.rfft(field, dim=dim, norm="forward")
            if field.shape[dim] % 2 == 0:
                spectrum.select(dim, -1).div_(2)  # the highest mode now has a partner
            field = torch.fft.irfft(spectrum, n=axis.points, dim=dim, norm="forward")
    return field


def _solved(problem: Problem, stored: Fields, points: dict[str, int]) -> Fields:
    """On at least twice the file's points, and no fewer than the problem's default."""
    grid = problem.layout.grid(points)
    factors = {
        a.name: max(2, math.ceil((problem.default_grid[a.name] - 1) / a.intervals))
        for a in grid.axes
    }
    fine = Grid(tuple(a.with_intervals(a.intervals * factors[a.name]) for a in grid.axes))
    fine = stepping_grid(problem, fine)

    def block(inputs: Fields) -> Fields:
        outputs = solve(problem, {n: _upsampled(f, grid, fine) for n, f in inputs.items()}, fine)
        return {name: fine.restrict(field, grid) for name, field in outputs.items()}

    return blockwise(
        block, {name: stored[name] for name in problem.inputs}, fine.size, BLOCK_POINTS
    )


def _errors(data: Readable, samples: Sequence[int]) -> Tensor:
    stored = read_samples(data, samples)
    return distance(data.layout, stored, _solved(data.spec.pde, stored, data.grid.points))


def label_error(data: Readable, limit: float) -> Verdict:
    samples = spread_over(data.samples.total)
    errors = _errors(data, samples)
    verdict = Verdict(
        "label_error",
        float(errors.mean()),
        limit,
        bool(errors.mean() <= limit),
        f"the mean relative gap between {len(samples)} labels and a finer solve of their inputs",
        "The file holds another equation, other parameters, or a coarse solve. Set the right "
        "parameters, or accept this gap by raising gates.label_error.",
        samples[worst_index(errors)],
    )
    if verdict.passed:
        return verdict
    fields = read_samples(data, range(min(8, data.samples.total)))
    return replace(verdict, diagnosis=diagnose(data.spec.pde, fields, data.grid))


def suspects(data: Readable, suspicion: Tensor, typical: Verdict) -> Verdict:
    samples = most_suspect(suspicion)
    values = torch.zeros(data.samples.total, dtype=torch.float64)
    values[samples] = _errors(data, samples)
    return every_sample(
        "suspects",
        values,
        max(typical.limit, 5 * typical.value),
        "how far the samples with the highest residual are from a finer solve",
        "These samples are far worse than the rest: broken, or paired with the wrong inputs.",
    )


def parameters(data: Readable) -> Verdict:
    """Whether another value of one parameter explains most of the gap to a finer solve.

    The label-error limit alone would pass an end time that is off by 4%.
    """
    problem, points = data.spec.pde, data.grid.points
    stored = read_samples(data, spread_over(data.samples.total)[:FITTED_SAMPLES])
    numbers = {
        name: value
        for name, value in problem.model_dump().items()
        if isinstance(value, float) and value
    }
    if not numbers or not all(field.isfinite().all() for field in stored.values()):
        return unjudged(
            "parameters", "there is no parameter to fit, or no finite data to fit it to"
        )

    def gap(name: str, log_factor: float) -> Tensor:
        changed = type(problem)(
            **problem.model_dump() | {name: numbers[name] * math.exp(log_factor)}
        )
        solved = _solved(changed, stored, points)
        return torch.cat(
            [
                ((solved[n] - stored[n]).flatten(1) / norm(stored[n])[:, None]).flatten()
                for n in solved
            ]
        )

    start = gap(next(iter(numbers)), 0)
    best = (float(start.norm()), "", 0.0)
    for name in numbers:
        at, now, step = 0.0, start, 0.02
        for attempt in range(5):  # the secant method, in the logarithm
            try:
                then, now, at = now, gap(name, at + step), at + step
            except ValidationError:
                break
            slope = (now - then) / step
            step = float(-(slope @ now) / (slope @ slope))
            best = min(best, (float(now.norm().nan_to_num(math.inf)), name, at))
            hopeless = not attempt and not (now + step * slope).norm() < 0.7 * start.norm()
            if hopeless or not abs(step) > 1e-3:
                break
            step = max(-1.0, min(1.0, step))
    left, name, log_factor = best
    explained = left < 0.5 * start.norm() and start.norm() > 1e-4
    fitted = numbers.get(name, 0) * math.exp(log_factor)
    change = abs(math.expm1(log_factor)) if explained else 0.0
    return Verdict(
        "parameters",
        change,
        PARAMETER_LIMIT,
        change <= PARAMETER_LIMIT,
        "the relative change in one parameter that would halve the gap to a finer solve",
        "Set the parameter to the value that the data was made with.",
        diagnosis=f"the data fits {name} = {fitted:.3g}" if explained else "",
    )


def domain(data: Readable) -> Verdict:
    assert data.spec.origin is not None
    extents = data.spec.origin.extents
    if not extents:
        return unjudged("domain", "the file has no coordinates")
    gaps = {axis: abs(length / data.grid[axis].length - 1) for axis, length in extents.items()}
    axis = max(gaps, key=gaps.__getitem__)
    return Verdict(
        "domain",
        gaps[axis],
        DOMAIN_LIMIT,
        gaps[axis] <= DOMAIN_LIMIT,
        "the relative gap between the length of an axis in the file and in the problem",
        "Set the problem's length or duration to the file's, or set `placement`.",
        diagnosis=f"{axis} spans {extents[axis]:.4g} in the file, not {data.grid[axis].length:g}",
    )
