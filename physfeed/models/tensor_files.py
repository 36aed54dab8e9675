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
    plain = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    with written_aside(path) as scratch:
        scratch.write_bytes(save(plain, {"note": note, "checksum": _checksum(plain, note)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], str]:
    try:
        with safe_open(path, "pt") as stored:
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
            metadata = stored.metadata() or {}
    except (SafetensorError, FileNotFoundError) as error:
        raise PhysfeedError(f"{path.name} is damaged ({error})") from error
    if metadata.get("checksum") != _checksum(tensors, metadata.get("note", "")):
        raise PhysfeedError(f"{path.name} is damaged (it fails its checksum)")
    return tensors, metadata["note"]
