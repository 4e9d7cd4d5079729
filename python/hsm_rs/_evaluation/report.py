"""An evaluation as one HTML page that needs no other file."""

import base64
import io
import os
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

import numpy as np
from PIL import Image

from hsm_rs._evaluation.results import Evaluation, Outcome
from hsm_rs._evaluation.text import describe_gain, describe_omissions, describe_splits, result_rows
from hsm_rs._files.archives import atomic_write
from hsm_rs.io.images import read_image

_MISTAKES = 24
#: With more classes the confusion matrix is a picture, not a table.
_LARGEST_TABLE = 30
_RED, _BLUE = np.array([178, 24, 43]), np.array([33, 102, 172])
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
       color: #222; background: #fff; overflow-wrap: break-word }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .25rem .8rem; text-align: right; border-bottom: 1px solid #ddd }
tr > :first-child { text-align: left }
.confusion td, .confusion th { padding: .2rem .4rem; border: 1px solid #eee; font-size: 13px }
.confusion thead span { writing-mode: vertical-rl; transform: rotate(180deg) }
.matrix { width: min(100%, 30rem); image-rendering: pixelated; border: 1px solid #ccc }
.mistakes { display: grid; grid-template-columns: repeat(auto-fill, minmax(9rem, 1fr)); gap: 1rem }
figure { margin: 0; font-size: 13px }
figure img { width: 100%; height: 8rem; object-fit: contain; background: #f4f4f4 }
small { color: #666 }
"""


def _picture(pixels: np.ndarray, kind: str, label: str, style: str = "") -> str:
    data = io.BytesIO()
    Image.fromarray(pixels.round().astype(np.uint8)).save(data, kind)
    source = f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"
    return f'<img class="{style}" alt="{escape(label)}" src="{source}">'


def _colours(values: np.ndarray) -> np.ndarray:
    """Map [-1, 1] to blue, white and red."""
    return 255 + np.abs(values)[..., None] * (np.where(values[..., None] < 0, _BLUE, _RED) - 255)


def _table(rows: Sequence[Sequence[str]], shares: np.ndarray | None = None) -> str:
    """Return a table whose first row and column are headings; `shares` colour the rest."""
    lines = [
        "<thead><tr>",
        *(f"<th><span>{escape(cell)}</span></th>" for cell in rows[0]),
        "</tr></thead>",
    ]
    for i, (name, *cells) in enumerate(rows[1:]):
        lines.append(f"<tr><th>{escape(name)}</th>")
        for j, cell in enumerate(cells):
            style = ""
            if shares is not None:
                red, green, blue = _colours(shares[i, j]).astype(int)
                ink = "#fff" if shares[i, j] > 0.55 else "#222"
                style = f' style="background: rgb({red} {green} {blue}); color: {ink}"'
            lines.append(f"<td{style}>{escape(cell)}</td>")
        lines.append("</tr>")
    kind = "" if shares is None else "confusion"
    return f'<div class="scroll"><table class="{kind}">{"".join(lines)}</table></div>'


def _confusion(result: Evaluation, outcome: Outcome) -> str:
    truth = np.concatenate([result.data.y[test] for _, test in result.splits])
    predicted = np.concatenate(outcome.predictions)
    names = list(map(str, result.classes))
    if truth.ndim == 1:
        classes = np.unique(result.data.y)
        counts = np.zeros((len(classes), len(classes)))
        np.add.at(counts, (np.searchsorted(classes, truth), np.searchsorted(classes, predicted)), 1)
        totals = counts.sum(axis=1)
    else:
        counts = truth.T.astype(float) @ predicted
        totals = truth.sum(axis=0)
    shares = counts / np.maximum(totals, 1)[:, None]
    note = "<p>Of the test images with each row's label, the percentage given each column's.</p>"
    if len(names) > _LARGEST_TABLE:
        wrong = shares * (1 - np.eye(len(names)))
        worst = zip(*np.unravel_index(np.argsort(-wrong, axis=None)[:10], wrong.shape), strict=True)
        rows = [[names[i], names[j], f"{100 * wrong[i, j]:.0f}"] for i, j in worst if wrong[i, j]]
        picture = _picture(_colours(np.sqrt(shares)), "png", "Confusion matrix", "matrix")
        return note + picture + _table([["Label", "Taken for", "%"], *rows])
    cells = [[f"{100 * share:.0f}" if share >= 0.005 else "" for share in row] for row in shares]
    return note + _table(
        [["", *names], *([name, *row] for name, row in zip(names, cells, strict=True))], shares
    )


def _relationship(R: np.ndarray) -> str:
    note = "" if R.ndim == 2 else " This is the mean of the classes' matrices."
    R = R if R.ndim == 2 else R.mean(axis=0)
    others = R[~np.eye(len(R), dtype=bool)]
    if not others.any():
        return "<p>R is the identity: each region is compared with itself only.</p>"
    shown = np.clip(R / np.abs(others).max(), -1, 1)
    return (
        f"<p>The weight of each pair of the {len(R)} regions, in the last round. Red is positive "
        f"and blue negative; off the diagonal they run from {others.min():.3f} to "
        f"{others.max():.3f}.{note}</p>"
    ) + _picture(_colours(shown), "png", "The relationship matrix R", "matrix")


def _mistakes(result: Evaluation, outcome: Outcome) -> Iterable[str]:
    """Yield a figure for each of the last round's most confident mistakes."""
    data = result.data
    (train, test) = result.splits[-1]
    truth, predicted, values = data.y[test], outcome.predictions[-1], outcome.values[-1]
    if truth.ndim == 2:
        wrong = truth != predicted
        names = np.array(result.classes, str)
        badness = (np.abs(values) * wrong).sum(axis=1)
        failed = wrong.any(axis=1)
        truth, predicted = (
            np.array([", ".join(names[row > 0]) or "none" for row in a]) for a in (truth, predicted)
        )
    else:
        values = np.stack([-values, values], axis=1) if values.ndim == 1 else values
        own = np.unique(data.y[train]) == truth[:, None]
        badness = values.max(axis=1) - (values * own).sum(axis=1)
        failed = truth != predicted
    for i in [i for i in np.argsort(-badness) if failed[i]][:_MISTAKES]:
        name = f"row {test[i]}"
        picture = ""
        if data.paths is not None:
            name = (path := Path(data.paths[test[i]])).name
            if path.is_file():  # features may have been encoded on another machine
                picture = _picture(255 * read_image(path, color=True, max_size=200), "jpeg", name)
        yield (
            f"<figure>{picture}<figcaption><b>{escape(str(truth[i]))}</b> taken for "
            f"<b>{escape(str(predicted[i]))}</b><br><small>{escape(name)}</small></figcaption></figure>"
        )


def write_report(path: str | os.PathLike[str], result: Evaluation, title: str) -> None:
    """Write the figures, and the last method's confusion matrix, R and worst mistakes."""
    name, outcome = list(result.methods.items())[-1]
    assert outcome.R is not None
    rounds = zip(*(o.scores for o in result.methods.values()), strict=True)
    by_round = [
        [str(i), *(f"{score:.2f}" for score in scores)] for i, scores in enumerate(rounds, 1)
    ]
    setting = " ".join([describe_splits(result), *describe_omissions(result)])
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title><style>{_STYLE}</style></head><body>
<h1>{escape(title)}</h1><p>{escape(setting)}</p>
{_table(result_rows(result))}<p>{escape(describe_gain(result))}</p>
{_table([["Round", *result.methods], *by_round])}
<h2>Confusion matrix of {escape(name)}</h2>{_confusion(result, outcome)}
<h2>Relationship matrix R</h2>{_relationship(outcome.R)}
<h2>Worst mistakes in the last round</h2>
<div class="mistakes">{"".join(_mistakes(result, outcome)) or "None."}</div>
</body></html>
"""
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))
