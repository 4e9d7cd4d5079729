"""Windows that share their patches get the features of crops, and evidence goes back to patches."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import reference
from hsm_rs import VLAD, BagOfWords, ColorStats, DenseSIFT, EncoderUnion, FisherVector, SparseCoding
from hsm_rs._encoding import codebook_encoder
from hsm_rs._encoding.pictures import Picture
from hsm_rs._places import locate
from hsm_rs._places.canvas import Canvas
from hsm_rs._places.windows import WindowGrid
from reference import picture, relative_error

#: Colours have no blur, and these patches lie alike from both sides of a window of 49 pixels.
SMALL = {"descriptor": ColorStats(5, (2, 7)), "layout": "1x1+2x2+3x1", "random_state": 0}
ENCODERS = {
    "votes": BagOfWords(20, **SMALL),
    "foreground": BagOfWords(20, foreground=True, **SMALL),
    "mirror": BagOfWords(20, symmetry="mirror", **SMALL),
    "any": BagOfWords(20, symmetry="any", **SMALL),
    "mirror image": VLAD(5, mirror=0.3, foreground=True, **SMALL),
    "sparse": SparseCoding(20, max_iter=5, **SMALL),
    "fisher": FisherVector(5, normalize_words=True, **SMALL),
    "placed": FisherVector(5, coordinates=0.5, symmetry="any", power=1, **SMALL),
    "crops": VLAD(5, coordinates=0.5, **SMALL),
    "union": EncoderUnion([("a", VLAD(3, **SMALL)), ("b", FisherVector(2, power=1, **SMALL))]),
}


@pytest.fixture(autouse=True)
def all_votes(monkeypatch):
    monkeypatch.setattr(codebook_encoder, "_WINDOW_SHARE", 1e-6)


def photo(height, width, seed=0):
    planes = [picture(height, width, 3 * seed + channel) for channel in range(3)]
    return np.rint(255 * np.dstack(planes)).astype(np.uint8)


def window_features(encoder, image, side, stride):
    canvas = Canvas.read(image)
    grid = WindowGrid.over(canvas.size, (side, side), stride)
    X = np.full((grid.count, *encoder.region_shape_), np.nan)
    for rows, features in locate._features(encoder, canvas, grid):
        X[rows] = features
    return grid.boxes(), X


@pytest.mark.parametrize("tile", [70, 1536])
@pytest.mark.parametrize("kind", ENCODERS)
def test_windows_are_their_crops(kind, tile, monkeypatch):
    monkeypatch.setattr(locate, "_TILE", tile)
    monkeypatch.setattr(locate, "_BATCH_BYTES", 20_000)
    encoder = ENCODERS[kind].fit([photo(49, 49, seed) for seed in range(1, 6)])
    image = photo(94, 124)
    boxes, X = window_features(encoder, image, 49, 15)
    crops = encoder.transform([image[top:bottom, left:right] for left, top, right, bottom in boxes])
    assert len(boxes) == 24
    # A patch with no direction may take either turn.
    assert relative_error(X, crops) < {"placed": 0.03, "any": 0.01, "mirror": 0.01}.get(kind, 2e-3)


@pytest.mark.parametrize(("side", "stride"), [(40, 13), (300, 10)])
def test_windows_against_naive_fisher_vectors(side, stride):
    image = photo(side + 20, side + 30)[..., :1].repeat(3, axis=2)
    descriptor = DenseSIFT(step=2, sizes=(2,))
    encoder = FisherVector(3, descriptor=descriptor, layout="1x1+1x2", n_components=None, power=1)
    encoder.set_params(max_iter=2, max_samples=2000, random_state=0).fit([image])
    boxes, X = window_features(encoder, image, side, stride)
    positions, values = descriptor.extract(image)
    centres = positions.astype(float) * image.shape[1::-1]
    mixture = (encoder.weights_, encoder.codebook_, encoder.variances_)
    for box, features in list(zip(boxes, X, strict=True))[::5]:
        inside = ((centres > box[:2] + 3.4) & (centres < box[2:] - 3.4)).all(axis=1)
        expected = reference.by_region(
            encoder.layout_.boxes,
            (centres[inside] - box[:2]) / side,
            values[inside],
            lambda points: reference.fisher_vector(points, *mixture),
        )
        assert relative_error(features, reference.normalised(expected, 1)) < 3e-3


def test_a_blank_window_has_no_features():
    image = photo(60, 160)
    image[:, 60:] = 200
    encoder = BagOfWords(10, descriptor=DenseSIFT(4, (2,)), random_state=0).fit([image])
    boxes, X = window_features(encoder, image, 40, 20)
    assert not X[boxes[:, 0] >= 80].any() and X[boxes[:, 0] < 60].any(axis=(1, 2)).all()


def test_terms_are_shared_among_the_patches_that_voted():
    image = photo(40, 48)
    descriptor = ColorStats(4, (2,))
    encoder = BagOfWords(7, descriptor=descriptor, layout="1x1+2x1", n_components=None)
    encoder.set_params(random_state=0).fit([image])
    terms = np.random.default_rng(0).normal(size=(3, 7))
    (heat,) = encoder._spread(Picture(image), terms)

    positions, values = descriptor.extract(image)
    distances = reference.squared_distances(values, encoder.codebook_)
    votes = np.exp(-distances / (encoder.softness * encoder.distortion_))
    votes *= distances <= np.sort(distances)[:, 4:5]
    votes /= votes.sum(axis=1, keepdims=True)
    regions = np.c_[np.ones(len(votes)), positions[:, 1] < 0.5, positions[:, 1] >= 0.5]
    shares = np.einsum("ip,it,pt->i", regions, votes, terms / (regions.T @ votes))
    assert_allclose(heat, np.kron(shares.reshape(10, 12), np.ones((4, 4)) / 16), atol=1e-6)


@pytest.mark.parametrize("kind", ENCODERS)
def test_no_term_is_lost(kind):
    image = photo(49, 64)
    encoder = ENCODERS[kind].fit([image, photo(49, 64, 1)])
    features = encoder.transform([image])[0]
    terms = features * np.random.default_rng(0).normal(size=features.shape)
    heat = sum(encoder._spread(Picture(image), terms))
    assert heat.shape == (49, 64)
    assert heat.sum() == pytest.approx(terms.sum(), abs=0.02)
