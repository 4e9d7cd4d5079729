"""The four encoders: from images to normalised region features."""

from dataclasses import KW_ONLY, dataclass
from operator import attrgetter

import numpy as np
from numpy.typing import ArrayLike

from hsm_rs import _core
from hsm_rs._checks import check_choice, check_count, check_number, real_array
from hsm_rs._encoding import codebooks
from hsm_rs._encoding.codebook_encoder import CodebookEncoder
from hsm_rs._encoding.descriptors import DenseSIFT
from hsm_rs._encoding.layout import LayoutSpec
from hsm_rs._encoding.names import ASSIGNMENTS
from hsm_rs._runtime import job


@dataclass(eq=False, repr=False)
class BagOfWords(CodebookEncoder):
    """Histograms of visual words, learned by k-means. d is `n_words`.

    `fit` and `transform` take a list, Series or one-column frame of paths, PIL images or arrays.

    Parameters
    ----------
    n_words : int, default=1000
        The size of the codebook.
    assignment : {"soft", "hard"}, default="soft"
        Share each descriptor's vote among its `n_neighbors` nearest words, or give it to one.
    n_neighbors : int, up to 16, default=5
        The words that share a soft vote.
    softness : float, default=0.2
        A word's share falls by e for each `softness` times the typical squared distance between a
        descriptor and its word.
    descriptor : Descriptor or str, default="sift"
        What describes a patch: "sift", "color-sift", "color", "hog8", "hog6", "hog4" or your own.
        With "precomputed" an image is a pair (positions, descriptors) of shapes (m, 2) and
        (m, length), the positions being (x, y) in [0, 1] from the top left.
    layout : Layout, str or array of boxes, default="hsm31"
        The regions, such as "hsm31" or the grids "1x1+2x2".
    n_components : int, None or "auto", default="auto"
        Dimensions kept by PCA. "auto" is 64 for SIFT, all that vary for colour, and otherwise
        no PCA.
    whiten : float from 0 to 1, default=0.5
        The power of its deviation by which each PCA axis is divided.
    coordinates : float, default=0.0
        Append each descriptor's (x, y), times this: the HSM paper's AUG baseline.
    mirror : float from 0 to 1, default=0.0
        Add this times the features of the left-right mirror image, then restore the norm. It acts
        like training on mirrored images too, without more rows. 1 ignores direction altogether.
    symmetry : {"none", "mirror", "any"}, default="none"
        Give one set of features to an image and its mirror image, or to all its flips and quarter
        turns. SIFT and colour still code each patch once. `mirror` then has no effect.
    foreground : bool, default=False
        Weigh each patch by how far its colour lies from those of the image's rim, so that an
        object counts more than its background.
    codebook : array of shape (n_words, length), optional
        Your own words, for descriptors without PCA. `fit` then reads no image.
    power : float, default=0.5
        Each value is raised to this, keeping its sign.
    norm : {"l2", "l1", None}, default="l2"
        Each region is then divided by this norm.
    max_samples : int, default=200000
        Descriptors that the codebook is learned from.
    max_iter : int, default=25
        The most iterations in learning the codebook.
    max_size : int or None, default=640
        An image's longer side is scaled down to this.
    min_size : int or None, default=None
        Its shorter side is brought up to this, though not beyond eight times its own length or
        half the area of a square of `max_size`. Small and narrow images then give enough patches.
    sparse_output : bool, default=False
        Return `RegionFeatures`.
    random_state : int, RandomState or None, default=None
        Seeds the random draws; None gives new ones each time.
    n_jobs : int, default=-1
        Threads, which take an image each; -1 is every allowed core.
    verbose : bool, default=False
        Show progress bars on a terminal.

    Attributes
    ----------
    codebook_ : ndarray of shape (n_words, length after PCA)
    mean_, components_ : ndarray, or None without PCA
    descriptor_ : Descriptor, or None if precomputed
    layout_, region_shape_, training_
        As in `ImageEncoder`.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((3, 48, 48))
    >>> BagOfWords(20, random_state=0).fit_transform(images).shape
    (3, 31, 20)
    """

    _: KW_ONLY
    whiten: float = 0.5
    assignment: str = "soft"
    n_neighbors: int = 5
    softness: float = 0.2

    _STATE = (*CodebookEncoder._STATE, "distortion_")

    def _learn_codebook(
        self, run: _core.Job, points: np.ndarray, random: np.random.Generator
    ) -> None:
        self.codebook_, _, self.distortion_ = codebooks.kmeans(
            run, points, self.n_words, self.max_iter, random
        )

    def _adopt(self, codebook: ArrayLike) -> None:
        super()._adopt(codebook)
        # With no descriptors to measure, the spacing of the words stands in.
        words = self.codebook_
        nearest = _core.nearest_words(job(1), words, words, min(len(words), 2))
        others = words[nearest.reshape(len(words), -1)[:, -1]]
        self.distortion_ = float(np.square(words - others).sum(axis=1).mean())

    def _code(self) -> _core.Code:
        check_choice("assignment", self.assignment, ASSIGNMENTS)
        count = check_count("n_neighbors", self.n_neighbors, most=16)
        count = min(count, len(self.codebook_)) if self.assignment == "soft" else 1
        spread = check_number("softness", self.softness) * self.distortion_
        return _core.Code.votes(self.codebook_, count, sharpness=1 / max(spread, 1e-30))


