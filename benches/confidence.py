"""How far probabilities, held-out estimates and tags can be trusted, on test images."""

import argparse
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.metrics import f1_score

import hsm_rs
from hsm_rs._evaluation.splits import Protocol
from hsm_rs._metrics import calibration_error, claims
from hsm_rs._svm.scores import quality
from hsm_rs._targets import check_targets
from hsm_rs.io.datasets import read_dataset


def strangers(tail, X, y, tests, truth, random):
    """Train without a fifth of the classes. Return the share of their images that is caught by the
    least confidence which sets a tenth of the known ones aside."""
    classes = np.unique(y)
    unknown = random.choice(classes, max(len(classes) // 5, 1), replace=False)
    known = np.flatnonzero(~np.isin(y, unknown))
    confidence = clone(tail).fit(X[known], y[known]).predict_proba(tests).max(axis=1)
    is_stranger = np.isin(truth, unknown)
    return np.mean(confidence[is_stranger] < np.quantile(confidence[~is_stranger], 0.1))


def wrong_labels(tail, X, y, random):
    """Change a twentieth of the labels. Return their share of as many suspects."""
    classes, columns = np.unique(y, return_inverse=True)
    changed = random.choice(len(y), len(y) // 20, replace=False)
    columns[changed] += random.integers(1, len(classes), len(changed))
    columns %= len(classes)
    held_out = clone(tail).fit(X, classes[columns])[-1].held_out_
    own = held_out.scores[np.arange(len(held_out.rows)), columns[held_out.rows]]
    suspects = held_out.rows[np.argsort(own - held_out.scores.max(axis=1))[: len(changed)]]
    return np.isin(suspects, changed).mean()


def tag_figures(classifier, scores, truth):
    ranks = np.argsort(np.argsort(-scores))
    fixed = [f1_score(truth, ranks < k, average="micro") for k in range(1, truth.shape[1])]
    return {
        "micro F1": f1_score(truth, classifier.decide(scores), average="micro"),
        "of the best fixed number": max(fixed),
        "of scores above 0": f1_score(truth, scores > 0, average="micro"),
    }


def trial(name, train, test, random):
    """Return one split's shares, and its claims."""
    model = hsm_rs.make_recipe(name, random_state=0)
    X = model[0].fit_transform(train.paths, train.labels)
    tests = model[0].transform(test.paths)
    tail = model[1:].fit(X, train.labels)
    classifier, scores = tail[-1], tail.decision_function(tests)
    targets = check_targets(test.labels, len(test))
    figures = {"estimate": classifier.held_out_.score, "test": quality(scores, targets)}
    if classifier.multilabel_:
        figures |= tag_figures(classifier, scores, test.labels)
    else:
        figures["strangers caught"] = strangers(tail, X, train.y, tests, test.y, random)
        figures["wrong labels found"] = wrong_labels(tail, X, train.y, random)
    odds = classifier.calibrate(scores)
    return figures, claims(targets.membership().T, odds, classifier.multilabel_)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--recipe", nargs="+", default=["fast"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--train-per-class", type=int)
    parser.add_argument("--test-per-class", type=int)
    args = parser.parse_args()
    data = read_dataset(args.data)
    protocol = Protocol(args.rounds, args.train_per_class, args.test_per_class)
    for name in args.recipe:
        random = np.random.default_rng(0)
        splits = (map(data.take, protocol.split(data, number)) for number in range(args.rounds))
        figures, made = zip(*(trial(name, *split, random) for split in splits), strict=True)
        is_right, confidence = np.hstack(made)
        # What a perfectly calibrated model would show on so few images.
        draws = (random.random(len(confidence)) < confidence for _ in range(50))
        chance = np.mean([calibration_error(draw, confidence) for draw in draws])
        means = [f"{key} {100 * np.mean([of[key] for of in figures]):.1f}" for key in figures[0]]
        error = f"calibration error {calibration_error(is_right, confidence):.3f} ({chance:.3f})"
        print(f"{args.data.name}, {name}:", "; ".join([error, *means]), flush=True)


if __name__ == "__main__":
    main()
