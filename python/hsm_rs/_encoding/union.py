"""Several encoders as one."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from hsm_rs import _core
from hsm_rs._checks import check_choice
from hsm_rs._encoding.balance import balance
from hsm_rs._encoding.image_encoder import Encode, ImageEncoder, SharedPart
from hsm_rs._encoding.joined import JoinedEncoder, check_weights
from hsm_rs._encoding.layout import Layout, LayoutSpec
from hsm_rs._encoding.pictures import Picture, Source
from hsm_rs._features import Features
from hsm_rs._kernel.names import EXPONENTS
from hsm_rs._region_features import RegionArray, RegionFeatures
from hsm_rs._runtime import job
from hsm_rs._targets import Targets
from hsm_rs.io.images import View

Parts = Sequence[tuple[str, ImageEncoder]]


@dataclass(eq=False, repr=False)
class EncoderUnion(JoinedEncoder):
    """Several encoders on one layout, joined along d. Each image is decoded once for all of them.

    Each part is scaled so that the variance of its kernel, with regions weighed by their area, is
    its weight. A part that is the same for all images, or has no weight, is never computed, and its
    values are zero.

    Parameters
    ----------
    encoders : list of (name, encoder)
        `set_params` reaches them as ``name__argument``.
    weights : sequence of float, optional
        Each part's share of the kernel. By default they are learned from the labels, if there are
        40 images and four of the average class, and are otherwise equal.
    weigh_regions : bool, default=False
        Also learn from the labels how far to scale the smaller regions down beside the largest.
        It suits Fisher vectors, whose noise `relationship="weighted"` can hardly tell by region.
    kernel : {"auto", "chi2", "hi", "hellinger", "linear"}, default="auto"
        The kernel that the features are for. "auto" is "linear" if any value is negative, and
        otherwise "chi2", which serves the other two as well.
    sparse_output : bool, default=False
        Return `RegionFeatures`. This and the next two replace the settings of the parts.
    n_jobs : int, default=-1
        Threads; -1 is every allowed core.
    verbose : bool, default=False
        Show progress bars on a terminal.

    Attributes
    ----------
    encoders_ : list of (name, fitted encoder)
    weights_ : ndarray
        The parts' shares, which add up to 1.
    scales_, region_scales_ : ndarray
        What the features of each part, and of each region, are multiplied by.

    Examples
    --------
    >>> from hsm_rs import BagOfWords
    >>> parts = [("shape", BagOfWords(20)), ("color", BagOfWords(10, descriptor="color"))]
    >>> EncoderUnion(parts).fit_transform(np.random.default_rng(0).random((3, 48, 48, 3))).shape
    (3, 31, 30)
    """

    encoders: Parts
    weights: ArrayLike | None = None
    _: KW_ONLY
    weigh_regions: bool = False
    kernel: str = "auto"
    sparse_output: bool = False
    n_jobs: int | None = -1
    verbose: int = False

    _STATE = (*ImageEncoder._STATE, "encoders_", "weights_", "scales_", "region_scales_")

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Return the arguments, and with `deep` each part and its arguments under its name."""
        params = super().get_params(deep=False)
        for name, part in self.encoders if deep else ():
            params[name] = part
            params |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return params

    def set_params(self, **params: object) -> Self:
        """Set arguments, parts by their names, or parts' arguments as ``name__argument``."""
        parts = cast(Parts, params.pop("encoders", self.encoders))
        if any(name in params for name, _ in parts):
            parts = [(name, cast(ImageEncoder, params.pop(name, part))) for name, part in parts]
        self.encoders = parts
        return super().set_params(**params)

    @property
    def layout(self) -> LayoutSpec:
        return self.encoders[0][1].layout

    def _parts(self) -> list[ImageEncoder]:
        """Return the fitted parts, or before a fit the given ones."""
        return [part for _, part in getattr(self, "encoders_", self.encoders)]

    def _widths(self) -> list[int]:
        return [part.region_shape_[1] for _, part in self.encoders_]

    def _check_arguments(self) -> None:
        names = [pair[0] for pair in self.encoders if isinstance(pair, tuple | list)]
        valid = len(names) == len(self.encoders) > 0 and len(set(names)) == len(names)
        if not (valid and all(isinstance(part, ImageEncoder) for _, part in self.encoders)):
            raise ValueError("encoders must be a list of (name, encoder), with different names.")
        if taken := [name for name in names if "__" in name or name in self.get_params(deep=False)]:
            raise ValueError(f"An encoder cannot be named {taken[0]!r}. Choose another name.")
        boxes = Layout(self.layout).boxes
        for name, part in self.encoders:
            if not np.array_equal(Layout(part.layout).boxes, boxes):
                raise ValueError(f"{name!r} has another layout than {names[0]!r}. Give them one.")
        check_choice("kernel", self.kernel, ["auto", *EXPONENTS])
        check_weights(self.weights, len(names))

    def _kept_views(self) -> list[View]:
        self._check_arguments()
        parts = (clone(part) for _, part in self.encoders)  # an earlier fit may read otherwise
        return [view for part in parts for view in part._views()]

    def _learn(self, images: Sequence[Source]) -> np.ndarray:
        common = {"n_jobs": self.n_jobs, "verbose": self.verbose}
        self.encoders_ = [
            (name, clone(part).set_params(**common).fit(images)) for name, part in self.encoders
        ]
        self.layout_ = Layout(self.layout)
        self.region_shape_ = (len(self.layout_), self._spans()[-1].stop)
        self.scales_ = np.ones(len(self.encoders))
        self.region_scales_ = np.ones(len(self.layout_))
        return np.concatenate([part.training_.seen for _, part in self.encoders_])

    def _balance(self, x: Features, targets: Targets | None) -> None:
        signed = _core.summarise(job(self.n_jobs), x).minimum < 0
        p = EXPONENTS[self.kernel if self.kernel != "auto" else "linear" if signed else "chi2"]
        if signed and p is not None:
            raise ValueError('Some features are negative, so kernel must be "linear" or "auto".')
        self.weights_, self.scales_, self.region_scales_ = balance(
            job(self.n_jobs),
            p,
            x,
            targets,
            spans=self._spans(),
            areas=self.layout_.areas,
            weights=check_weights(self.weights, len(self.encoders_)),
            weigh_regions=bool(self.weigh_regions),
        )

    def _factors(self) -> np.ndarray:
        """Return what multiplies the values of each region and part, as (N, parts)."""
        return np.outer(self.region_scales_, self.scales_).astype(np.float32)

    def _rescale(self, features: RegionArray) -> None:
        factors = self._factors().repeat(self._widths(), axis=1)
        if isinstance(features, RegionFeatures):
            features.matrix.data *= factors.ravel()[features.matrix.indices]
            features.matrix.eliminate_zeros()
        else:
            features *= factors

    def _views(self) -> list[View]:
        return [view for part in self._parts() for view in part._views()]

    def _inspect(self, picture: Picture) -> None:
        picture.expect(self._views())
        for part in self._parts():
            part._inspect(picture)

    def _used_parts(self) -> list[tuple[ImageEncoder, slice, np.ndarray]]:
        """Return each part that has a weight, where it lies along d, and its regions' factors."""
        parts = zip(self._parts(), self._spans(), self._factors().T, strict=True)
        return [(part, span, scales) for part, span, scales in parts if scales.any()]

    def _spread(self, picture: Picture, terms: np.ndarray) -> list[np.ndarray]:
        parts = self._used_parts()
        return [heat for part, span, _ in parts for heat in part._spread(picture, terms[:, span])]

    def _spread_evenly(self, terms: np.ndarray) -> list[np.ndarray]:
        parts = self._used_parts()
        return [heat for part, span, _ in parts for heat in part._spread_evenly(terms[:, span])]

    def _shared_parts(self) -> list[SharedPart] | None:
        shared = []
        for part, span, scales in self._used_parts():
            if (own := part._shared_parts()) is None:
                return None
            shared += [SharedPart(code, span.start + at, scales * by) for code, at, by in own]
        return shared

    def _compile(self) -> Encode:
        views = self._views()
        steps = [
            (part._compile(), part.region_shape_, span, scales[:, None])
            for part, span, scales in self._used_parts()
        ]

        def encode(picture: Picture, out: np.ndarray) -> None:
            picture.expect(views)
            if len(steps) < len(self.scales_):
                out.fill(0)
            for encode_part, shape, span, scale in steps:
                features = np.empty(shape, np.float32)
                encode_part(picture, features)
                np.multiply(features, scale, out=out[:, span])

        return encode
