"""What our estimators share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from hsm_rs._features import FeatureInput, Features, check_features
from hsm_rs._schema import Saved, Training


class Estimator(Saved, BaseEstimator):
    """Subclasses are dataclasses, so their constructors only store."""

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Put the previous model back if a fit fails or is interrupted halfway."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise


class RegionEstimator(Estimator):
    """Validates X, and remembers its shape from `fit`."""

    _STATE: ClassVar[tuple[str, ...]] = (
        *("training_", "region_shape_", "n_features_in_", "feature_names_in_"),
    )
    #: Whether results have the input's precision, which also allows float64's whole range.
    _KEEPS_PRECISION: ClassVar[bool] = False

    def _accepts_negatives(self) -> bool:
        return getattr(self, "kernel", "linear") == "linear"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        tags.input_tags.positive_only = not self._accepts_negatives()
        return tags

    def _checked(
        self, X: FeatureInput, flat_regions: int | None = None, fitted: bool = False
    ) -> Features:
        return check_features(
            X,
            signed=self._accepts_negatives(),
            n_regions=None if fitted else getattr(self, "n_regions", None),
            flat_regions=flat_regions,
            like=(type(self).__name__, self.region_shape_) if fitted else None,
            keep_precision=self._KEEPS_PRECISION,
            n_jobs=self.n_jobs,
        )

    def _check_fit_input(self, X: FeatureInput, flat_regions: int | None = None) -> Features:
        x = self._checked(X, flat_regions)
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(X, "columns"):
            validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = x.width
        self.region_shape_: tuple[int, int] = x.shape[1:]
        self.training_ = Training(len(x), features_mark=x.sample_mark())
        return x

    def _check_input(self, X: FeatureInput, fitted: str = "region_shape_") -> Features:
        check_is_fitted(self, fitted)
        if hasattr(X, "columns"):
            validate_data(self, X, skip_check_array=True, reset=False)
        return self._checked(X, fitted=True)


class StatelessTransformer(TransformerMixin, RegionEstimator):
    """Learns nothing, so it also works without `fit`."""

    _KEEPS_PRECISION = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_stateless_input(self, X: FeatureInput, flat_regions: int | None = None) -> Features:
        if hasattr(self, "region_shape_"):
            return self._check_input(X).loaded()
        return self._checked(X, flat_regions).loaded()
