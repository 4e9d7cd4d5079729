"""Checks of scalar arguments."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_count(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ValueError(f"{name} must be an integer from {least} to {most:,}; got {value!r}.")
    return int(value)


def check_number(name: str, value: Any, *, zero: bool = False, otherwise: str = "") -> float:
    """Return a finite number that is positive, or with `zero` not negative."""
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf or not (zero or value):
        kind = "a number of at least 0" if zero else "a positive number"
        raise ValueError(f"{name} must be {kind}{otherwise}; got {value!r}.")
    return float(value)


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def number_or_auto(name: str, value: Any) -> float | None:
    """Return a positive number, or None for "auto"."""
    return None if is_auto(value) else check_number(name, value, otherwise=' or "auto"')


def real_array(name: str, value: Any, dtype: Any = np.float64) -> np.ndarray:
    """Return a C-ordered array of finite real numbers."""
    try:
        array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        with np.errstate(over="ignore"):
            array = np.require(array, dtype, ["C", "A"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN, infinity or values too large for {array.dtype}.")
    return array
