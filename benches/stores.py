"""The time of a fit in each store, beside the estimate by which store="auto" chooses."""

import sys
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).with_name("peers")))
from inputs import clouds, synthetic
from measure import CORES, once

from hsm_rs import HSMClassifier
from hsm_rs._features import check_features
from hsm_rs._svm.costs import CYCLES_A_SECOND
from hsm_rs._svm.kernels import MappedKernel

#: Images, regions, words, the share of non-zeros, and classes.
SHAPES = [
    (3000, 1, 768, 1, 100),
    (10_000, 1, 768, 1, 10),
    (10_000, 1, 64, 1, 30),
    (30_000, 1, 768, 1, 2),
    (5000, 1, 8192, 1, 10),
    (5000, 1, 8192, 1, 100),
    (5000, 8, 256, 0.2, 10),
    (20_000, 8, 256, 0.2, 2),
    (20_000, 8, 256, 0.2, 10),
    (10_000, 8, 256, 0.2, 100),
    (7000, 21, 301, 0.2, 7),
    (10_000, 31, 1000, 0.1, 15),
    (15_000, 1, 30_000, 0.003, 20),
]


def compare(n, regions, words, density, classes):
    kernel = "linear" if regions == 1 else "chi2"
    if density == 1:
        X, y = clouds(n, words, classes, "like a network's")
    else:
        X, y = synthetic(n, regions, words, density, classes, 0.4, seed=0)
    model = HSMClassifier(kernel, n_regions=regions).fit(X, y)
    x, u = check_features(X, signed=True, n_regions=regions), model.model_.u
    costs = MappedKernel(u, u).costs(x, model.R_, len(np.atleast_1d(model.intercept_)))
    yield f"auto is {model.store_}"
    for store, cost in costs.items():
        estimate = cost.total(1) / CYCLES_A_SECOND / CORES
        if estimate < 30:
            seconds = once(partial(model.set_params(store=store).fit, X, y))[0]
            yield f"{store} {seconds:.2f} s ({estimate:.2f})"


if __name__ == "__main__":
    for shape in SHAPES:
        print(shape, ", ".join(compare(*shape)), flush=True)
