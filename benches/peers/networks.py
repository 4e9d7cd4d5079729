"""What regions, depth and R each add to the probe on one network, over five splits of a data set.

Each image goes through the network once, in float32. The probe reads the same pass.
"""

import argparse
from dataclasses import replace

import numpy as np
from probe import regression

import hsm_rs
from hsm_rs import NetworkEncoder
from hsm_rs._encoding.balance import sample_rows
from hsm_rs._encoding.blend import blend
from hsm_rs._evaluation.splits import Protocol
from hsm_rs._features import Features
from hsm_rs._runtime import job
from hsm_rs._targets import check_targets
from hsm_rs.io.datasets import read_dataset


class Pools(NetworkEncoder):
    """Leaves out the normalisation, which the probe does not have."""

    def _finish(self, pooled):
        pass


def encoded(network, data):
    """Return the probe's features, ours before their weights, where our parts lie, and `data`."""
    encoder = Pools(network, verbose=True)
    encoder._learn(data.paths)
    X, marks, _ = encoder.encode(data.paths)
    spans = encoder._spans()
    pooled = X[:, 0, spans[0]].copy()
    for image in X:
        NetworkEncoder._finish(encoder, image)
    return pooled, X, spans, replace(data, marks=marks)  # with marks, splits keep copies together


def our_scores(X, y, train, test, spans, relate):
    """Do to these parts what the recipe does to all of them."""
    targets = check_targets(y[train], len(train))
    rows = sample_rows(len(train), targets)
    sample = Features.trusted(X[train[rows]])
    mixing = blend(job(-1), sample, targets[rows], spans=spans, weights=None, relate=relate).mixing

    def features(rows):
        parts = [M @ X[rows, :, span] for M, span in zip(mixing, spans, strict=True)]
        return np.concatenate(parts, axis=2)

    classifier = hsm_rs.make_recipe("deep")["classifier"]
    return classifier.fit(features(train), y[train]).decision_function(features(test))


def percent(y, scores):
    if y.ndim == 2:
        return 100 * hsm_rs.mean_average_precision(y, scores)
    return 100 * hsm_rs.mean_class_accuracy(y, np.unique(y)[scores.argmax(axis=1)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--network", default=NetworkEncoder().model)
    parser.add_argument("--train-per-class", type=int, nargs="+", default=[])
    parser.add_argument("--train-fraction", type=float, nargs="+", default=[])
    args = parser.parse_args()
    pooled, X, spans, data = encoded(args.network, read_dataset(args.data))
    steps = {
        "Our SVM": (spans[:1], False),
        "+ regions": ([spans[0], spans[-1]], False),
        "+ depth": (spans, False),
        "+ R": (spans, True),
    }
    protocols = {size: Protocol(train_per_class=size) for size in args.train_per_class}
    protocols |= {share: Protocol(train_fraction=share) for share in args.train_fraction}
    print("| Training | Probe |", *(f"{name} |" for name in steps))
    y = data.y
    for size, protocol in protocols.items():
        results = []
        for train, test in (protocol.split(data, number) for number in range(5)):
            scores = [regression(y).fit(pooled[train], y[train]).predict_proba(pooled[test])]
            scores += [our_scores(X, y, train, test, *step) for step in steps.values()]
            results.append([percent(y[test], values) for values in scores])
        figures = zip(np.mean(results, axis=0), np.std(results, axis=0, ddof=1), strict=True)
        print(f"| {size} |", *("{:.2f} ± {:.2f} |".format(*pair) for pair in figures), flush=True)


if __name__ == "__main__":
    main()
