"""Checks of scalar and small arguments."""

from collections.abc import Collection
from numbers import Integral, Real

import numpy as np
from numpy.typing import DTypeLike

from hsm_rs._errors import InputError, Option

#: What `random_state` takes, as in scikit-learn.
Seed = int | np.random.RandomState | None


def check_choice(name: str, value: object, choices: Collection[str | None], rest: str = "") -> None:
    """`rest` names what the argument takes besides `choices`."""
    if not (value is None or isinstance(value, str)) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InputError(Option(name), f" must be one of {listed}{rest}; got {value!r}.")


def check_count(name: str, value: object, least: int = 1, most: int = 2**31 - 1) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(
            Option(name), f" must be an integer from {least} to {most:,}; got {value!r}."
        )
    return int(value)


def check_number(
    name: str, value: object, *, zero: bool = False, most: float = np.inf, rest: str = ""
) -> float:
    """Return a finite number that is positive, or with `zero` not negative."""
    number = float(value) if isinstance(value, Real) else np.nan
    if not (np.isfinite(number) and 0 <= number <= most and (zero or number)):
        kind = "a number of at least 0" if zero else "a positive number"
        limit = f", at most {most:g}" if most < np.inf else ""
        raise InputError(Option(name), f" must be {kind}{limit}{rest}; got {value!r}.")
    return number


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def number_or_auto(name: str, value: object) -> float | None:
    """Return a positive number, or None for "auto"."""
    return None if is_auto(value) else check_number(name, value, rest=' or "auto"')


def count_or_auto(name: str, value: object, most: int) -> int | None:
    """Return a positive integer, or None for "auto"."""
    return None if is_auto(value) else check_count(name, value, most=most)


def real_array(name: str, value: object, dtype: DTypeLike = np.float64) -> np.ndarray:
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
