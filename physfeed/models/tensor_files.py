"""Named tensors in a safetensors file, with a checksum, which that format lacks."""

from collections.abc import Mapping
from pathlib import Path

import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from physfeed.errors import PhysfeedError
from physfeed.files import written_aside


def _checksum(tensors: Mapping[str, Tensor], note: str) -> str:
    total = xxhash.xxh3_128(note.encode())
    for name in sorted(tensors):
        total.update(f"{name} {tensors[name].dtype} {tuple(tensors[name].shape)}".encode())
        total.update(tensors[name].numpy().data)
    return total.hexdigest()


def write_tensors(path: Path, tensors: Mapping[str, Tensor], note: str = "") -> None:
    # Copies, since the format refuses two names for one tensor, as in models that share layers.
    plain = {
        name: value.detach().to("cpu", copy=True).contiguous() for name, value in tensors.items()
    }
    with written_aside(path) as scratch:
        # One entry, since several come out in random order, and equal weights as unequal files.
        scratch.write_bytes(save(plain, {"physfeed": f"{_checksum(plain, note)} {note}"}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], str]:
    try:
        with safe_open(path, "pt") as stored:
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
            checksum, _, note = (stored.metadata() or {}).get("physfeed", "").partition(" ")
    except (SafetensorError, FileNotFoundError) as error:
        raise PhysfeedError(f"{path.name} is damaged ({error})") from error
    if checksum != _checksum(tensors, note):
        raise PhysfeedError(f"{path.name} is damaged (it fails its checksum)")
    return tensors, note
