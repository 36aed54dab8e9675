"""A trained model on disk: tensors and JSON, so loading it runs no code."""

from pathlib import Path
from typing import Any

import torch

from physfeed.errors import PhysfeedError
from physfeed.files import read_json, write_json
from physfeed.models.config import ModelSettings
from physfeed.models.critic import Critic
from physfeed.models.kinds import build
from physfeed.models.network import Network
from physfeed.models.stepper import Stepper
from physfeed.models.tensor_files import read_tensors, write_tensors
from physfeed.problems.layout import Layout

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
CRITIC = "critic.safetensors"


def save_model(folder: Path, model: Network, about: dict[str, Any]) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "layout": model.layout.model_dump(mode="json"),
        "grid": model.grid.points,
        "model": model.settings.model_dump(mode="json"),
        **about,
    }
    write_json(folder / DESCRIPTION, description)
    write_tensors(folder / WEIGHTS, model.state_dict())


def load_model(folder: Path) -> tuple[Network, dict[str, Any]]:
    description = read_json(folder / DESCRIPTION)
    if description.get("format_version") != FORMAT_VERSION:
        raise PhysfeedError(
            f"{folder} has format version {description.get('format_version')}, "
            f"and this release reads version {FORMAT_VERSION}"
        )
    layout = Layout.model_validate(description["layout"])
    with torch.random.fork_rng(devices=[]):
        model = build(
            layout, layout.grid(description["grid"]), ModelSettings(**description["model"])
        )
    try:
        weights, _ = read_tensors(folder / WEIGHTS)
    except PhysfeedError as error:
        raise PhysfeedError(f"{error}. Delete {folder.resolve()} to train it again.") from error
    if weights["scaling"].dtype == torch.float64:
        model.double()
    model.load_state_dict(weights)
    return model, description


def load_critic(folder: Path, model: Network) -> Critic | None:
    if not isinstance(model, Stepper) or not (folder / CRITIC).exists():
        return None
    with torch.random.fork_rng(devices=[]):
        critic = Critic(model)
    critic.load_state_dict(read_tensors(folder / CRITIC)[0])
    return critic
