import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hsm_rs import HSMClassifierCV, affinity_matrix, plot
from reference import correlation, histograms, picture


def drawn(figure):
    figure.savefig(io.BytesIO())
    return figure.axes


def test_matrices():
    R, (X, y) = correlation(5), histograms(60)
    assert_array_equal(drawn(plot.relationship(R))[0].images[0].get_array(), R)
    assert_array_equal(drawn(plot.affinity(-R))[0].images[0].get_array(), -R)
    before, after, _ = (ax.images[0].get_array() for ax in drawn(plot.decorrelation(X, y))[:3])
    assert_allclose(before, affinity_matrix(X, y))
    off_diagonal = [
        np.abs(A - np.diag(A.diagonal())).sum() / np.abs(A).sum() for A in (before, after)
    ]
    assert off_diagonal[1] < off_diagonal[0] / 2


@pytest.mark.parametrize("image", [None, picture(30, 40)])
def test_one_region_on_the_layout(image):
    R = correlation(31)
    panels = drawn(plot.region(R, "hsm31", 11, image=image))[:-1]
    assert [len(ax.texts) for ax in panels] == [1, 4, 1, 16, 9]
    assert [text.get_text() for ax in panels for text in ax.texts] == [f"{r:.2f}" for r in R[11]]
    with pytest.raises(ValueError, match="4 regions"):
        plot.region(R, "2x2", 0)


def test_gamma_curve():
    model = HSMClassifierCV(cv=2).fit(*histograms(60))
    assert_array_equal(
        drawn(plot.gamma_curve(model))[0].lines[0].get_xdata(), np.sort(model.gammas_[1:])
    )


def test_match_links_the_strongest_pairs():
    shares = np.diag([1.0, 5, 0, 0])
    shares[0, 3], shares[2, 1] = 3, 1
    figure = plot.match(picture(30, 40), picture(40, 30), shares, "2x2", n_pairs=2)
    drawn(figure)
    assert [link.get_label() for link in figure.artists] == [
        "1 with 1: 50.00% of K",
        "0 with 3: 30.00% of K",
    ]
