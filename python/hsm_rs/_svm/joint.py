"""Learning R together with the classifiers."""

import numpy as np

from hsm_rs._kernel.affinity import region_products
from hsm_rs._runtime import job, serial_blas
from hsm_rs._svm.descent import coefficients_of
from hsm_rs._svm.models import weighted_sums
from hsm_rs._svm.problems import Problems
from hsm_rs._svm.training import Trainer

#: More updates fit the training images better and new ones worse.
UPDATES = 2


def joint_relationship(trainer: Trainer, problems: Problems) -> np.ndarray:
    """Alternate between training all classes and the R of trace N that suits their weights best.

    With W_c = sum_i a_ic y_ic phi(x_i) and M = sum_c W_c W_c', that R is (R M R)^(1/2), scaled.
    """
    x = trainer.x
    phi = trainer.phi
    count = trainer.x.shape[1]
    run = job(trainer.settings.n_jobs)
    R = np.eye(count)
    for _ in range(UPDATES):
        solution, _store = trainer.through_phi().solve(R, problems)
        coefficients = coefficients_of(solution.alpha, trainer.mean_weights)
        # The scale cancels; this one keeps the float32 products in range.
        unit = np.abs(coefficients).max() * x.largest ** (1 if phi.kind == "identity" else 0.5)
        sums = weighted_sums(run, x, phi, coefficients / (unit or 1.0))
        M = region_products(run, sums.reshape(1, count, -1))[0]
        with serial_blas():
            eigenvalues, vectors = np.linalg.eigh(R @ M @ R)
            factor = vectors * np.maximum(eigenvalues, 0) ** 0.25
            root = factor @ factor.T
        if root.trace() > 0:
            R = root * (count / root.trace())
    return R
