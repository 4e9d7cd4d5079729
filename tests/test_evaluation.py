import numpy as np
import pytest

from hsm_rs._evaluation.results import Evaluation, Outcome
from hsm_rs._evaluation.splits import Protocol
from hsm_rs.io.datasets import Dataset


def test_the_p_value_allows_for_shared_images():
    methods = {"SPM": Outcome([80.0] * 5), "HSM": Outcome([81.0, 82.0, 83.0, 84.0, 85.0])}
    splits = [(np.arange(100), np.arange(200))] * 5
    gain, p_value = Evaluation(Dataset(), methods, splits).gain()
    # t = 3 / sqrt((1/5 + 200/100) * 2.5) = 1.279 on 4 degrees of freedom; uncorrected, p is 0.013.
    assert (gain, p_value) == pytest.approx((3, 0.270), abs=1e-3)


def test_rounds_are_true_draws_beside_images_that_a_codebook_saw():
    data = Dataset(labels=np.arange(100) % 2, seen=np.arange(100) < 20)
    splits = [Protocol(train_per_class=3).split(data, number) for number in range(200)]
    assert not any(data.seen[test].any() for _, test in splits)
    assert np.mean([data.seen[train] for train, _ in splits]) == pytest.approx(0.2, abs=0.04)
