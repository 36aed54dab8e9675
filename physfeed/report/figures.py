"""The figures of a report."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from physfeed.data.spec import DatasetSpec
from physfeed.evaluation.job import PICTURES
from physfeed.numerics.grid import Axis
from physfeed.report.contents import Arm, RunEntry
from physfeed.report.sections import BASELINES, Rollout

LINE_STYLES = ("-", "--", ":", "-.")
MARKERS = "os^D"


def _figure(width: float, height: float) -> Any:
    # Imported late: every call of Snakemake loads this module, and few of them draw.
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def rendered(figure: Any, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=110)
    return buffer.getvalue()


def _legend(figure: Any, lines: dict[str, Any]) -> None:
    legend = figure.legend(
        lines.values(), lines, loc="outside lower center", ncols=2, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def trade_offs(arms: Sequence[Arm]) -> Any:
    figure, marks = _figure(10, 3.4 + 0.11 * len(arms)), {}
    labels, cost = figure.subplots(1, 2, sharey=True)
    for index, arm in enumerate(arms):
        style = {"color": f"C{index % 10}", "fmt": MARKERS[index // 10 % 4], "yerr": arm.spread}
        labels.errorbar(arm.labels, arm.error, **style)
        marks[arm.title] = cost.errorbar(arm.seconds, arm.error, **style)
    labels.set_xscale("symlog", linthresh=10)
    labels.set_xlim(-1, 2 * max(10, *(arm.labels for arm in arms)))
    labels.set(title="Error against labels", xlabel="labels read", ylabel="relative L2")
    cost.set(title="Error against cost", xlabel="training, s", yscale="log")
    cost.set_xlim(0, 1.1 * max(arm.seconds for arm in arms))
    for axes in (labels, cost):
        axes.grid(alpha=0.3, which="both")
    _legend(figure, marks)
    return figure


def spectra(run: RunEntry) -> Any:
    fields = run.results["spectra"]
    figure = _figure(min(10, 5 * len(fields)), 3.2)
    for axes, field in zip(figure.subplots(1, len(fields), squeeze=False)[0], fields, strict=True):
        for (part, amplitudes), style in zip(fields[field].items(), LINE_STYLES, strict=False):
            axes.semilogy(range(1, len(amplitudes)), amplitudes[1:], style, label=part)
        axes.set(title=field, xlabel="wavenumber", ylabel="RMS")
        axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    return figure


def rollouts(found: Sequence[Rollout]) -> Any:
    """Means over seeds. The labels have a spectrum, but no error."""
    by_title: dict[str, list[dict[str, Any]]] = {}
    for named, result in found:
        by_title.setdefault(named["experiment"], []).append(result)
    figure, lines = _figure(10, 3.4 + 0.11 * len(by_title)), {}
    errors, spectrum = figure.subplots(1, 2)
    for index, (title, results) in enumerate(by_title.items()):
        style = {"color": f"C{index % 10}", "linestyle": LINE_STYLES[index // 10 % 4]}
        style |= {"color": "black", "linestyle": ":"} if title == BASELINES["labels"] else {}
        error, sizes = (np.mean([r[key] for r in results], axis=0) for key in ("error", "spectrum"))
        if error.any():
            errors.semilogy(results[0]["times"][1:], np.minimum(error[1:], 10), **style)
        (lines[title],) = spectrum.semilogy(range(1, len(sizes)), sizes[1:], **style)
    errors.set(title="Error against time", xlabel="t", ylabel="relative L2")
    spectrum.set(title="Spectrum over the last quarter", xlabel="wavenumber", ylabel="RMS")
    for axes in (errors, spectrum):
        axes.grid(alpha=0.3, which="both")
    _legend(figure, lines)
    return figure


def learning_curves(runs: Sequence[RunEntry]) -> Any:
    titles = list(dict.fromkeys(run.title for run in runs))
    figure = _figure(10, 3.4 + 0.11 * len(titles))
    loss, validation = figure.subplots(1, 2)
    lines = {}
    for run in runs:
        history, index = run.results["ledger"]["history"], titles.index(run.title)
        steps = [check["step"] for check in history]
        style = {
            "color": f"C{index % 10}",
            "linestyle": LINE_STYLES[index // 10 % 4],
            "linewidth": 1.2,
        }
        loss.plot(steps, [check["loss"] for check in history], **style)
        (lines[run.title],) = validation.plot(steps, [c["validation"] for c in history], **style)
    for axes, title in ((loss, "Training loss"), (validation, "Validation error")):
        axes.set(title=title, xlabel="step", yscale="log")
        axes.grid(alpha=0.3, which="both")
    _legend(figure, lines)
    return figure


def _image(axes: Any, values: np.ndarray, shown: Sequence[Axis], **style: Any) -> None:
    across, up = shown
    extent = (0, across.length, 0, up.length)
    aspect = "auto" if across.kind == "time" else "equal"
    image = axes.imshow(values.T, origin="lower", extent=extent, aspect=aspect, **style)
    axes.set(xlabel=across.name, ylabel=up.name)
    axes.locator_params(nbins=3)
    axes.figure.colorbar(image, ax=axes)


def comparison(run: RunEntry, spec: DatasetSpec, field: str) -> Any:
    """The median and worst test sample. Past two axes: the last frame, then the middle slice."""
    figure = _figure(10, 5.4)
    with np.load(run.scores / PICTURES) as pictures:
        for rank, row in zip(("median", "worst"), figure.subplots(2, 3), strict=True):
            pair, shown = pictures[f"{rank}:{field}"], list(spec.stored_grid.axes)
            while len(shown) > 2:
                cut = shown.pop(0)
                pair = pair[:, -1 if cut.kind == "time" else cut.points // 2]
            truth, prediction = pair
            panels = {
                f"Truth, {rank} sample": truth,
                "Prediction": prediction,
                "Error": prediction - truth,
            }
            for axes, (title, values) in zip(row, panels.items(), strict=True):
                axes.set_title(title, fontsize=10)
                if len(shown) == 1:
                    axes.plot(shown[0].coordinates, values)
                elif title == "Error":
                    reach = float(np.nan_to_num(np.abs(values)).max()) or 1.0
                    _image(axes, values, shown, cmap="RdBu_r", vmin=-reach, vmax=reach)
                else:
                    _image(axes, values, shown, vmin=truth.min(), vmax=truth.max())
    return figure
