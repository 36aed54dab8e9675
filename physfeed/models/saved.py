"""A trained model on disk: tensors and JSON, so loading it runs no code."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from physfeed.errors import PhysfeedError
from physfeed.files import read_json, write_json
from physfeed.models.config import ModelSettings
from physfeed.models.operator import Operator
from physfeed.problems.layout import Layout

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"


def save_model(folder: Path, model: Operator, about: dict[str, Any]) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "layout": model.layout.model_dump(mode="json"),
        "grid": model.grid.points,
        "model": model.settings.model_dump(mode="json"),
        **about,
    }
    write_json(folder / DESCRIPTION, description)
    tensors = {name: value.contiguous() for name, value in model.state_dict().items()}
    (folder / WEIGHTS).write_bytes(save(tensors))


def load_model(folder: Path) -> tuple[Operator, dict[str, Any]]:
    description = read_json(folder / DESCRIPTION)
    if description.get("format_version") != FORMAT_VERSION:
        raise PhysfeedError(
            f"{folder} has format version {description.get('format_version')}, "
            f"and this release reads version {FORMAT_VERSION}"
        )
    layout = Layout.model_validate(description["layout"])
    with torch.random.fork_rng(devices=[]):
        model = Operator(
            layout, layout.grid(description["grid"]), ModelSettings(**description["model"])
        )
    try:
        model.load_state_dict(load_file(folder / WEIGHTS))
    except (SafetensorError, FileNotFoundError) as error:
        raise PhysfeedError(
            f"the weights are damaged ({error}). Delete {folder.resolve()} to train them again."
        ) from error
    return model, description
