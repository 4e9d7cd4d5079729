"""The examples in the README and the docs run, and the reference names everything."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hsm_rs
from hsm_rs.cli.demo import write_digits
from hsm_rs.cli.parser import build_parser

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, hsm, tmp_path, monkeypatch):
    """A page's Python blocks and `hsm` commands run in order, beside the files that they name."""
    monkeypatch.chdir(tmp_path)
    write_digits(tmp_path / "scenes", per_class=12, classes=3)
    shutil.copytree("scenes/1", "new")
    shutil.copy("scenes/2/000.png", "query.png")
    shutil.copytree("scenes", "few", ignore=shutil.ignore_patterns("00[6-9].png"))
    paths = sorted(Path("scenes").glob("*/*.png"))
    Path("tags.csv").write_text("".join(f"{path},{path.parent.name}|digit\n" for path in paths))
    Image.fromarray(np.hstack([Image.open(path).resize((108, 108)) for path in paths[::12]])).save(
        "mosaic.png"
    )
    names, ran = {"__name__": "example"}, 0
    for language, text in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(text, str(page), "exec"), names)
            ran += 1
        for command in re.findall(r"^\$ hsm (.*)", text, re.MULTILINE):
            assert any(hsm(*shlex.split(command, comments=True)))
            ran += 1
    assert ran


def test_the_reference_is_complete():
    text = (ROOT / "docs" / "reference.md").read_text("utf-8")
    commands = next(action.choices for action in build_parser()._actions if action.choices)
    flags = {
        action.option_strings[-1]
        for command in commands.values()
        for action in command._actions
        if action.option_strings
    }
    assert [
        name
        for name in [*hsm_rs.__all__, *commands, *flags]
        if not re.search(rf"`(hsm )?{name}\b", text)
    ] == []
