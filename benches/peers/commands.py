"""Each command from start to finish, with the default recipe, on few images and on many."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import Row, once
from PIL import Image

from hsm_rs.io.tables import write_csv


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def hsm(*arguments):
    python("-m", "hsm_rs", *arguments)


def label_file(path, images, labels):
    with open(path, "w") as file:
        write_csv(file, zip((Path(image).resolve() for image in images), labels, strict=True))
    return path


def _commands(scenes, step, folder):
    """Return what each command does, and its arguments. Later ones read what earlier ones wrote."""
    seen = label_file(folder / "seen.csv", scenes.train[::step], scenes.y[::step])
    others = slice(0, 2 * len(scenes.train), 2 * step)
    unseen = label_file(folder / "unseen.csv", scenes.test[others], scenes.y_test[others])
    model, index, features = folder / "model.hsm", folder / "index.hsm", folder / "features"
    query, large = Path(scenes.test[1]).resolve(), folder / "large.jpg"
    Image.open(query).resize((1024, 1024)).save(large)
    return {
        "`train`": ["train", seen, "-o", model],
        "`predict`, as many others": ["predict", model, *scenes.test[others]],
        "`evaluate --model --report`, on those": [
            *("evaluate", unseen, "--model", model, "--report", folder / "report.html"),
        ],
        "`info`": ["info", model],
        "`explain`, one image": ["explain", model, query, "-o", folder / "why.png"],
        "`locate`, one megapixel": ["locate", model, large],
        "`encode`": ["encode", seen, "-o", features],
        "`train`, from those features": ["train", features, "-o", model],
        "`evaluate`, five rounds on them": ["evaluate", features],
        "`search`, making an index": ["search", seen, "-o", index],
        "`search`, one query": ["search", index, query],
        "`add`, one image": ["add", index, query],
        "`remove`, one image": ["remove", index, query],
        "`duplicates`": ["duplicates", index],
    }


def each_command(scenes):
    for step in (10, 1):
        with tempfile.TemporaryDirectory() as folder:
            for work, arguments in _commands(scenes, step, Path(folder)).items():
                seconds = once(partial(hsm, *arguments))[0]
                yield Row(work, "", seconds, None, size=f"{len(scenes.y) // step:,} images")
