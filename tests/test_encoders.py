import copy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import hsm_rs
import reference
from hsm_rs import VLAD, BagOfWords, DenseSIFT, FisherVector, Layout, SparseCoding
from hsm_rs._encoding import pictures
from reference import picture, relative_error
from test_codebooks import lasso

ENCODERS = [BagOfWords, SparseCoding, FisherVector, VLAD]
BOXES = Layout("1x1+2x2+3x1") + Layout([[0.1, 0.3, 0.7, 0.45], [0.5, 0.5, 0.50001, 0.50001]])


def pairs(count=3, length=19):
    random = np.random.default_rng(0)
    return [
        (random.random((400, 2), np.float32), random.normal(size=(400, length)).astype(np.float32))
        for _ in range(count)
    ]


def check(encoder, encode, power=0.5, limit=1e-5):
    """Compare with `encode(descriptors of one region)`. The last region is empty."""
    items = pairs()
    X = encoder.set_params(descriptor="precomputed", layout=BOXES, random_state=0).fit_transform(
        items
    )
    expected = reference.normalised(
        np.array([reference.by_region(BOXES.boxes, *item, encode) for item in items]), power
    )
    assert not X[:, -1].any()
    assert relative_error(X, expected) < limit


@pytest.mark.parametrize(("assignment", "k"), [("hard", 1), ("soft", 5)])
def test_bag_of_words(assignment, k):
    encoder = BagOfWords(70, assignment=assignment)

    def encode(points):
        distances = reference.squared_distances(points, encoder.codebook_)
        votes = np.exp(-distances / (encoder.softness * encoder.distortion_)) * (
            distances <= np.sort(distances)[:, k - 1 : k]
        )
        return (votes / votes.sum(axis=1, keepdims=True)).sum(axis=0)

    check(encoder, encode)


@pytest.mark.parametrize(("per_word", "floor"), [(False, 0), (True, 0), (True, 0.3)])
def test_vlad(per_word, floor):
    encoder = VLAD(7, power=1, normalize_words=per_word, word_floor=floor)

    def encode(points):
        nearest = reference.squared_distances(points, encoder.codebook_).argmin(axis=1)
        sums = np.array(
            [(points[nearest == k] - word).sum(axis=0) for k, word in enumerate(encoder.codebook_)]
        )
        lengths = np.linalg.norm(sums, axis=1, keepdims=True)
        divisors = np.sqrt(lengths**2 + floor * lengths.mean() ** 2).clip(1e-30)
        return (sums / divisors if per_word else sums).ravel()

    check(encoder, encode, power=1)


@pytest.mark.parametrize("n_words", [5, 70])
def test_fisher_vector(n_words):
    encoder = FisherVector(n_words)
    check(
        encoder,
        lambda points: reference.fisher_vector(
            points, encoder.weights_, encoder.codebook_, encoder.variances_
        ),
        limit=1e-3,
    )


def test_sparse_coding():
    encoder = SparseCoding(30, alpha=1.0, max_iter=5)
    check(
        encoder,
        lambda points: np.abs(lasso(points, encoder.codebook_, 1.0)).max(axis=0, initial=0),
        power=1,
    )


def test_images_take_the_same_path_as_their_descriptors():
    images, sift = [picture(50, 60, seed) for seed in range(3)], DenseSIFT(sizes=(3, 5))
    encoder = FisherVector(
        6, descriptor=sift, n_components=10, whiten=1, coordinates=2, power=1, random_state=0
    ).fit(images)
    positions, descriptors = sift.extract(images[0])
    projected = (descriptors - encoder.mean_) @ encoder.components_.T
    covariance = np.cov(
        np.vstack([sift.extract(image)[1] for image in images]) @ encoder.components_.T,
        rowvar=False,
    )
    assert_allclose(covariance / covariance[0, 0], np.eye(10), atol=1e-3)
    own = FisherVector(
        descriptor="precomputed",
        power=1,
        codebook=(encoder.weights_, encoder.codebook_, encoder.variances_),
    ).fit([])
    assert_allclose(
        own.transform([(positions, np.c_[projected, 2 * (positions - 0.5)])]),
        encoder.transform(images[:1]),
        atol=1e-4,
    )


def test_mirror_adds_the_flipped_images_features():
    image = picture(40, 50)
    encoder = VLAD(5, random_state=0).fit([image])
    plain, flipped = encoder.transform([image, image[:, ::-1]])
    expected = reference.normalised(plain + 0.3 * flipped, 1)
    assert_allclose(encoder.set_params(mirror=0.3).transform([image])[0], expected, atol=1e-6)


def test_a_users_codebook_and_the_borders():
    encoder = BagOfWords(
        descriptor="precomputed",
        codebook=[[0.0], [10.0]],
        layout="1x2",
        assignment="hard",
        power=1,
        norm=None,
    )
    item = ([[0, 0], [0.49, 1], [0.5, 0], [1, 1]], [[1], [2], [9], [3]])
    assert encoder.fit_transform([item, (np.empty((0, 2)), np.empty((0, 1)))]).tolist() == [
        [[2, 0], [1, 1]],
        [[0, 0], [0, 0]],
    ]


