"""Each place's share of a class's score.

A score is a constant plus a term for each region and word. The steps of a model hand those terms
back, one after another, until the encoder spreads them over the patches that they came from.

Each region has weights of its own, so even the average training image would show a pattern. Its
terms are taken off each region, and count as part of the constant.
"""

from collections.abc import Hashable

import numpy as np
from scipy import ndimage
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from hsm_rs._encoding.layout import resampled
from hsm_rs._encoding.pictures import Picture, for_each_picture
from hsm_rs._images.checks import Size
from hsm_rs._kernel.flatten import Flatten
from hsm_rs._kernel.normalizer import RegionNormalizer
from hsm_rs._kernel.self_similarity import SelfSimilarity
from hsm_rs._places.image_model import ImageModel
from hsm_rs._runtime import require_memory, serial_blas
from hsm_rs._svm.scores import class_scores
from hsm_rs.io.images import ImageLike, View, original_size, target_size

#: The longer side of the grid on which the encoders' maps are added up.
_GRID = 256
#: Single patches are noisy, so the map is blurred by this share of its longer side.
_BLUR = 0.03


def _terms(tail: Pipeline, features: np.ndarray, column: int) -> np.ndarray:
    """Return what each of one image's (N, d) `features` adds to the score of class `column`, and
    what the average image's add."""
    *steps, classifier = tail
    inputs = [features[None]]
    for step in steps:
        inputs.append(step.transform(inputs[-1]))
    terms = classifier._terms(inputs.pop(), column)
    for step, given in zip(steps[::-1], inputs[::-1], strict=True):
        if isinstance(step, SelfSimilarity):
            terms = np.array([step._terms_before(given, each.ravel()) for each in terms])
        elif not isinstance(step, RegionNormalizer | Flatten):
            raise ValueError(f"Evidence cannot be followed back through a {type(step).__name__}.")
    return terms.reshape(2, *features.shape)


def _joined(maps: list[np.ndarray], total: float, size: Size) -> np.ndarray:
    """Add up maps of any resolution. What they lack of `total` has no place, and lies evenly."""
    grid = target_size(size, View(False, _GRID))[::-1]
    heat = np.sum([resampled(part.astype(np.float64), grid) for part in maps], axis=0)
    heat = ndimage.gaussian_filter(heat, _BLUR * max(grid))
    heat += (total - heat.sum()) / heat.size
    return heat.astype(np.float32)


def explain(
    model: ImageModel, image: ImageLike, column: int | None
) -> tuple[np.ndarray, int, np.ndarray]:
    """Return a small map, the class that it is for, and the image's (1, C) scores."""

    def work(picture: Picture) -> tuple[np.ndarray, int, np.ndarray]:
        features = np.empty(model.encoder.region_shape_, np.float32)
        model.encoder._compile()(picture, features)
        scores = class_scores(model.tail.decision_function(features[None]))
        chosen = int(model.classifier.ranked(scores)[0, 0]) if column is None else column
        own, average = _terms(model.tail, features, chosen)
        maps = model.encoder._spread(picture, own) + model.encoder._spread_evenly(-average)
        return _joined(maps, scores[0, chosen], picture.size), chosen, scores

    with serial_blas():
        return next(for_each_picture(work, [image], [0], 1))


def evidence(model: BaseEstimator, image: ImageLike, label: Hashable | None = None) -> np.ndarray:
    """Return each pixel's share of a class's score: positive for the class, negative against.

    The map adds up to that class's entry of `decision_function`; of two classes, the first has the
    opposite of the second's. What has no place, such as the intercept, is spread evenly.

    Parameters
    ----------
    model : Pipeline
        Trained, from an encoder to a classifier, as all recipes are.
    image : path, PIL image or array
        The picture to look at.
    label : class or name of a tag, optional
        By default the likeliest.

    Returns
    -------
    float32 ndarray of shape (H, W)
        At the size of the upright image.
    """
    parts = ImageModel.of(model)
    heat, *_ = explain(parts, image, None if label is None else parts.column_of(label))
    width, height = original_size(image)
    require_memory(4 * width * height, "The map", "Scale the image down.")
    with serial_blas():
        return resampled(heat, (height, width))
