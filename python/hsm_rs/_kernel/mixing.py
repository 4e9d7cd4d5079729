"""How much each of several kernels should count, by leave-one-out error.

Ridge regression on the labels stands in for the SVMs, because its leave-one-out predictions have a
closed form: with G = (K + ridge I)^-1, the error on image i is (G Y)_i / G_ii.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from hsm_rs._runtime import serial_blas

#: The weights that are tried for each kernel, beside 1 for the first at the start.
_GRID = (0.0, 0.1, 0.2, 0.35, 0.6, 1.0, 1.7, 3.0)
#: Beside a kernel of unit variance, as the automatic C gives the SVMs.
_RIDGE = 0.05


def centred(K: np.ndarray) -> np.ndarray:
    K = K - K.mean(axis=0)
    return K - K.mean(axis=1, keepdims=True)


def left_out_error(K: np.ndarray, labels: np.ndarray, ridge: float) -> float:
    """Return the squared error of the left-out predictions, at the scale that suits them best."""
    system = K + 1  # the constant is the intercept
    system.flat[:: len(K) + 1] += ridge
    root = linalg.lapack.dtrtri(linalg.cholesky(system.T, overwrite_a=True), overwrite_c=True)[0]
    predicted = labels - root @ (root.T @ labels) / np.einsum("ij,ij->i", root, root)[:, None]
    truth, predicted = (side - labels.mean(axis=0) for side in (labels, predicted))
    # Ridge shrinks its predictions, which costs a classifier nothing.
    return -float(np.vdot(truth, predicted) / (np.linalg.norm(predicted) or 1))


def learn_weights(
    kernels: Sequence[np.ndarray], labels: np.ndarray, ridge: float = _RIDGE
) -> np.ndarray:
    """Return weights of sum 1 for centred Gram matrices of unit variance, and (n, C) 0/1 labels."""
    stack = np.array(kernels)
    errors: dict[tuple[float, ...], float] = {}

    def error(weights: np.ndarray) -> float:
        key = tuple(np.round(weights / weights.sum(), 9))
        if key not in errors:
            errors[key] = left_out_error(np.tensordot(key, stack, 1), labels, ridge)
        return errors[key]

    weights = np.ones(len(kernels))
    # Two kernels have one ratio. With more, each is tried in turn against the rest, the first last.
    turns = [1] if len(kernels) == 2 else [*range(1, len(kernels)), 0] * 2
    with serial_blas():
        for turn in turns:
            trials = [np.where(np.arange(len(weights)) == turn, value, weights) for value in _GRID]
            alone = np.eye(len(weights))[turn]
            weights = min((trial for trial in [*trials, alone] if trial.any()), key=error)
    return weights / weights.sum()
