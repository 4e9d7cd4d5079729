"""How well an index ranks, and how well copies are told from other pictures."""

import argparse
import tempfile
import time
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from sklearn.pipeline import Pipeline

import hsm_rs
from hsm_rs.io.datasets import Dataset, read_dataset


def cropped(image, random):
    """Cut up to 5% off each side."""
    left, top, right, bottom = random.uniform(0, 0.05, 4) * (image.size * 2)
    return image.crop((left, top, image.width - right, image.height - bottom))


def halved(image, _):
    return image.resize((image.width // 2, image.height // 2))


#: Each kind of copy: what is done to the picture, and its JPEG quality.
COPIES = {
    "half size": (halved, 90),
    "quality 20": (lambda image, _: image, 20),
    "cropped": (cropped, 90),
    "all three": (lambda image, random: halved(cropped(image, random), random), 50),
}
MIRRORED = {"mirrored": (lambda image, random: ImageOps.mirror(cropped(image, random)), 75)}


def ranking(data, args):
    """A fifth of the images are the queries. A match is right if it has the query's class."""
    order = np.random.default_rng(args.seed).permutation(len(data))
    queries, indexed = data.take(order[: len(data) // 5]), data.take(order[len(data) // 5 :])
    recipe = hsm_rs.make_recipe(args.recipe, random_state=args.seed)
    X, Z = recipe[0].fit_transform(indexed.paths), recipe[0].transform(queries.paths)
    tops = []
    for name, components in {"exact": None, "compact": 128}.items():
        index = hsm_rs.HSMIndex(recipe[-1].kernel, layout=recipe[0].layout, n_components=components)
        _, rows = index.fit(X).search(Z, len(indexed))
        hits = indexed.labels[rows] == queries.labels[:, None]
        precisions = hits.cumsum(axis=1) / np.arange(1, len(indexed) + 1)
        average = (precisions * hits).sum(axis=1) / hits.sum(axis=1).clip(1)
        print(f"{name}: mAP {100 * average.mean():.1f}, top ten {100 * hits[:, :10].mean():.1f}")
        tops.append(rows)
    held = np.mean([np.isin(a[:10], b[:50]) for a, b in zip(*tops, strict=True)])
    print(f"the compact top 50 holds {held:.0%} of the exact top ten")


def make_copies(paths, kinds, folder, random):
    """Write one copy of each of `paths`, of each kind in turn. Return (original, kind) by copy."""
    made = {}
    for number, path in enumerate(paths):
        kind = list(kinds)[number % len(kinds)]
        change, quality = kinds[kind]
        copy = str(Path(folder, f"{number}.jpg"))
        change(Image.open(path).convert("RGB"), random).save(copy, quality=quality)
        made[copy] = (str(path), kind)
    return made


def duplicates(data, args):
    """Pairs of originals that are grouped count as false, though many sets hold true copies."""
    random = np.random.default_rng(args.seed)
    kinds = COPIES | (MIRRORED if args.symmetry else {})
    with tempfile.TemporaryDirectory() as folder:
        chosen = data.take(random.permutation(len(data))[: min(len(data) // 2, 600)]).paths
        made = make_copies(chosen, kinds, folder, random)
        recipe = hsm_rs.make_recipe(args.recipe, symmetry=args.symmetry, random_state=args.seed)
        index = hsm_rs.HSMIndex(recipe[-1].kernel, layout=recipe[0].layout, n_components=128)
        model = Pipeline([recipe.steps[0], ("index", index)])
        start = time.perf_counter()
        hsm_rs.train(model, Dataset(paths=[*data.paths, *map(Path, made)]))
        indexed = time.perf_counter()
        groups = hsm_rs.find_duplicates(model, threshold=args.threshold)
        seconds = (
            f"{indexed - start:.1f} s to index, {time.perf_counter() - indexed:.1f} s to group"
        )
    pairs = {frozenset(pair) for group in groups for pair in combinations(group, 2)}
    found = {copy for copy, (original, _) in made.items() if {copy, original} in pairs}
    for kind in kinds:
        hits = [copy in found for copy, (_, own) in made.items() if own == kind]
        print(f"{kind}: {sum(hits)} of {len(hits)}")
    others = {frozenset(made.get(name, [name])[0] for name in pair) for pair in pairs}
    others = [pair for pair in others if len(pair) == 2]
    precision, recall = len(found) / max(len(found) + len(others), 1), len(found) / len(made)
    print(f"precision {precision:.1%}, recall {recall:.1%}; {seconds}; {len(others)} other pairs")
    if args.sheet:
        hsm_rs.contact_sheet(map(sorted, others), args.sheet)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["ranking", "duplicates"])
    parser.add_argument("data", type=Path, help="a folder of images; for ranking, one a class")
    parser.add_argument("--recipe", default="fast")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--symmetry", help="also make mirrored copies")
    parser.add_argument("--threshold", type=float)
    parser.add_argument("--sheet", help="write a page of the pairs of originals that were grouped")
    args = parser.parse_args()
    {"ranking": ranking, "duplicates": duplicates}[args.study](read_dataset(args.data), args)


if __name__ == "__main__":
    main()