@pytest.mark.parametrize("kind", ENCODERS)
def test_every_form_of_image_and_of_output(kind, images):
    paths = images[0][:6]
    encoder = kind(8, max_iter=3, random_state=0).fit(paths)
    X = encoder.transform(paths)
    opened = [Image.fromarray(np.asarray(Image.open(path))) for path in paths]
    for other in (map(str, paths), opened, np.array(opened)):
        assert_array_equal(encoder.transform(other), X)
    assert not encoder.transform([np.full((40, 40), 0.3)]).any()
    assert encoder.transform([]).shape == (0, *X.shape[1:])
    assert_array_equal(encoder.set_params(sparse_output=True).transform(paths).toarray(), X)


def test_errors_name_the_image_and_the_minimum(tmp_path, images):
    Image.new("L", (5, 40)).save(tmp_path / "thin.png")
    encoder = BagOfWords(5).fit(images[0][:2])
    for bad, message in [
        ([images[0][0], tmp_path / "thin.png"], r"thin\.png.*7 x 7"),
        ([np.eye(9), np.eye(3)], r"images\[1\].*7 x 7"),
        (images[0][0], "in a list"),
    ]:
        with pytest.raises(ValueError, match=message):
            encoder.transform(bad)
    with pytest.raises(ValueError, match=r"give 2 descriptors, but 1000 words"):
        BagOfWords().fit([np.eye(10)])
    with pytest.raises(ValueError, match=r"images\[0\]: positions must be"):
        VLAD(1, descriptor="precomputed").fit([([[3, 40]], [[1.0]])])


def test_no_descriptors_may_be_none():
    pair = (np.full((9, 2), 0.5), np.random.default_rng(0).random((9, 4)))
    X = VLAD(2, descriptor="precomputed").fit_transform([pair, ([], None), (None, None)])
    assert X.any(axis=(1, 2)).tolist() == [True, False, False]


def test_blank_training_images_are_refused():
    with pytest.raises(ValueError, match="images are blank"):
        BagOfWords(8).fit([np.full((40, 40), shade) for shade in (0.2, 0.5, 0.9)])


def test_descriptors_with_a_large_mean_survive_pca():
    random = np.random.default_rng(0)
    positions, values = random.random((4000, 2)), random.integers(-99, 99, (4000, 32)) / 16
    plain = FisherVector(3, descriptor="precomputed", n_components=8, power=1, random_state=0)
    plain.fit([(positions, values)])
    plain.mean_ = np.round(plain.mean_ * 16) / 16  # so that the offset below adds exactly
    expected = plain.transform([(positions, values)])
    plain.mean_ += 2**17
    assert relative_error(plain.transform([(positions, values + 2**17)]), expected) < 1e-5


def test_a_million_descriptors_in_one_region_are_all_counted():
    words, point = np.array([[0.0], [1.0]]), np.array([[0.4]])
    encoder = BagOfWords(descriptor="precomputed", codebook=words, layout="1x1", power=1, norm=None)
    one, all_of_them = encoder.fit_transform(
        [(np.zeros((n, 2)), point.repeat(n, 0)) for n in (1, 10**6)]
    )
    assert_allclose(all_of_them, 10**6 * one, rtol=2e-4)


class Rows(hsm_rs.Descriptor):
    def describe(self, pixels):
        heights = np.linspace(0, 1, len(pixels))
        return np.c_[heights, heights], pixels[:, :6]


def test_a_descriptor_of_ones_own():
    pictures = [picture(30, 20, seed) for seed in range(4)]
    own = VLAD(3, descriptor=Rows(), random_state=0).fit_transform(pictures)
    pairs = [Rows().describe(pixels) for pixels in pictures]
    assert_array_equal(own, VLAD(3, descriptor="precomputed", random_state=0).fit_transform(pairs))


def test_each_file_is_read_once_to_encode_and_mark_it(images, monkeypatch):
    paths, read, read_bytes = images[0], [], pictures.read_bytes
    encoder = BagOfWords(codebook=np.eye(128))
    monkeypatch.setattr(
        pictures, "read_bytes", lambda name: read.append(Path(name)) or read_bytes(name)
    )
    encoder.fit_transform(paths[::2])
    assert sorted(read) == paths[::2]
    assert hsm_rs.has_seen(encoder, paths).tolist() == [True, False] * 24


@pytest.mark.parametrize("mirror", [0, 0.5])
@pytest.mark.parametrize("kind", ENCODERS)
def test_foreground_weighs_each_patch_by_its_distance_from_the_rim(kind, mirror):
    image = np.dstack([picture(70, 90, seed) for seed in range(3)]).astype(np.float32)
    image[20:45, 30:70] *= np.float32([1, 0.2, 0.5])
    descriptor = DenseSIFT(5, [3, 4])
    options = {"descriptor": descriptor, "layout": "1x1", "power": 1, "norm": None}
    plain = kind(5, **options, n_components=None, max_iter=3, random_state=0).fit([image])
    each = copy.copy(plain)
    each.descriptor_ = None  # takes one patch at a time, and so gives its code

    def naive(pixels):
        positions, values = descriptor.extract(pixels)
        codes = each.transform([([at], [x]) for at, x in zip(positions, values, strict=True)])
        shares = reference.foreground(pixels, positions)[:, None] * codes[:, 0]
        pool = {SparseCoding: np.max, FisherVector: np.mean}.get(kind, np.sum)
        return pool(shares, axis=0)

    expected = naive(image) + mirror * naive(image[:, ::-1])
    actual = plain.set_params(foreground=True, mirror=mirror).transform([image])
    assert relative_error(actual[0, 0], expected) < 1e-3
