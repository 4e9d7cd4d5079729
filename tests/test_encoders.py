import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import reference
from hsm_rs import VLAD, BagOfWords, DenseSIFT, FisherVector, Layout, SparseCoding, make_recipe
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


@pytest.mark.parametrize("per_word", [False, True])
def test_vlad(per_word):
    encoder = VLAD(7, power=1, normalize_words=per_word)

    def encode(points):
        nearest = reference.squared_distances(points, encoder.codebook_).argmin(axis=1)
        sums = np.array(
            [(points[nearest == k] - word).sum(axis=0) for k, word in enumerate(encoder.codebook_)]
        )
        return (reference.normalised(sums, 1) if per_word else sums).ravel()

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
    with pytest.raises(ValueError, match=r"give 2 descriptors.*at least 1000"):
        BagOfWords().fit([np.eye(10)])
    with pytest.raises(ValueError, match=r"images\[0\]: positions must be"):
        VLAD(1, descriptor="precomputed").fit([([[3, 40]], [[1.0]])])


def test_memory_does_not_grow_with_the_images(images):
    def peak(copies):
        tracemalloc.start()
        X = BagOfWords(5, layout="1x1", max_samples=1000).fit_transform(images[0] * copies)
        size = tracemalloc.get_traced_memory()[1] - X.nbytes
        tracemalloc.stop()
        return size

    assert peak(30) < 1.5 * peak(3)


@pytest.mark.parametrize(
    ("name", "options", "width"),
    [
        ("sparse-ssh", {}, 21 * 8 + 2080),
        ("sparse-ssh", {"pooling": "spm"}, 21 * 8),
        ("sparse-ssh", {"pooling": "bof+ssh", "ssh_grid": 3}, 8 + 45),
        ("sparse-ssh", {"pooling": "bof", "descriptor": "hog6"}, 8),
        ("fisher", {"hsf": True}, 8 * 2 * 8 * 64 + 28),
        ("vlad", {"hsf": True, "coordinates": 1}, 8 * 8 * 66 + 28),
    ],
)
def test_recipes_with_self_similarity(name, options, width, images):
    pipeline = make_recipe(name, n_words=8, max_iter=3, random_state=0, **options).fit(*images)
    assert pipeline[-1].region_shape_ == (1, width)
    assert pipeline[-1].kernel == "linear"
