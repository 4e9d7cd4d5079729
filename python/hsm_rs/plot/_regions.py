"""What HSM has learned about regions."""

from typing import cast

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from hsm_rs._checks import check_count
from hsm_rs._encoding.layout import Layout, LayoutSpec
from hsm_rs._features import FeatureInput
from hsm_rs._kernel.affinity import affinity_matrix
from hsm_rs._kernel.exact import check_square
from hsm_rs._kernel.feature_maps import HSMFeatureMap
from hsm_rs._svm.cross_validation import HSMClassifierCV
from hsm_rs.io.images import ImageLike, as_image
from hsm_rs.plot._figures import SIGNED, axes_or_new, boxes_of, new_axes, outline, signed_scale


def _matrix(M: np.ndarray, title: str, scale: Normalize, ax: Axes | None) -> Figure:
    ax = axes_or_new(ax, (5, 4.2))
    shown = ax.imshow(M, cmap=SIGNED, norm=scale)
    ax.set(title=title, xlabel="region q", ylabel="region p")
    ax.locator_params(integer=True)
    ax.figure.colorbar(
        shown, ax=ax, shrink=0.85, extend="max" if M.max() > scale.vmax else "neither"
    )
    return cast(Figure, ax.figure)


def relationship(R: ArrayLike, *, ax: Axes | None = None) -> Figure:
    """Draw R. The colours span the entries off the diagonal, which are far smaller than 1."""
    R = check_square(R)
    return _matrix(R, "Relationship R", signed_scale(R[~np.eye(len(R), dtype=bool)]), ax)


def affinity(A: ArrayLike, *, ax: Axes | None = None) -> Figure:
    """Draw A. Blue pairs of regions are more alike within classes than between them."""
    A = check_square(A, "A")
    return _matrix(A, "Affinity A", signed_scale(A), ax)


def _backdrop(ax: Axes, image: ImageLike | None) -> None:
    """Set `ax` to the unit square, from the top left, showing `image` if there is one."""
    aspect = 1.0
    if image is not None:
        pixels = as_image(image, color=True)
        aspect = pixels.shape[0] / pixels.shape[1]
        ax.imshow(pixels, extent=(0, 1, 1, 0))
    ax.set(xlim=(0, 1), ylim=(1, 0), xticks=[], yticks=[], aspect=aspect)


def _tilings(boxes: np.ndarray) -> list[list[int]]:
    """Split the regions, in order, into runs that do not overlap."""
    overlap = Layout(boxes).overlap()
    runs = [[0]]
    resized = np.abs(np.diff(boxes[:, 2:] - boxes[:, :2], axis=0, append=0)).max(axis=1) > 1e-9
    for q in range(1, len(boxes)):
        if overlap[q, runs[-1]].max() > 1e-9 or (resized[q - 1] and not resized[q]):  # a new grid
            runs.append([])
        runs[-1].append(q)
    return runs


def region(
    R: ArrayLike, layout: LayoutSpec, index: int, *, image: ImageLike | None = None
) -> Figure:
    """Draw one region's row of R on the layout, or over `image` (the paper's Figures 2, 6 and 7).

    Regions that overlap go in separate panels. The region `index` is outlined.
    """
    R = check_square(R)
    boxes = boxes_of(layout, len(R))
    row = R[check_count("index", index, 0, len(R) - 1)]
    others = np.delete(row, index)
    tilings = _tilings(boxes)
    scale = signed_scale(others)
    colours = SIGNED
    if len(others) > 1 and 0 < others.min() < others.max():  # one sign needs only one hue
        scale = Normalize(others.min(), others.max())
        colours = colormaps["Reds"]
    figure, axes = new_axes(len(tilings), (2.4 * len(tilings) + 1.4, 2.9))
    for ax, tiling in zip(axes, tilings, strict=True):
        _backdrop(ax, image)
        for q in tiling:
            share = float(np.clip(scale(row[q]), 0, 1))
            outline(
                ax,
                boxes[q],
                facecolor=colours(share),
                edgecolor="0.6",
                alpha=1 if image is None else 0.6,
            )
            if len(tiling) <= 25:
                ink = "white" if sum(colours(share)[:3]) < 1.6 else "black"
                ax.text(
                    *(boxes[q, :2] + boxes[q, 2:]) / 2,
                    f"{row[q]:.2f}",
                    ha="center",
                    va="center",
                    size=8,
                    color=ink,
                )
        if index in tiling:
            outline(ax, boxes[index], fill=False, edgecolor="black", linewidth=3)
        ax.set_title(
            f"region {tiling[0]}" if len(tiling) == 1 else f"regions {tiling[0]} to {tiling[-1]}",
            size=10,
        )
    figure.colorbar(ScalarMappable(scale, colours), ax=axes, shrink=0.8)
    figure.suptitle(f"R between region {index} and the others")
    return figure


def decorrelation(X: FeatureInput, y: ArrayLike, **options: object) -> Figure:
    """Draw A before and after `HSMFeatureMap(**options)`, and after it with equal eigenvalues.

    This is the paper's Figure 3. The mapped features are dense, so give a sample of a large set.
    """
    mapping = HSMFeatureMap().set_params(**options).fit(X, y)
    shared = {name: getattr(mapping, name) for name in ("kernel", "p")}
    before = affinity_matrix(X, y, n_regions=len(mapping.R_), **shared)
    after = affinity_matrix(mapping.transform(X), y, kernel="linear", n_regions=len(before))
    roots = np.sqrt(np.where(mapping.eigenvalues_ > 1e-9, mapping.eigenvalues_, np.inf))
    titles = ("A of the regions", "A after the feature map", "The same, without eigenvalues")
    figure, axes = new_axes(3, (13, 3.8))
    for ax, A, title in zip(
        axes, (before, after, after / np.outer(roots, roots)), titles, strict=True
    ):
        # The first eigenvector dwarfs the rest, and would leave them all white.
        _matrix(A, title, signed_scale(np.quantile(np.abs(A), 0.995)), ax)
    return figure


def gamma_curve(model: HSMClassifierCV, *, ax: Axes | None = None) -> Figure:
    """Draw a fitted `HSMClassifierCV`'s score against gamma, at the best C for each (Figure 5)."""
    if not hasattr(model, "cv_scores_"):
        raise ValueError("gamma_curve needs a fitted HSMClassifierCV.")
    ax = axes_or_new(ax, (5.5, 3.8))
    scores = 100 * model.cv_scores_.mean(axis=2).max(axis=1)
    order = np.argsort(model.gammas_[1:]) + 1
    ax.plot(model.gammas_[order], scores[order], marker="o", label="HSM")
    ax.axhline(scores[0], color="0.4", linestyle="--", label="SPM (R = I)")
    metric = "mean average precision" if model.multilabel_ else "accuracy"
    ax.set(xscale="log", xlabel="gamma", ylabel=f"cross-validated {metric} (%)")
    ax.set_xticks(model.gammas_[order], [f"{gamma:.3g}" for gamma in model.gammas_[order]])
    ax.minorticks_off()
    ax.legend()
    return cast(Figure, ax.figure)
