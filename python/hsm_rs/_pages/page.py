"""The parts of an HTML page that needs no other file. All text is escaped here."""

import base64
import io
import os
import warnings
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from hsm_rs._files.archives import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The longer side of a photograph on a card.
PHOTO_SIZE = 260

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
       color: #222; background: #fff; overflow-wrap: break-word }
img { max-width: 100% }
.scroll { overflow: auto; max-height: 40rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .25rem .8rem; text-align: right; border-bottom: 1px solid #ddd }
thead th { position: sticky; top: 0; background: #fff }
tr > :first-child { text-align: left }
.cards { display: grid; grid-template-columns: repeat(auto-fill, minmax(14rem, 1fr));
         gap: 1.5rem 1rem }
figure { margin: 0; font-size: 13px }
.photo { width: 100%; height: 9rem; object-fit: contain; background: #f4f4f4 }
small { color: #666 }
"""


def _embedded(data: io.BytesIO, kind: str, label: str, style: str = "") -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"
    return f'<img class="{style}" alt="{escape(label)}" src="{source}">'


def photo(pixels: np.ndarray, label: str) -> str:
    """Return pixels in [0, 1] as a picture."""
    data = io.BytesIO()
    Image.fromarray(np.rint(255 * pixels).astype(np.uint8)).save(data, "jpeg")
    return _embedded(data, "jpeg", label, "photo")


def chart(figure: Figure, label: str) -> str:
    """Return a plot. Its text is left to the browser, which has letters that matplotlib lacks."""
    import matplotlib  # it is slow to import, and contact sheets have no plots

    data = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(data, format="svg")
    return _embedded(data, "svg+xml", label)


def heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def table(rows: Sequence[Sequence[str]]) -> str:
    """Return a table whose first row and column are headings."""
    head = "".join(f"<th>{escape(cell)}</th>" for cell in rows[0])
    body = "".join(
        f"<tr><th>{escape(name)}</th>{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>"
        for name, *cells in rows[1:]
    )
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead>{body}</table></div>'


def card(pictures: str, caption: str, name: str) -> str:
    text = f"{escape(caption)}<br><small>{escape(name)}</small>"
    return f"<figure>{pictures}<figcaption>{text}</figcaption></figure>"


def cards(items: Iterable[str]) -> str:
    return f'<div class="cards">{"".join(items) or "None."}</div>'


def write_page(path: str | os.PathLike[str], title: str, parts: Iterable[str]) -> None:
    body = "\n".join(parts)
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title><style>{_STYLE}</style></head><body>
<h1>{escape(title)}</h1>
{body}
</body></html>
"""
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))
