"""The scalar kernels. All but the linear one are power means, so an exponent names each."""

from numbers import Real

import numpy as np

from hsm_rs._checks import check_choice
from hsm_rs._errors import InputError, Option
from hsm_rs._kernel.names import EXPONENTS, KERNELS

#: p of the power mean, or None for the linear kernel.
Exponent = float | None


def kernel_exponent(kernel: str, p: float | None) -> Exponent:
    """Validate the arguments `kernel` and `p`. Only "power_mean" reads `p`."""
    check_choice("kernel", kernel, KERNELS)
    if kernel != "power_mean":
        return EXPONENTS[kernel]
    if not isinstance(p, Real) or not float(p) <= 0:
        raise InputError(Option("kernel", kernel), " needs ", Option("p"), f" <= 0; got {p!r}.")
    return float(p)


def power_mean(x: np.ndarray, y: np.ndarray, p: float) -> np.ndarray:
    """Return k(x, y) for positive values and p < 0, with broadcasting; for building tables."""
    if p == -1:
        return 2 * x * y / (x + y)
    low = np.minimum(x, y)
    if p == -np.inf:
        return low
    return low * np.exp(np.log1p(np.expm1(p * np.abs(np.log(x) - np.log(y))) / 2) / p)
