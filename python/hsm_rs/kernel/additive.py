"""The scalar kernels. All but the linear one are power means, so an exponent names each."""

from numbers import Real
from typing import Any

import numpy as np

from hsm_rs._checks import check_choice

#: p of the power mean, or None for the linear kernel.
Exponent = float | None

_EXPONENTS = {"chi2": -1.0, "hi": -np.inf, "hellinger": 0.0, "linear": None}


def kernel_exponent(kernel: Any, p: Any) -> Exponent:
    """Validate the arguments `kernel` and `p`. Only "power_mean" reads `p`."""
    check_choice("kernel", kernel, [*_EXPONENTS, "power_mean"])
    if kernel != "power_mean":
        return _EXPONENTS[kernel]
    if not isinstance(p, Real) or not float(p) <= 0:
        raise ValueError(f'kernel="power_mean" needs a number p <= 0; got p={p!r}.')
    return float(p)


def power_mean(x: np.ndarray, y: np.ndarray, p: float) -> np.ndarray:
    """Return k(x, y) for positive values and p < 0, with broadcasting; for building tables."""
    if p == -1:
        return 2 * x * y / (x + y)
    low = np.minimum(x, y)
    if p == -np.inf:
        return low
    return low * np.exp(np.log1p(np.expm1(p * np.abs(np.log(x) - np.log(y))) / 2) / p)
