"""The examples in the README and the docs run, and the reference names everything."""

import inspect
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


def test_each_command_explains_its_options_and_gives_an_example():
    commands = next(action.choices for action in build_parser()._actions if action.choices)
    for name, command in commands.items():
        assert all(
            action.help and not action.help.startswith("default") for action in command._actions
        )
        examples = re.findall(r"^  hsm (.*)", command.format_help(), re.MULTILINE)
        assert {build_parser().parse_args(line.split()).command for line in examples} == {name}


@pytest.mark.parametrize("name", hsm_rs.__all__)
def test_each_parameter_has_its_meaning_and_default(name):
    thing = getattr(hsm_rs, name)
    section = re.search(r"Parameters\n-+\n(.*?)(\n\n|$)", inspect.getdoc(thing), re.DOTALL)
    entries = re.findall(r"^(\S.*)((?:\n +.*)*)", section[1] if section else "", re.MULTILINE)
    parameters = inspect.signature(thing).parameters
    for heading, meaning in entries:
        assert meaning, heading
        own = parameters.get(heading.split(" :")[0])
        if own and own.default is not own.empty:
            stated = re.search(r"default=(.*)", heading)
            assert own.default == (eval(stated[1]) if stated else None), heading
    listed = {one for heading, _ in entries for one in heading.split(" :")[0].split(", ")}
    if entries and not any(one.startswith("**") for one in listed):
        assert listed == set(parameters)
