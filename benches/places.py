"""Evidence and `locate`, on mosaics of test images: where they point, and how fast."""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image

import hsm_rs
from hsm_rs._evaluation.splits import Protocol
from hsm_rs.io.datasets import read_dataset

SIDE = 256


def mosaic(paths, columns):
    tiles = [np.asarray(Image.open(path).convert("RGB").resize((SIDE, SIDE))) for path in paths]
    return np.vstack([np.hstack(tiles[i : i + columns]) for i in range(0, len(tiles), columns)])


def pointing(model, test, count, random):
    """Return how often a class's quarter has the most evidence, and the highest pixel.

    Each mosaic has four classes, and each is asked for.
    """
    groups = list(test.groups().values())
    hits = []
    for _ in range(count):
        chosen = test.take([random.choice(groups[c]) for c in random.permutation(len(groups))[:4]])
        image = mosaic(chosen.paths, 2)
        for quarter, label in enumerate(chosen.labels):
            parts = hsm_rs.evidence(model, image, label).reshape(2, SIDE, 2, SIDE)
            hits.append([of((1, 3)).argmax() == quarter for of in (parts.sum, parts.max)])
    return 100 * np.mean(hits, axis=0)


def timed(work, repeats=3):
    """Return the least seconds, and the result."""
    seconds = []
    while len(seconds) < repeats and sum(seconds) < 5:
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def sliding(model, test, columns, random):
    """Return the milliseconds for a window and for a crop, and how well their scores agree."""
    image = mosaic(test.take(random.permutation(len(test))[: columns**2]).paths, columns)
    ours, (boxes, scores) = timed(lambda: hsm_rs.locate(model, image, window=SIDE, stride=32))
    some = random.permutation(len(boxes))[:100]
    crops = [image[top:bottom, left:right] for left, top, right, bottom in boxes[some]]
    theirs, expected = timed(lambda: model.decision_function(crops))
    correlation = np.corrcoef(scores[some].ravel(), expected.ravel())[0, 1]
    return 1000 * ours / len(boxes), 1000 * theirs / len(crops), correlation


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder per class, of four classes or more")
    parser.add_argument("--recipe", nargs="+", default=["fast"])
    parser.add_argument("--train-per-class", type=int, default=40)
    parser.add_argument("--mosaics", type=int, default=25, help="for the evidence")
    parser.add_argument("--columns", type=int, default=4, help="of the mosaic for locate")
    args = parser.parse_args()
    data = read_dataset(args.data)
    train, test = map(data.take, Protocol(train_per_class=args.train_per_class).split(data))
    print("| Recipe | Quarter | Peak | Window (ms) | Crop (ms) | Ratio | Correlation |")
    print("|---" * 7 + "|")
    for name in args.recipe:
        model = hsm_rs.train(hsm_rs.make_recipe(name, random_state=0), train)
        quarter, peak = pointing(model, test, args.mosaics, np.random.default_rng(0))
        window, crop, correlation = sliding(model, test, args.columns, np.random.default_rng(0))
        print(
            f"| {name} | {quarter:.0f} | {peak:.0f} | {window:.2f} | {crop:.1f} | "
            f"{crop / window:.1f}x | {correlation:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
