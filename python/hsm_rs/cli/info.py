"""hsm info."""

import json
from argparse import Namespace

from hsm_rs._files.archives import Json
from hsm_rs._recipes.summary import describe_file

#: Items of a list that text shows. JSON has all.
_SHOWN = 30


def _in_words(name: str, value: Json) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):  # it may be long
        value = list(value)
    if isinstance(value, list):
        joint = {"steps": " -> ", "image_size": " x "}.get(name, ", ")
        text = joint.join(map(str, value[:_SHOWN])) + ", ..." * (len(value) > _SHOWN)
        return f"{len(value)}: {text}" if name == "classes" else text
    return f"{value:,}" if isinstance(value, int) else str(value)


def run(args: Namespace) -> None:
    facts = describe_file(args.file)
    if args.json:
        return print(json.dumps(facts, indent=1))
    width = max(map(len, facts))
    for name, value in facts.items():
        if value is not None:
            print(name.replace("_", " ").ljust(width), _in_words(name, value))