@dataclass(eq=False, repr=False)
class SparseCoding(CodebookEncoder):
    """Max-pooled sizes of lasso codes, over a dictionary learned online. d is `n_words`.

    Both learning and coding minimise (1/2) |x - D'a|^2 + alpha |a|_1.

    Parameters
    ----------
    n_words : int, default=1024
        The atoms of the dictionary.
    alpha : float, default=0.15
        Larger gives sparser codes. The default suits descriptors of unit length.
    max_iter : int, default=400
        Batches of 512 descriptors that the dictionary is learned from.
    **others
        As in `BagOfWords`, except that "sift" is plain SIFT with bins of 4 and 6 pixels at
        step 6, "auto" is no PCA, `power` is 1, and `layout` is "1x1+2x2+4x4".

    Examples
    --------
    >>> images = np.random.default_rng(0).random((3, 48, 48))
    >>> SparseCoding(20, max_iter=5, random_state=0).fit_transform(images).shape
    (3, 21, 20)
    """

    n_words: int = 1024
    _: KW_ONLY
    layout: LayoutSpec = "1x1+2x2+4x4"
    power: float = 1.0
    max_iter: int = 400
    alpha: float = 0.15

    _SIFT = DenseSIFT(step=6, sizes=(4, 6), root=False)
    _COMPONENTS = None

    def _learn_codebook(
        self, run: _core.Job, points: np.ndarray, random: np.random.Generator
    ) -> None:
        alpha = check_number("alpha", self.alpha)
        self.codebook_ = codebooks.dictionary(
            run, points, self.n_words, alpha, self.max_iter, random
        )

    def _code(self) -> _core.Code:
        return _core.Code.sparse(
            job(self.n_jobs), self.codebook_, check_number("alpha", self.alpha)
        )


@dataclass(eq=False, repr=False)
class _Aggregator(CodebookEncoder):
    """An encoder that keeps a vector for each word."""

    n_words: int = 100
    _: KW_ONLY
    layout: LayoutSpec = "1x1+2x2+3x1"
    normalize_words: bool = False
    word_floor: float = 0.0

    def _word_floor(self) -> float | None:
        floor = check_number("word_floor", self.word_floor, zero=True)
        return floor if self.normalize_words else None


@dataclass(eq=False, repr=False)
class FisherVector(_Aggregator):
    """Gradients of a diagonal Gaussian mixture: for all means, then for all deviations.

    d is 2 * `n_words` * the descriptors' length. The features are signed, so they need the linear
    kernel.

    Parameters
    ----------
    n_words : int, default=100
        The Gaussians of the mixture.
    normalize_words : bool, default=False
        Give each Gaussian's two parts unit length, between the power and the norm.
    word_floor : float, default=0
        With `normalize_words`, divide by sqrt(length^2 + `word_floor` * the mean length^2), so
        that a Gaussian that caught next to nothing stays small.
    codebook : (weights, means, variances), or a diagonal GaussianMixture of scikit-learn, optional
        Your own mixture. `fit` then reads no image.
    **others
        As in `BagOfWords`.

    Attributes
    ----------
    weights_, codebook_, variances_ : ndarray
        `codebook_` holds the means.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((3, 48, 48))
    >>> FisherVector(4, random_state=0).fit_transform(images).shape
    (3, 8, 512)
    """

    _STATE = (*CodebookEncoder._STATE, "weights_", "variances_")
    _SHARES_PLACED_PATCHES = True

    def _learn_codebook(
        self, run: _core.Job, points: np.ndarray, random: np.random.Generator
    ) -> None:
        self.weights_, self.codebook_, self.variances_ = codebooks.mixture(
            run, points, self.n_words, self.max_iter, random
        )

    def _adopt(self, codebook: ArrayLike) -> None:
        if hasattr(codebook, "covariances_"):
            codebook = attrgetter("weights_", "means_", "covariances_")(codebook)
        if not isinstance(codebook, tuple | list) or len(codebook) != 3:
            raise ValueError("FisherVector's codebook must be (weights, means, variances).")
        super()._adopt(codebook[1])
        self.weights_ = real_array("The weights", codebook[0], np.float32).copy()
        self.variances_ = real_array("The variances", codebook[2], np.float32).copy()
        shapes = (self.weights_.shape, self.codebook_.shape, self.variances_.shape)
        if shapes != (shapes[1][:1], shapes[1], shapes[1]):
            raise ValueError(
                f"codebook must have shapes (K,), (K, length) and (K, length), got {shapes}."
            )

    def _code(self) -> _core.Code:
        return _core.Code.fisher(self.weights_, self.codebook_, self.variances_)


@dataclass(eq=False, repr=False)
class VLAD(_Aggregator):
    """Sums of the descriptors' offsets from their nearest words.

    d is `n_words` * the descriptors' length. The features are signed, so they need the linear
    kernel.

    Parameters
    ----------
    n_words : int, default=100
        The size of the codebook.
    normalize_words : bool, default=False
        Give each word's part unit length, between the power and the norm. The recipe "vlad" does.
    word_floor : float, default=0
        With `normalize_words`, keeps a word that caught next to nothing small.
    **others
        As in `BagOfWords`, except that `whiten` is 1.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((3, 48, 48))
    >>> VLAD(4, random_state=0).fit_transform(images).shape
    (3, 8, 256)
    """

    _: KW_ONLY
    whiten: float = 1.0

    def _learn_codebook(
        self, run: _core.Job, points: np.ndarray, random: np.random.Generator
    ) -> None:
        self.codebook_ = codebooks.kmeans(run, points, self.n_words, self.max_iter, random)[0]

    def _code(self) -> _core.Code:
        return _core.Code.residuals(self.codebook_)
