"""Encoders whose features are several parts side by side along d, balanced on a sample."""

from collections.abc import Sequence
from itertools import pairwise, starmap
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hsm_rs._checks import real_array
from hsm_rs._encoding.balance import sample_rows
from hsm_rs._encoding.image_encoder import Encoded, ImageEncoder
from hsm_rs._encoding.pictures import Images, SharedImages, Source, check_images
from hsm_rs._features import Features
from hsm_rs._region_features import RegionArray
from hsm_rs._schema import Training
from hsm_rs._stored.features import as_features, in_memory
from hsm_rs._targets import Targets, check_targets
from hsm_rs.io.images import View


def check_weights(weights: ArrayLike | None, count: int) -> np.ndarray | None:
    """Validate the shares that a user gives to `count` parts."""
    if weights is None:
        return None
    shares = real_array("weights", weights)
    if shares.shape != (count,) or shares.min() < 0 or not shares.any():
        raise ValueError(f"weights must be {count} numbers of at least 0, not all zero.")
    return shares


class JoinedEncoder(ImageEncoder):
    """After `_learn`, it encodes without scales. `_balance` then sets them."""

    def _widths(self) -> list[int]:
        """Return each part's share of d."""
        raise NotImplementedError

    def _balance(self, x: Features, targets: Targets | None) -> None:
        """Set the scales, from the unscaled features of a sample."""
        raise NotImplementedError

    def _rescale(self, features: RegionArray) -> None:
        """Apply the scales, in place, to features that were made without them."""
        raise NotImplementedError

    def _kept_views(self) -> list[View]:
        """Return the views that are worth keeping, because a fit reads them several times."""
        return []

    def _shared(self, images: Sequence[Source]) -> SharedImages:
        views = self._kept_views()
        # An outer union may have shared them already.
        return images if isinstance(images, SharedImages) else SharedImages(images, views)

    def _spans(self) -> list[slice]:
        """Return where each part lies along d."""
        ends = np.cumsum([0, *self._widths()]).tolist()
        return list(starmap(slice, pairwise(ends)))

    def _balance_on(self, sample: Sequence[Source], targets: Targets | None) -> Encoded:
        encoded = self.encode(sample) if self._fits(sample) else self._spilled(sample)
        self._balance(as_features(encoded.features), targets)
        return encoded

    def fit(self, X: Images, y: ArrayLike | None = None) -> Self:
        """Fit the parts, then their scales. The labels y, if any, give the weights."""
        images = self._shared(check_images(X))
        targets = None if y is None else check_targets(y, len(images))
        rows = sample_rows(len(images), targets)
        with self._all_or_nothing():
            seen = self._learn(images)
            sample = self._balance_on(images.take(rows.tolist()), targets and targets[rows])
            seen = np.union1d(seen, sample.marks)
            self.training_ = Training(None, seen, image_size=sample.typical_size())
        return self

    def _fit_encode(self, images: Sequence[Source], y: ArrayLike | None, spill: bool) -> Encoded:
        """Encode each image once, and scale the result afterwards, unless it goes to a file."""
        images = self._shared(images)
        targets = None if y is None else check_targets(y, len(images))
        rows = sample_rows(len(images), targets)
        self._learn(images)
        if spill and not self._fits(images):
            self._balance_on(images.take(rows.tolist()), targets and targets[rows])
            return self._spilled(images)
        encoded = self.encode(images)
        features = in_memory(encoded.features)
        sample = features if len(rows) == len(images) else features[rows]
        self._balance(as_features(sample), targets and targets[rows])
        self._rescale(features)
        return encoded
