import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import hsm_rs
from hsm_rs import BagOfWords, EncoderUnion, FisherVector, hsm_kernel
from hsm_rs._encoding import pictures
from hsm_rs.io import images as reader
from hsm_rs.io.datasets import Dataset

SMALL = {"layout": "1x1+2x1", "max_samples": 5000, "random_state": 0}
GRAIN, TINT = np.arange(80) % 2, np.arange(80) // 2 % 2


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """Textures whose grain and tint are unrelated. The tints are of one brightness."""
    folder, random = tmp_path_factory.mktemp("tinted"), np.random.default_rng(0)
    for number, (grain, tint) in enumerate(zip(GRAIN, TINT, strict=True)):
        noise = ndimage.gaussian_filter(random.normal(size=(48, 48)), [(2, 1), (1, 2)][grain])
        colour = np.array([(30, -15, 0), (-30, 15, 0)][tint]) + random.normal(0, 6, 3)
        pixels = 128 + 20 * noise[..., None] / noise.std() + colour
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number:02}.png")
    return sorted(folder.iterdir())


def union(kind=BagOfWords, **options):
    parts = [("shape", kind(8, **SMALL)), ("color", kind(6, descriptor="color", **SMALL))]
    return EncoderUnion(parts, **options)


@pytest.mark.parametrize(("kind", "kernel"), [(BagOfWords, "chi2"), (FisherVector, "linear")])
@pytest.mark.parametrize("sparse_output", [False, True])
def test_parts_are_their_own_features_at_the_variance_of_their_weights(
    kind, kernel, sparse_output, paths
):
    encoder = union(kind, weights=[3, 1], sparse_output=sparse_output)
    results = [
        encoder.fit_transform(paths),
        encoder.transform(paths),
        clone(encoder).fit(paths).transform(paths),
    ]
    X, *others = (result.toarray() if sparse_output else result for result in results)
    assert_array_equal(others, [X, X])
    start = 0
    for (_, part), scale, weight in zip(
        encoder.encoders, encoder.scales_, (0.75, 0.25), strict=True
    ):
        own = clone(part).fit_transform(paths)
        joined = X[:, :, start : (start := start + own.shape[2])]
        assert_allclose(joined, scale * own, rtol=1e-6)
        K = hsm_kernel(joined.astype(float), R=np.diag([1.5, 0.75, 0.75]), kernel=kernel)
        assert K.diagonal().mean() - K.mean() == pytest.approx(weight, rel=1e-3)


def test_the_labels_decide_the_weights(paths):
    assert union().fit(paths, GRAIN).weights_[0] > 0.7
    assert union().fit(paths, TINT).weights_[1] > 0.7
    assert union().fit(paths, np.c_[GRAIN, TINT]).weights_.min() > 0.05
    assert union().fit(paths[:20], TINT[:20]).weights_.tolist() == [0.5, 0.5]


def test_smaller_regions_are_scaled_down_only_where_places_do_not_matter(paths):
    encoder = union(FisherVector, weigh_regions=True)
    X = encoder.fit_transform(paths, GRAIN)
    assert_array_equal(encoder.transform(paths), X)
    assert encoder.region_scales_[0] == 1 > encoder.region_scales_[1]

    pictures = [hsm_rs.read_image(path, color=True) for path in paths]
    halves = [np.vstack([pictures[i], pictures[i ^ 1]]) for i in range(80)]  # both grains in each
    assert encoder.fit(halves, GRAIN).region_scales_.tolist() == [1, 1, 1]


class Blank(hsm_rs.Descriptor):
    calls = 0

    def describe(self, pixels):
        Blank.calls += 1
        return np.full((4, 2), 0.5), np.eye(4)


def test_a_constant_part_is_never_computed(paths):
    encoder = union().set_params(color=BagOfWords(2, descriptor=Blank(), **SMALL)).fit(paths, GRAIN)
    before = Blank.calls
    assert not encoder.transform(paths)[:, :, 8:].any()
    assert (encoder.weights_.tolist(), Blank.calls) == ([1, 0], before)


@pytest.mark.parametrize("room", [1 << 27, 100_000])
def test_each_image_is_decoded_once(room, paths, monkeypatch):
    encoder = union().set_params(color__max_size=32)
    expected = clone(encoder).fit(paths).transform(paths)
    opened = []
    open_content = reader.open_content
    monkeypatch.setattr(reader, "open_content", lambda data: opened.append(1) or open_content(data))
    monkeypatch.setattr(pictures, "_KEPT_BYTES", room)
    assert_array_equal(encoder.fit_transform(paths), expected)
    assert (len(opened) == len(paths)) == (room > 100_000)
    opened.clear()
    encoder.fit(paths)
    assert (len(opened) == len(paths)) == (room > 100_000)
    opened.clear()
    encoder.transform(paths)
    assert len(opened) == len(paths)


def test_it_serves_the_commands(paths, hsm, tmp_path):
    model = make_pipeline(union(sparse_output=True), hsm_rs.HSMClassifier())
    data = Dataset(paths=paths, labels=2 * GRAIN + TINT, is_train=np.arange(80) < 48)
    hsm_rs.save(hsm_rs.train(model, data), tmp_path / "m.hsm")
    assert model.score(paths[48:], data.labels[48:]) == 1
    assert_array_equal(hsm_rs.has_seen(model, paths), data.is_train)
    hsm("encode", paths[0].parent, "--model", tmp_path / "m.hsm", "-o", tmp_path / "X.npz")
    direct = hsm("predict", tmp_path / "m.hsm", paths[0].parent, "--scores")[0]
    assert hsm("predict", tmp_path / "m.hsm", tmp_path / "X.npz", "--scores", "-j", 1)[0] == direct
    hsm("search", tmp_path / "X.npz", paths[0], "--explain", tmp_path / "why.png")
    assert hsm_rs.read_image(tmp_path / "why.png").std() > 0.05


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"color__layout": "2x1+1x1"}, "another layout"),
        ({"weights": [1]}, "2 numbers"),
        ({"kernel": "chi2", "color": FisherVector(2, **SMALL)}, "negative"),
        ({"encoders": [("a", BagOfWords()), ("a", BagOfWords())]}, "different names"),
    ],
)
def test_mistakes_are_explained(change, message, paths):
    with pytest.raises(ValueError, match=message):
        union().set_params(**change).fit(paths)
