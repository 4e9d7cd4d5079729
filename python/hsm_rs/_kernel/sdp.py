"""Eq. 7: the relationship matrix R that an affinity A and a penalty gamma give."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from hsm_rs._checks import check_choice, number_or_auto, real_array
from hsm_rs._kernel.names import PENALTIES
from hsm_rs._runtime import serial_blas

#: The automatic gamma is the mean size of A's diagonal divided by this.
AUTO_STRENGTH = 0.3
#: The semidefinite program has N^2 / 2 variables; past this it takes hours and many gigabytes.
MAX_SDP_REGIONS = 512
_SCS_INTERRUPTED = -5
_SCS_ITERATIONS = 20_000
#: SCS aims at 1e-7. Residuals above this leave a visible error in R.
_LARGEST_RESIDUAL = 1e-4


def automatic_gamma(A: np.ndarray, penalty: str) -> float:
    """Return a gamma that scales with A; infinity, which gives R = I, if A says nothing."""
    if penalty == "l2":
        gamma = np.abs(A.diagonal()).mean() / AUTO_STRENGTH
    else:
        gamma = np.quantile(np.abs(A[~np.eye(len(A), dtype=bool)]), 0.9) if len(A) > 1 else 0
    return float(gamma) if gamma > 1e-12 * np.abs(A).max() else np.inf


def _solve(A: np.ndarray, gamma: float, penalty: str) -> np.ndarray:
    """Solve the semidefinite program, for an A with a zero diagonal."""
    if len(A) > MAX_SDP_REGIONS:
        raise ValueError(
            f"This gamma and penalty need a semidefinite program, whose limit is {MAX_SDP_REGIONS} "
            f'regions; there are {len(A)}. Use a larger gamma with penalty "l2".'
        )
    import cvxpy as cp

    R = cp.Variable(A.shape, PSD=True)
    unit = max(np.abs(A).max(), gamma)  # SCS's tolerances are absolute
    size = cp.sum_squares(R) if penalty == "l2" else cp.sum(cp.abs(R))
    objective = cp.sum(cp.multiply(A / unit, R)) + gamma / unit * size
    problem = cp.Problem(cp.Minimize(objective), [cp.diag(R) == 1])
    # Solved in steps, because SCS takes Ctrl-C for itself and cvxpy would report a failure.
    options = {"eps_abs": 1e-7, "eps_rel": 1e-7, "max_iters": _SCS_ITERATIONS}
    data, chain, inverse = problem.get_problem_data(cp.SCS, solver_opts=options)
    result: dict[str, dict[str, float]] = chain.solve_via_data(problem, data, solver_opts=options)
    if result["info"]["status_val"] == _SCS_INTERRUPTED:
        raise KeyboardInterrupt
    residual = max(abs(result["info"][name]) for name in ("res_pri", "res_dual"))
    if not residual <= _LARGEST_RESIDUAL:
        warnings.warn(
            f"The semidefinite program for R stopped at a residual of {residual:.2g}, so R is "
            "valid but not the optimum of Eq. 7. Use a larger gamma.",
            ConvergenceWarning,
            stacklevel=2,
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # judged above
        problem.unpack_results(result, chain, inverse)
    with serial_blas():
        eigenvalues, vectors = np.linalg.eigh(np.asarray(R.value))
        factor = vectors * np.sqrt(np.maximum(eigenvalues, 0))
        factor /= np.linalg.norm(factor, axis=1, keepdims=True)
        solution = factor @ factor.T
    np.fill_diagonal(solution, 1)
    return solution


def unconstrained(A: np.ndarray, gamma: float) -> np.ndarray | None:
    """Return -A / (2 gamma) with a unit diagonal, which solves Eq. 7 if it is PSD, or None."""
    if np.abs(A - np.diag(A.diagonal())).max() > 2 * gamma:
        return None
    R = (np.diag(A.diagonal()) - A) / (2 * gamma)
    np.fill_diagonal(R, 1)
    with serial_blas():
        return R if np.linalg.eigvalsh(R)[0] >= 0 else None


def _relate(A: np.ndarray, gamma: float, penalty: str) -> np.ndarray:
    if gamma == np.inf:
        return np.eye(len(A))
    # The diagonal of R is fixed, so that of A only adds a constant.
    A = (A + A.T) / 2 - np.diag(A.diagonal())
    if penalty == "l1":
        return np.eye(len(A)) if np.abs(A).max() <= gamma else _solve(A, gamma, penalty)
    R = unconstrained(A, gamma)
    return _solve(A, gamma, penalty) if R is None else R


def relate(A: np.ndarray, gamma: float | None, penalty: str) -> tuple[np.ndarray, np.ndarray]:
    """Return R and the gamma used, for one valid A or for each of a stack. None is "auto"."""
    stack = A.reshape(-1, *A.shape[-2:])
    gammas = [gamma or automatic_gamma(one, penalty) for one in stack]
    matrices = [_relate(one, value, penalty) for one, value in zip(stack, gammas, strict=True)]
    return np.reshape(matrices, A.shape), np.reshape(gammas, A.shape[:-2])[()]


def learn_relationship(
    A: ArrayLike, *, gamma: float | str = "auto", penalty: str = "l2"
) -> np.ndarray:
    """Minimise tr(A'R) + gamma * penalty(R) over PSD matrices R with a unit diagonal (Eq. 7).

    Parameters
    ----------
    A : array of shape (N, N) or (C, N, N)
        From `affinity_matrix`.
    gamma : float or "auto", default="auto"
        "auto" scales with each A: mean|A_pp| / 0.3 for "l2", and the 0.9 quantile of the
        off-diagonal |A| for "l1".
    penalty : {"l2", "l1"}, default="l2"
        The squared Frobenius norm, or the sum of absolute values, which gives a sparse R.

    Returns
    -------
    ndarray of the shape of A

    Examples
    --------
    >>> learn_relationship([[-1.0, -0.5], [-0.5, -1.0]], gamma=1.0)
    array([[1.  , 0.25],
           [0.25, 1.  ]])
    """
    check_choice("penalty", penalty, PENALTIES)
    A = real_array("A", A)
    if A.ndim not in (2, 3) or A.shape[-1] != A.shape[-2] or not A.size:
        raise ValueError(f"A must have shape (N, N) or (C, N, N), got {A.shape}.")
    return relate(A, number_or_auto("gamma", gamma), penalty)[0]
