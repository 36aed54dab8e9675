"""The `physfeed` command. Each subcommand imports what it needs, so that --help is quick."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from physfeed.errors import PhysfeedError

app = typer.Typer(
    help="From an equation to a neural surrogate you can trust.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE")]


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (PhysfeedError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(2) from None


def _assigned(assignments: list[str] | None) -> dict[str, Any]:
    from ruamel.yaml import YAML, YAMLError

    values = {}
    for assignment in assignments or []:
        name, equals, text = assignment.partition("=")
        try:
            values[name.strip()] = YAML(typ="safe").load(text)
        except YAMLError:
            equals = ""
        if not equals or values[name.strip()] is None:
            raise PhysfeedError(f"--set takes NAME=VALUE, not '{assignment}'")
    return values


@app.command()
def init(folder: Path) -> None:
    """Start a project in FOLDER, with the workflow and the shipped studies."""
    from physfeed.study.project import create_project

    with _plain_errors():
        create_project(folder)
    print(f"Created {folder}. In it, edit config/config.yaml and run: physfeed run")


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(context: typer.Context, cores: str = "all") -> None:
    """Run the workflow. Other arguments go to Snakemake, such as a target or --configfile."""
    command = [sys.executable, "-m", "snakemake", *context.args, "--cores", cores]
    os.execv(sys.executable, command)


@app.command()
def status(configfile: Path | None = None) -> None:
    """Say what is fresh, running, failed or stale, and why."""
    from physfeed.study.housekeeping import states
    from physfeed.study.workflow import plan_study

    with _plain_errors():
        for state, task, reason in states(plan_study([configfile] if configfile else [], {})):
            print(f"{state:8}{task.label}{': ' * bool(reason)}{reason}")


@app.command()
def clean(yes: Annotated[bool, typer.Option("--yes", help="Remove them.")] = False) -> None:
    """List the stored outputs that no study's last run uses. Nothing goes without --yes."""
    from physfeed.files import remove
    from physfeed.study.housekeeping import size_of, unused

    with _plain_errors():
        sizes = {path: size_of(path) for path in unused()}
        for path, size in sizes.items():
            print(f"{size / 1e6:10.1f} MB  {path}")
            if yes:
                remove(path)
    total = f"{len(sizes)} unused outputs, {sum(sizes.values()) / 1e6:.1f} MB"
    print(f"Removed {total}." if yes else f"{total}.{' Add --yes to remove them.' * bool(sizes)}")


@app.command("new-problem")
def new_problem(name: str) -> None:
    """Write problems/NAME.py, a working problem to edit into your own."""
    from physfeed.study.project import create_problem

    with _plain_errors():
        print(f"Wrote it. In a study's dataset, set: problem: {create_problem(name)}")


@app.command()
def check(
    file: Path,
    problem: Annotated[str | None, typer.Option(help="A built-in name, or FILE.py:CLASS.")] = None,
    assignments: Assignments = None,
    inputs: Annotated[str, typer.Option(help="The file's input arrays, as a,b.")] = "",
    outputs: Annotated[str, typer.Option(help="The file's output arrays, as u,v.")] = "",
    dims: Annotated[str, typer.Option(help="An output's axes, as sample,t,x.")] = "",
    periodic: Annotated[str, typer.Option(help="With no problem: periodic axes, as x,y.")] = "",
    placement: Annotated[str | None, typer.Option(help="nodes, no_far_wall or centres.")] = None,
    drop: Annotated[str, typer.Option(help="Samples to leave out, as 3,17.")] = "",
    waive: Annotated[str, typer.Option(help="Checks that may fail, as a,b.")] = "",
    label_error: Annotated[float | None, typer.Option(help="Its limit; 0.02 by default.")] = None,
) -> None:
    """Audit a file. Exits 0 if it passes, 1 if a check fails, 2 if it cannot be read."""
    from physfeed.study.audit import audit_file

    def listed(text: str) -> list[str]:
        return [word.strip() for word in text.split(",") if word.strip()]

    lists = {"inputs": inputs, "outputs": outputs, "dims": dims, "periodic": periodic, "drop": drop}
    with _plain_errors():
        dataset = {
            "source": {
                "path": file,
                "placement": placement,
                **{k: listed(v) for k, v in lists.items()},
            },
            "problem": problem,
            "parameters": _assigned(assignments),
            "gates": {"waive": listed(waive), "label_error": label_error},
        }
        passed = audit_file(dataset)
    raise typer.Exit(0 if passed else 1)


@app.command()
def predict(
    run: Annotated[Path, typer.Argument(help="Such as results/runs/NAME.")],
    inputs: Annotated[Path, typer.Argument(help="A zarr store or a NetCDF file.")],
    output: Annotated[Path, typer.Argument(help="A new FILE.zarr or FILE.nc.")],
    seed: int | None = None,
    assignments: Assignments = None,
    tolerance: Annotated[float | None, typer.Option(help="Refine to this relative error.")] = None,
    split: Annotated[str | None, typer.Option(help="Only this split, such as test.")] = None,
    problem: Annotated[str | None, typer.Option(help="Your own, as FILE.py:CLASS.")] = None,
    steps: Annotated[int | None, typer.Option(help="Roll a one-step model out this far.")] = None,
) -> None:
    """Predict on any grid, with an error estimate for each sample. --set picks from a sweep."""
    from physfeed.data.exchange import check_new, open_labelled, save_labelled
    from physfeed.loading import load

    with _plain_errors():
        check_new(output)
        surrogate = load(run, seed, problem, **_assigned(assignments))
        given = open_labelled(inputs, split)
        if steps is not None and tolerance is not None:
            raise PhysfeedError("give --steps or --tolerance, not both")
        result = (
            surrogate.predict(given, tolerance)
            if steps is None
            else surrogate.rollout(given, steps)
        )
        save_labelled(result, output)
    estimate = result["error_estimate"]
    print(f"Wrote {estimate.size} predictions to {output}.")
    if estimate.notnull().any():
        mean, worst = float(estimate.mean()), float(estimate.max())
        print(f"Estimated error: mean {mean:.2%}, worst {worst:.2%}.")
    if missing := int(estimate.isnull().sum()):
        print(f"{missing} have no estimate: {estimate.attrs['nan_reason']}.")
