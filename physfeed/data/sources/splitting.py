"""Which of a file's samples go to which split."""

import numpy as np

from physfeed.data.sources.contents import Contents
from physfeed.data.spec import Source, Splits
from physfeed.errors import PhysfeedError

ALIASES = {"validation": "val", "valid": "val"}


def split_samples(
    contents: Contents, source: Source, count: int, asked: Splits | None
) -> tuple[np.ndarray, Splits]:
    """The file's samples in the order train, val, test, and how many each split has."""
    if outside := [sample for sample in source.drop if sample >= count]:
        raise PhysfeedError(f"cannot drop sample {outside[0]}: the file has {count}")
    kept = np.setdiff1d(np.arange(count), source.drop)
    if source.drop:
        contents.notes.append(
            f"Dropped on purpose: samples {', '.join(map(str, sorted(set(source.drop))))}."
        )
    if contents.splits and asked is None:
        labels = np.array([ALIASES.get(label, label) for label in contents.splits])[kept]
        if unknown := set(labels) - set(Splits.model_fields):
            raise PhysfeedError(
                f"its split '{unknown.pop()}' is not train, val or test; set `samples`"
            )
        parts = {name: kept[labels == name] for name in Splits.model_fields}
        return np.concatenate(list(parts.values())), Splits(**{k: len(v) for k, v in parts.items()})
    tenth = max(1, len(kept) // 10) if len(kept) >= 3 else 0
    sizes = {"val": tenth, "test": tenth} | (asked.model_dump(exclude_unset=True) if asked else {})
    sizes.setdefault("train", max(0, len(kept) - sum(sizes.values())))
    if not 0 < sum(sizes.values()) <= len(kept):
        raise PhysfeedError(
            f"`samples` asks for {sum(sizes.values())}, and the file has {len(kept)}"
        )
    return kept[: sum(sizes.values())], Splits(**sizes)
