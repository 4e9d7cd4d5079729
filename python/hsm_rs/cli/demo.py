"""hsm demo: the real pipeline on handwritten digits that turn up anywhere in the image."""

import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from hsm_rs._evaluation.protocol import evaluate, with_baseline
from hsm_rs._evaluation.splits import Protocol
from hsm_rs._recipes.pipelines import make_recipe
from hsm_rs.cli.evaluate import show
from hsm_rs.io.datasets import read_dataset

_SIDE, _DIGIT, _PER_CLASS = 72, 32, 80


def write_digits(
    folder: Path, per_class: int = _PER_CLASS, classes: int = 10, seed: int = 0
) -> None:
    """Write a folder per class of scikit-learn's digits, enlarged and placed at random."""
    digits = load_digits(n_class=classes)
    random = np.random.default_rng(seed)
    for label in range(classes):
        (folder / str(label)).mkdir(parents=True)
        for index, pixels in enumerate(digits.images[digits.target == label][:per_class]):
            digit = Image.fromarray((pixels * 255 / 16).astype(np.uint8))
            canvas = Image.new("L", (_SIDE, _SIDE))
            left, top = random.integers(_SIDE - _DIGIT + 1, size=2).tolist()
            canvas.paste(digit.resize((_DIGIT, _DIGIT), Image.Resampling.BICUBIC), (left, top))
            canvas.save(folder / str(label) / f"{index:03}.png")


def run(args: Namespace) -> None:
    pipeline = make_recipe(
        n_words=200, max_samples=20_000, random_state=args.seed, n_jobs=args.jobs
    )
    with tempfile.TemporaryDirectory() as folder:
        write_digits(Path(folder), seed=args.seed)
        data = read_dataset(folder)
        protocol = Protocol(rounds=3, train_per_class=30, seed=args.seed)
        methods = with_baseline(pipeline)
        result = evaluate(data, pipeline[0], methods, protocol, verbose=not args.quiet)
    if not args.json:
        print(f"Handwritten digits of {_DIGIT} pixels, placed at random in images of {_SIDE}.")
    show(result, args.json, by_class=False)
