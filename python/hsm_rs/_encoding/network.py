"""A pretrained network as a model file holds it, and where one comes from. Neither needs torch."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hsm_rs._schema import Saved

#: What a folder of timm's holds. Safetensors are only numbers, where a pickle may be code.
FILES = ("config.json", "model.safetensors")


@dataclass(frozen=True, eq=False)
class Network(Saved):
    """All that timm needs to build a network again, up to the last of `layers`."""

    architecture: str
    arguments: dict[str, object]
    weights: dict[str, np.ndarray]
    #: The side of its input, and the mean and deviation of red, green and blue in its training.
    size: int
    mean: list[float]
    deviation: list[float]
    #: Rising, from zero.
    layers: list[int]
    has_token: bool
    #: Each layer's mean response to a fixed picture, by which a rebuilt network is checked.
    responses: list[np.ndarray]


def local_folder(model: str | os.PathLike[str]) -> Path | None:
    """Return the folder that `model` names, once it is known to be complete. None is a name."""
    folder = Path(os.fspath(model).removeprefix("local-dir:")).expanduser()
    # timm's names have no slash, except for those of a repository on the hub.
    is_name = isinstance(model, str) and (model.startswith("hf-hub:") or model == folder.name)
    if is_name and not (folder / FILES[0]).exists():
        return None
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise ValueError(
            f"{folder} has no {missing[0]}. Give a folder with the {FILES[0]} and {FILES[1]} of a "
            'timm model, a name such as "resnet18.a1_in1k", or "hf-hub:OWNER/NAME".'
        )
    return folder
