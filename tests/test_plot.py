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


def test_match_accounts_for_all_of_the_similarity():
    shares = np.diag([1.0, 5, 0, 0])
    shares[0, 3], shares[2, 1] = 3, 1
    first, second, table = drawn(plot.match(picture(30, 40), picture(40, 30), shares, "2x2"))[:3]
    percent = table.images[0].get_array()
    assert percent.sum() == pytest.approx(100)
    assert percent[0, 8] == pytest.approx(30 * (4 / 9) ** 2)
    assert [(text.get_text(), text.get_position()) for text in first.texts] == [
        ("A", (10, 7.5)),
        ("B", (10, 22.5)),
    ]
    assert second.texts[0].get_position() == (22.5, 30)


def test_quality():
    names = np.array(["$a^$", "_b", "c\n\udc80"])
    truth = names[[0, 0, 1, 1, 2]]
    odds = np.array(
        [[0.8, 0.1, 0.1], [0.3, 0.6, 0.1], [0.1, 0.85, 0.05], [0.3, 0.65, 0.05], [0, 0, 1]]
    )
    matrix = drawn(plot.confusion(truth, names[odds.argmax(axis=1)]))[0]
    assert_array_equal(matrix.images[0].get_array(), [[50, 50, 0], [0, 100, 0], [0, 0, 100]])
    (curves,) = drawn(plot.precision_recall(truth, odds))
    assert [text.get_text() for text in curves.get_legend().texts][:2] == [
        r"\$a^\$: 83.3",
        "_b: 100.0",
    ]
    (bins,) = drawn(plot.reliability(truth, odds))
    assert_allclose(bins.lines[1].get_xydata(), [[0.625, 0.5], [0.825, 1], [1, 1]])
    assert bins.get_title() == "Calibration error 0.120"
    assert all(ax.get_xlabel() and ax.get_ylabel() for ax in (matrix, curves, bins))
    with pytest.raises(ValueError, match="does not suit"):
        plot.precision_recall(truth[:4], odds[:4])


def test_maps():
    heat = np.zeros((30, 40))
    heat[:, :20] = 1 / 400
    assert drawn(plot.evidence(picture(30, 40), heat, "cat"))[1].get_title() == "cat: score +1.50"
    boxes = [[0, 0, 20, 30], [20, 0, 30, 30]]
    (ax,) = drawn(plot.class_map(picture(30, 40), boxes, [[0, 1, 0], [0, 0, 1]], "abc"))
    assert [text.get_text() for text in ax.get_legend().texts] == ["b: 50.0%", "c: 25.0%"]


def test_changing_one_figure_changes_no_other():
    def grey_picture():
        return plot.evidence(picture(30, 40), np.ones((30, 40))).axes[1].images[0]

    grey_picture().set_clim(0, 5)
    assert grey_picture().get_clim() == (-0.35, 1)
