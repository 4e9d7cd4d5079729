"""Encoders with a codebook: sample descriptors, learn it, code, pool, combine and normalise."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_random_state

from hsm_rs import _core
from hsm_rs._checks import Seed, check_choice, check_count, check_number, is_auto, real_array
from hsm_rs._encoding import codebooks
from hsm_rs._encoding.descriptors import HOG, ColorStats, DenseSIFT, Descriptor, planes_of
from hsm_rs._encoding.image_encoder import Encode, ImageEncoder, SharedPart
from hsm_rs._encoding.layout import Layout, LayoutSpec
from hsm_rs._encoding.names import DESCRIPTORS, HOG_CELLS, SYMMETRIES
from hsm_rs._encoding.pictures import Described, Picture, Source
from hsm_rs._encoding.sampling import sample_descriptors
from hsm_rs._encoding.symmetry import Turn, standard_turn
from hsm_rs._errors import InputError, Option
from hsm_rs._kernel.normalizer import check_normalisation
from hsm_rs._runtime import batches, job, map_blas, reporting_job, thread_count
from hsm_rs.io.images import View

#: A mixture's votes up to these shares are dropped. Every window would add the small ones again.
_WINDOW_SHARE, _EVIDENCE_SHARE = 0.02, 1e-6


class _Planes(NamedTuple):
    planes: np.ndarray
    #: The opponent channels, if patches are weighed by them.
    colours: np.ndarray | None
    turn: Turn


@dataclass(eq=False, repr=False)
class CodebookEncoder(ImageEncoder):
    """Subclasses differ only in the codebook that they learn and the code that they give."""

    n_words: int = 1000
    _: KW_ONLY
    descriptor: str | Descriptor = "sift"
    layout: LayoutSpec = "hsm31"
    n_components: int | str | None = "auto"
    whiten: float = 0.0
    coordinates: float = 0.0
    mirror: float = 0.0
    symmetry: str = "none"
    foreground: bool = False
    codebook: ArrayLike | None = None
    power: float = 0.5
    norm: str | None = "l2"
    max_samples: int = 200_000
    max_iter: int = 25
    max_size: int | None = 640
    min_size: int | None = None
    sparse_output: bool = False
    random_state: Seed = None
    n_jobs: int | None = -1
    verbose: int = False

    _STATE: ClassVar[tuple[str, ...]] = (
        *ImageEncoder._STATE,
        *("descriptor_", "n_descriptor_values_", "mean_", "components_", "codebook_"),
    )
    #: What descriptor="sift" means, and n_components="auto" for SIFT.
    _SIFT: ClassVar[DenseSIFT] = DenseSIFT()
    _COMPONENTS: ClassVar[int | None] = 64
    #: Whether windows can share a patch's votes even though its coordinates differ in each.
    _SHARES_PLACED_PATCHES: ClassVar[bool] = False

    def _learn_codebook(
        self, run: _core.Job, points: np.ndarray, random: np.random.Generator
    ) -> None:
        """Set `codebook_`, and whatever else the code needs, from shuffled descriptors."""
        raise NotImplementedError

    def _adopt(self, codebook: ArrayLike) -> None:
        """Take the user's codebook."""
        self.codebook_ = real_array("codebook", codebook, np.float32).copy()
        if self.codebook_.ndim != 2 or not self.codebook_.size:
            raise ValueError(
                f"codebook must have shape (words, length), got {self.codebook_.shape}."
            )

    def _code(self) -> _core.Code:
        raise NotImplementedError

    def _word_floor(self) -> float | None:
        """Return None unless each word's values are normalised on their own."""
        return None

    def _resolved_descriptor(self) -> Descriptor | None:
        if isinstance(self.descriptor, Descriptor):
            return clone(self.descriptor)
        names = (*DESCRIPTORS, "hog", "precomputed")
        check_choice("descriptor", self.descriptor, names, ", or a Descriptor")
        if self.descriptor == "precomputed":
            return None
        if self.descriptor == "color":
            return ColorStats()
        if "sift" in self.descriptor:
            return clone(self._SIFT).set_params(color=self.descriptor == "color-sift")
        return HOG(HOG_CELLS.get(self.descriptor, 8))

    def _current_descriptor(self) -> Descriptor | None:
        return self.descriptor_ if hasattr(self, "descriptor_") else self._resolved_descriptor()

    def _views(self) -> list[View]:
        descriptor = self._current_descriptor()
        if descriptor is None:
            return []
        own = descriptor._view(self.max_size, self.min_size)
        return [own, own._replace(color=True)] if self.foreground else [own]

    def _pixels(self, picture: Picture, descriptor: Descriptor) -> np.ndarray:
        views = self._views()
        picture.expect(views)
        return descriptor._pixels(picture, views[0])

    def _inspect(self, picture: Picture) -> None:
        descriptor = self._current_descriptor()
        if descriptor is None:
            picture.precomputed(None)
        else:
            self._pixels(picture, descriptor)

    def _describe(self, picture: Picture, length: int | None = None) -> Described:
        if self.descriptor_ is None:
            return picture.precomputed(length)
        pixels = self._pixels(picture, self.descriptor_)
        return self.descriptor_._describe(pixels, self.symmetry, length)

    def _learn(self, images: Sequence[Source]) -> np.ndarray:
        check_normalisation(self.power, self.norm)
        self.descriptor_: Descriptor | None = self._resolved_descriptor()
        check_choice("symmetry", self.symmetry, SYMMETRIES)
        if self.descriptor_ is None and self.symmetry != "none":
            raise InputError(Option("symmetry"), " needs images: descriptors cannot be turned.")
        self.layout_ = Layout(self.layout)
        self.mean_: np.ndarray | None = None
        self.components_: np.ndarray | None = None
        marks = np.zeros((0, 2), np.uint64)
        if self.codebook is None:
            marks = self._learn_from_sample(images)
        elif self.n_components is None or is_auto(self.n_components):
            self._adopt(self.codebook)
            self.n_descriptor_values_ = self.codebook_.shape[1] - 2 * bool(self.coordinates)
        else:
            raise ValueError("A given codebook has the descriptors' own length: drop n_components.")
        self.region_shape_ = (len(self.layout_), self._code().width)
        return marks

    def _learn_from_sample(self, images: Sequence[Source]) -> np.ndarray:
        n_words = check_count("n_words", self.n_words)
        wanted = check_count("max_samples", self.max_samples)
        check_count("max_iter", self.max_iter)
        seed = int(check_random_state(self.random_state).randint(2**31))
        (positions, values), marks = sample_descriptors(
            images, self._describe, wanted, seed, self.n_jobs, self.verbose
        )
        if len(values) < n_words:
            raise InputError(
                f"The images give {len(values)} descriptors, but {n_words} words need at least as "
                "many. Lower ",
                Option("n_words"),
                ", or add images.",
            )
        textured = np.count_nonzero(values.any(axis=1))
        if textured < min(n_words, len(values) / 100):
            raise ValueError(
                f"The images are blank: only {textured} of {len(values):,} patches have any "
                "contrast, so all would get the same features. Check how they look with read_image."
            )
        self.n_descriptor_values_ = values.shape[1]
        if (count := self._component_count(values.shape[1])) is not None:
            whiten = check_number("whiten", self.whiten, zero=True)
            # Grey images have no colour. Its axes would only magnify that of a later image.
            is_color = isinstance(self.descriptor_, ColorStats) and is_auto(self.n_components)
            found = codebooks.pca(job(self.n_jobs), values, count, min(whiten, 1), is_color)
            self.mean_, self.components_ = found
        projection = self._projection()
        points = np.empty((len(values), projection.length), np.float32)
        map_blas(
            lambda rows: projection.apply(positions[rows], values[rows], points[rows]),
            batches(len(values), values[0].nbytes, 1 << 21),
            thread_count(self.n_jobs),
        )
        with reporting_job(self.n_jobs, "Codebook", self.verbose) as run:
            self._learn_codebook(run, points, np.random.default_rng([seed, len(images)]))
        return marks

    def _component_count(self, length: int) -> int | None:
        if is_auto(self.n_components):
            if isinstance(self.descriptor_, ColorStats) and self._COMPONENTS:
                return length  # its values are correlated, and a rotation parts them
            return self._COMPONENTS if isinstance(self.descriptor_, DenseSIFT) else None
        if self.n_components is None:
            return None
        return check_count("n_components", self.n_components, most=length)

    def _projection(self) -> _core.Projection:
        coordinates = check_number("coordinates", self.coordinates, zero=True)
        return _core.Projection(
            self.n_descriptor_values_, self.mean_, self.components_, coordinates
        )

    def _planes(self, picture: Picture, symmetry: str) -> _Planes:
        """Return what the core takes, in the standard turn of `symmetry`."""
        assert self.descriptor_ is not None
        planes = planes_of(self._pixels(picture, self.descriptor_))
        turn = standard_turn(planes[0], symmetry)
        planes = turn(planes)
        if not self.foreground or len(planes) == 3:
            return _Planes(planes, planes if self.foreground else None, turn)
        return _Planes(planes, turn(planes_of(picture.pixels(self._views()[1]))), turn)

    def _core_descriptor(self) -> _core.Descriptor | None:
        return self.descriptor_._in_core(self.symmetry) if self.descriptor_ else None

    def _core_encoder(self) -> _core.Encoder:
        mirror = check_number("mirror", self.mirror, zero=True, most=1)
        return _core.Encoder(
            job(self.n_jobs),
            projection=self._projection(),
            code=self._code(),
            boxes=self.layout_.boxes.astype(np.float32),
            normalisation=check_normalisation(self.power, self.norm),
            word_floor=self._word_floor(),
            mirror=mirror if self.symmetry == "none" else 0,  # a symmetry includes it
        )

    def _spread(self, picture: Picture, terms: np.ndarray) -> list[np.ndarray]:
        if (descriptor := self._core_descriptor()) is None:
            return super()._spread(picture, terms)
        planes, colours, turn = self._planes(picture, self.symmetry)
        run = job(self.n_jobs)
        patches = self._core_encoder().code_patches(
            run, descriptor, planes, colours, _EVIDENCE_SHARE
        )
        heat = np.zeros(planes.shape[1:], np.float32)
        patches.spread(terms.astype(np.float32), heat)
        return [turn.undone(heat)]

    def _shared_parts(self) -> list[SharedPart] | None:
        descriptor = self._core_descriptor()
        if descriptor is None or (self.coordinates and not self._SHARES_PLACED_PATCHES):
            return None
        encoder = self._core_encoder()

        def code(picture: Picture) -> _core.Patches:
            planes, colours, _ = self._planes(picture, "none")
            return encoder.code_patches(
                job(self.n_jobs), descriptor, planes, colours, _WINDOW_SHARE
            )

        return [SharedPart(code, 0, np.ones(len(self.layout_), np.float32))]

    def _compile(self) -> Encode:
        encoder = self._core_encoder()
        if descriptor := self._core_descriptor():  # pooled a line at a time

            def encode(picture: Picture, out: np.ndarray) -> None:
                planes, colours, _ = self._planes(picture, self.symmetry)
                encoder.encode_image(descriptor, planes, colours, out)

            return encode
        if self.mirror and self.symmetry == "none":
            raise ValueError("mirror must be 0 for precomputed descriptors, and for your own.")
        if self.foreground:
            raise ValueError("foreground needs SIFT, colour, or HOG without a symmetry.")
        return lambda picture, out: encoder.encode_descriptors(
            *self._describe(picture, self.n_descriptor_values_), out
        )
