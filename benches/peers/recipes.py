"""Accuracy and time of the recipes beside the probes, from image files to predictions.

Needs the extra deep, and downloads two networks.
"""

import argparse
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from compare import AVX2, clean_environment
from measure import once

import hsm_rs
from hsm_rs._evaluation.splits import Protocol
from hsm_rs.io.datasets import read_dataset

RECIPES = ["fast", "best", "deep"]
PROBES = {
    "ResNet-18": {"name": "resnet18.a1_in1k"},
    "ResNet-18, channels last": {"name": "resnet18.a1_in1k", "channels_last": True},
    "DINOv2-small": {"name": "vit_small_patch14_dinov2.lvd142m", "img_size": 224},
}


def maker(name):
    """Return a function that gives an unfitted model. A probe's network is loaded here, once."""
    if name in RECIPES:
        recipe = partial(hsm_rs.make_recipe, name, random_state=0)
        pictures = np.random.default_rng(0).random((4, 128, 128, 3))
        recipe().fit(pictures, [0, 1, 0, 1])  # imports and downloads are timed on neither side
        return recipe
    from probe import Probe

    probe = Probe(**PROBES[name])
    return lambda: probe


def trial(make, train, test):
    """Return the accuracy in percent, and the milliseconds for an image of either side."""
    seconds, predicted = once(lambda: make().fit(train.paths, train.labels).predict(test.paths))
    accuracy = hsm_rs.mean_class_accuracy(test.labels, predicted)
    return 100 * accuracy, 1000 * seconds / (len(train) + len(test))


def compare(folder, makers, protocol):
    """Return each method's mean (accuracy, time). The methods take turns, split by split."""
    data = read_dataset(folder)
    splits = (map(data.take, protocol.split(data, number)) for number in range(protocol.rounds))
    trials = [[trial(make, train, test) for make in makers.values()] for train, test in splits]
    return dict(zip(makers, np.mean(trials, axis=0), strict=True))


def draw(results, path):
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    figure = Figure((4.2 * len(results), 3.4), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    for axes, (title, methods) in zip(panels, results.items(), strict=True):
        for name, (accuracy, time) in methods.items():
            axes.plot(time, accuracy, "oC0" if name in RECIPES else "sC1")
            offset = (0, -13) if name in ("DINOv2-small", "ResNet-18, channels last") else (0, 6)
            axes.annotate(name, (time, accuracy), offset, textcoords="offset points", ha="center")
        axes.set(title=title, xscale="log", xlabel="Time for an image (ms)", ylabel="Accuracy (%)")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.margins(0.22)
        axes.grid(which="both", alpha=0.25)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each with a folder per class")
    parser.add_argument("--train-per-class", type=int, default=40)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=[*RECIPES, *PROBES])
    parser.add_argument("--avx2", action="store_true", help="hold every side to AVX2")
    parser.add_argument("--plot", type=Path, help="draw accuracy against time to this file")
    args = parser.parse_args()
    environment = clean_environment() | (AVX2 if args.avx2 else {})
    if environment != dict(os.environ):  # libraries read it as they load
        sys.exit(subprocess.run([sys.executable, *sys.argv], env=environment).returncode)

    makers = {name: maker(name) for name in args.only or [*RECIPES, *PROBES]}
    protocol = Protocol(args.rounds, args.train_per_class)
    results = {folder.name: compare(folder, makers, protocol) for folder in args.folders}
    print("| Method |", *(f"{title}: accuracy | ms |" for title in results))
    print("|" + "---|" * (1 + 2 * len(results)))
    for name in makers:
        print(f"| {name} |", *("{:.1f} | {:.1f} |".format(*of[name]) for of in results.values()))
    if args.plot:
        draw(results, args.plot)


if __name__ == "__main__":
    main()
