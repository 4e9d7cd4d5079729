"""Learning R together with the classifiers."""

from collections.abc import Callable

import numpy as np

from hsm_rs._regions import Regions
from hsm_rs._runtime import job, serial_blas
from hsm_rs.kernel.affinity import region_products
from hsm_rs.kernel.expansion import ValueMap
from hsm_rs.svm.stores import weighted_sums
from hsm_rs.svm.training import Solution

#: More updates fit the training images better and new ones worse.
UPDATES = 2


def joint_relationship(
    x: Regions, phi: ValueMap, solve: Callable[[np.ndarray], Solution], n_jobs: int | None
) -> np.ndarray:
    """Alternate between training all classes and the R of trace N that suits their weights best.

    With W_c = sum_i a_ic y_ic phi(x_i) and M = sum_c W_c W_c', that R is (R M R)^(1/2), scaled.
    """
    count, run = x.shape[1], job(n_jobs)
    R = np.eye(count)
    for _ in range(UPDATES):
        coefficients = solve(R).coefficients
        # The scale cancels; this one keeps the float32 products in range.
        unit = np.abs(coefficients).max() * (
            x.largest if phi.kind == "identity" else x.largest**0.5
        )
        sums = weighted_sums(run, x, phi, coefficients / (unit or 1.0))
        M = region_products(run, sums.reshape(1, count, -1))[0]
        with serial_blas():
            eigenvalues, vectors = np.linalg.eigh(R @ M @ R)
            factor = vectors * np.maximum(eigenvalues, 0) ** 0.25
            root = factor @ factor.T
        if root.trace() > 0:
            R = root * (count / root.trace())
    return R
