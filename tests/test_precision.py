"""The model that is kept, against float64, on input that strains float32."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hsm_rs import HSMClassifier, RegionNormalizer


def counts(n, seed):
    """Normalised histograms of three overlapping classes, in order of class."""
    world, y = np.random.default_rng(1), np.arange(n) * 3 // n
    rates = 20 * np.exp(0.03 * world.normal(size=(3, 1, 50)) + 0.5 * world.normal(size=50))
    values = np.random.default_rng(seed).poisson(rates[y], (n, 5, 50)).astype(np.float32)
    return RegionNormalizer().fit_transform(values), y


@pytest.mark.parametrize("store", ["gram", "stream"])
def test_rows_in_order_of_class_give_the_same_model(store):
    (X, y), (Z, truth) = counts(3000, 0), counts(3000, 1)
    order = np.random.default_rng(0).permutation(len(y))
    ordered = HSMClassifier(store=store).fit(X, y)
    shuffled = HSMClassifier(store=store).fit(X[order], y[order])
    assert ordered.score(Z, truth) > 0.79
    assert_allclose(ordered.decision_function(Z), shuffled.decision_function(Z), atol=0.15)
