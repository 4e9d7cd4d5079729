"""What images are called in an index: all by integers, or all by strings."""

import numpy as np
from numpy.typing import ArrayLike


def _as_ids(ids: ArrayLike) -> np.ndarray:
    array = np.array(ids, ndmin=1)
    if not isinstance(ids, np.ndarray) or array.dtype.hasobject:
        items = np.array(ids, object, ndmin=1)
        is_text = [isinstance(item, str) for item in items.flat]
        if all(is_text):
            array = items.astype(str)
        elif any(is_text):  # NumPy would make text of a mixture
            array = items
        else:
            array = np.array(items.tolist())
    is_whole = array.dtype.kind in "iu" and array.max(initial=0) <= np.iinfo(np.int64).max
    if array.ndim != 1 or not (is_whole or array.dtype.kind == "U"):
        raise ValueError("ids must be a list of integers, or a list of strings.")
    return array.astype(np.int64) if is_whole else array


def _shown(ids: np.ndarray) -> str:
    return ", ".join(map(repr, ids[:3].tolist())) + ", ..." * (len(ids) > 3)


def check_new_ids(ids: ArrayLike | None, count: int, held: np.ndarray, next_id: int) -> np.ndarray:
    """Return the ids of `count` images that join those `held`."""
    new = np.arange(next_id, next_id + count, dtype=np.int64) if ids is None else _as_ids(ids)
    if len(new) != count:
        raise ValueError(f"ids must have {count} items, one for each row of X; got {len(new)}.")
    if len(held) and count and new.dtype.kind != held.dtype.kind:
        kind = "strings" if held.dtype.kind == "U" else "integers"
        raise ValueError(f"This index's ids are {kind}. Give such ids.")
    if ids is None:
        return new
    distinct, counts = np.unique(new, return_counts=True)
    taken = distinct[(counts > 1) | np.isin(distinct, held if len(held) else distinct[:0])]
    if len(taken):
        raise ValueError(f"An id may be used once, but these would repeat: {_shown(taken)}.")
    return new if count else held[:0]


def rows_of(ids: ArrayLike, held: np.ndarray) -> np.ndarray:
    """Return the places among `held` of `ids`, all of which must be there."""
    wanted = _as_ids(list(ids) if isinstance(ids, set) else ids)
    if wanted.dtype.kind != held.dtype.kind:
        held = wanted[:0]
    if len(missing := wanted[~np.isin(wanted, held)]):
        raise ValueError(f"The index has no image of the id {_shown(missing)}.")
    return np.flatnonzero(np.isin(held, wanted))
