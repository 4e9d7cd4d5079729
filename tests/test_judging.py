"""After training, on the command line: confidence, a saved model's score, the report and `info`."""

import base64
import json
import re
import shutil
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import average_precision_score, classification_report
from sklearn.pipeline import make_pipeline

import hsm_rs
from hsm_rs._files.migrations import MODEL_MIGRATIONS
from hsm_rs.cli import main
from hsm_rs.io.datasets import read_dataset
from reference import histograms
from running import table

OLD = Path(__file__).parent / "models"
QUICK = ("--recipe", "bow", "--words", 30)


@pytest.fixture(scope="module")
def trained(digits, tmp_path_factory):
    """A model of the first ten images of each class."""
    folder = tmp_path_factory.mktemp("trained")
    shutil.copytree(digits, folder / "first", ignore=shutil.ignore_patterns("01?.png"))
    assert not main(list(map(str, ["train", folder / "first", "-o", folder / "model.hsm", *QUICK])))
    return folder / "model.hsm"


@pytest.fixture
def tags(hsm, here):
    """Features with three tags, of which no test image has the last, and a model of them."""
    X, y = histograms(300)
    Y = np.c_[y == 0, y < 2, np.arange(300) < 4].astype(int)
    names = ["=a", "<b>", "rare"]
    np.savez("tags.npz", X=X, y=Y, label_names=names, is_train=np.arange(300) < 200)
    out, _ = hsm("train", "tags.npz", "-o", "tags.hsm")
    return hsm_rs.load("tags.hsm"), X, Y, out


def test_confidence_and_the_top_labels(trained, digits, images, hsm):
    odds = hsm_rs.load(trained).predict_proba(images[0])
    assert list(table(hsm("predict", trained, digits)[0])[0]) == ["path", "label"]
    rows = table(hsm("predict", trained, digits, "--confidence", "--top", 9)[0])
    assert [float(row["confidence"]) for row in rows] == pytest.approx(odds.max(axis=1), abs=1e-6)
    assert [int(row["label 3"]) for row in rows] == odds.argmin(axis=1).tolist()
    assert all(row["label"] == row["label 1"] and "label 4" not in row for row in rows)

    least = np.median(odds.max(axis=1))
    out, err = hsm("predict", trained, digits, "--min-confidence", least)
    assert [row["label"] == "" for row in table(out)] == (odds.max(axis=1) < least).tolist()
    assert "left 24 of 48" in err
    out, _ = hsm("predict", trained, digits, "--min-confidence", 1, "--top", 1, "--json")
    first = json.loads(out)[0]
    assert first["label"] is None and first["top"] == [
        {"label": "0", "probability": first["confidence"]}
    ]


def test_an_old_model_has_no_confidence(hsm):
    _, err = hsm("predict", OLD / "v1-photos/bow.hsm", OLD / "photos", "--top", 2, status=1)
    assert "without probabilities. Train it again" in err


def test_tags_as_names(tags, hsm):
    model, X, _, _ = tags
    rows = table(hsm("predict", "tags.hsm", "tags.npz", "--tag-names", "--confidence")[0])
    given, odds = model.predict(X), model.predict_proba(X)
    names = ["|".join(np.array(model[-1].names)[row > 0]) for row in given]
    assert [row["labels"] for row in rows] == [name.replace("=", "'=") for name in names]
    sure = np.where(given, odds, 1 - odds).min(axis=1)
    assert [float(row["confidence"]) for row in rows] == pytest.approx(sure, abs=1e-6)
    out, _ = hsm("predict", "tags.hsm", "tags.npz", "--min-confidence", 1)
    assert out.splitlines()[1].startswith("0,,,,0.")


def test_a_saved_model_is_scored_on_what_it_did_not_see(trained, digits, images, hsm, here):
    paths = [path for path in images[0] if path.stem >= "010"]
    truth = [path.parent.name for path in paths]
    expected = classification_report(truth, hsm_rs.load(trained).predict(paths), output_dict=True)
    out, _ = hsm("evaluate", digits, "--model", trained, "--json")
    result = json.loads(out)
    assert (result["n_train"], result["n_test"], result["copies"]) == (30, 18, [30])
    method = result["methods"]["model"]
    assert method["mean"] == pytest.approx(100 * expected["macro avg"]["recall"])
    for row in method["per_class"]:
        ours = [row[key] / 100 for key in ("precision", "recall", "f1")] + [row["images"]]
        assert ours == pytest.approx(list(expected[row["label"]].values()))

    shutil.copytree(digits, "part", ignore=shutil.ignore_patterns("1"))
    out, err = hsm("evaluate", "part", "--model", trained)
    assert "12 images that the model has not seen" in out and "2 of 3 classes" in out
    assert "saw them or copies: 20" in err
    shutil.copytree(digits / "1", "part/l")
    assert "no training image has: 'l'" in hsm("evaluate", "part", "--model", trained, status=1)[1]
    _, err = hsm("evaluate", trained.parent / "first", "--model", trained, status=1)
    assert "learned from all 30" in err
    assert "Drop --words" in hsm("evaluate", digits, "--model", trained, "--words", 5, status=1)[1]
    assert "no class folders" in hsm("evaluate", digits / "2", "--model", trained, status=1)[1]


def test_a_model_of_features_knows_its_rows(hsm, here):
    X, y = histograms(90)
    np.savez("some.npz", X=X[:60], y=y[:60])
    np.savez("all.npz", X=X, y=y)
    hsm("train", "some.npz", "-o", "model.hsm")
    assert (
        json.loads(hsm("evaluate", "all.npz", "--model", "model.hsm", "--json")[0])["n_test"] == 30
    )
    hsm_rs.save(hsm_rs.HSMClassifier().fit(X[:60], y[:60].astype(str)), "bare.hsm")
    assert "--unseen" in hsm("evaluate", "all.npz", "--model", "bare.hsm", status=1)[1]
    assert "90 images" in hsm("evaluate", "all.npz", "--model", "bare.hsm", "--unseen")[0]


def test_old_features_leave_no_record_of_their_images(hsm, here):
    hsm("train", OLD / "v1-photos/features.npz", "-o", "model.hsm")
    _, err = hsm(
        "evaluate", OLD / "photos", "--labels", "folders", "--model", "model.hsm", status=1
    )
    assert "no record" in err
    _, err = hsm("evaluate", OLD / "v1-photos/features.npz", "--model", "model.hsm", status=1)
    assert "learned from all 9" in err


def test_an_old_model_that_knows_only_its_codebook_has_no_record():
    model = hsm_rs.load(OLD / "v1-photos/bow.hsm")
    MODEL_MIGRATIONS[1](model, {"seen": ["0123456789ab"]}, Path())
    with pytest.raises(ValueError, match="no record"):
        hsm_rs.has_seen(model, [OLD / "photos/discs/1.jpg"])


@pytest.mark.parametrize("last", [hsm_rs.HSMClassifier(), RidgeClassifier()])
def test_steps_that_were_fitted_apart_have_no_record(digits, last):
    data = read_dataset(digits)
    encoder = hsm_rs.BagOfWords(5, layout="1x1", max_samples=100)
    model = make_pipeline(encoder, hsm_rs.Flatten(), clone(last))
    if isinstance(last, hsm_rs.HSMClassifier):
        model.steps.pop(1)
    assert hsm_rs.has_seen(model.fit(data.paths, data.y), data.paths).all()
    # The codebook's sample is all that the encoder then knows of, though the counts agree.
    model[1:].fit(encoder.fit(data.paths).transform(data.paths), data.y)
    with pytest.raises(ValueError, match="no record"):
        hsm_rs.has_seen(model, data.paths)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_classifier_of_as_many_other_images_has_no_record(digits, sparse):
    data = read_dataset(digits)
    own, others = data.take(np.arange(0, 20, 2)), data.take(np.arange(1, 20, 2))
    encoder = hsm_rs.BagOfWords(5, layout="1x1", max_samples=100, sparse_output=sparse)
    classifier = hsm_rs.HSMClassifier()
    model, y = make_pipeline(encoder, classifier), np.arange(10) % 2
    classifier.fit(encoder.fit_transform(own.paths), y)
    assert hsm_rs.has_seen(model, own.paths).all()
    classifier.fit(encoder.transform(others.paths), y)
    with pytest.raises(ValueError, match="no record"):
        hsm_rs.has_seen(model, others.paths)


def test_train_prints_its_estimate_and_tags_are_judged_each(tags, hsm):
    model, X, Y, out = tags
    precisions = 100 * average_precision_score(
        Y[200:, :2], model.decision_function(X[200:])[:, :2], average=None
    )
    assert (
        f"Held-out estimate: {100 * model[-1].held_out_.score:.1f}% mean average precision" in out
    )
    assert f"Test split: {precisions.mean():.1f}% mean average precision, on 100 images." in out

    order = [2, 0, 1]
    np.savez("other.npz", X=X, y=Y[:, order], label_names=np.array(model[-1].names)[order])
    out, _ = hsm("evaluate", "other.npz", "--model", "tags.hsm", "--json", "--report", "r.html")
    method = json.loads(out)["methods"]["model"]
    found = [row["average_precision"] for row in method["per_class"]]
    assert found == [*map(pytest.approx, precisions), None] and method["n_classes_scored"] == 2
    assert "2 of 3 tags" in hsm("evaluate", "tags.npz")[0]

    page = Path("r.html").read_text()
    assert "<b>" not in page
    # "=a" never comes without "<b>", and that is no confusion.
    mix_ups = page.split("Taken for")[1].split("</table>")[0] if "Taken for" in page else ""
    assert "<th>=a</th><td>&lt;b&gt;" not in mix_ups


def test_bad_test_images_do_not_cost_the_model(digits, hsm, here):
    shutil.copytree(digits, "d/train")
    shutil.copytree(digits, "d/test")
    out, err = hsm("train", "d", "-o", "model.hsm", *QUICK)
    assert "not scored" in err and "Test split" not in out and hsm_rs.load("model.hsm")


def test_the_report_finds_a_wrong_label(digits, hsm, here):
    shutil.copytree(digits, "d/train", ignore=shutil.ignore_patterns("01[2-5].png"))
    shutil.copytree(digits, "d/test", ignore=shutil.ignore_patterns("00?.png", "01[01].png"))
    Path("d/train/0/003.png").rename("d/train/1/stray.png")
    Path("d/test/0/013.png").rename("d/test/1/<i>.png")
    hsm("evaluate", "d", "--report", "report.html", "--words", 30)
    page = Path("report.html").read_text()
    mistakes, suspects = page.split("Worst mistakes")[1].split("may be mislabelled")
    assert "<i>" not in page and 'alt="Evidence in <i>.png"' in unescape(mistakes)
    assert re.search("<figcaption>(.*?)</small>", suspects)[1].endswith("stray.png")
    charts = [
        base64.b64decode(data).decode() for data in re.findall(r'svg\+xml;base64,(.*?)"', page)
    ]
    titles = ("True class", "Recall", "Stated probability", "region q")
    assert all(title in chart for title, chart in zip(titles, charts, strict=True))


def test_info(trained, digits, hsm, here):
    def facts(path):
        assert hsm("info", path)[0].startswith("kind")
        return json.loads(hsm("info", path, "--json")[0])

    model = facts(trained)
    assert (model["kind"], model["classes"], model["images"]) == ("model", ["0", "1", "2"], 30)
    assert model["image_size"] == [72, 72] and model["probabilities"]
    assert model["held_out_score"] == round(100 * hsm_rs.load(trained)[-1].held_out_.score, 2)
    index = facts(OLD / "v1-photos/index.hsm")
    assert (index["kind"], index["version"]) == ("index", "0.1.0")
    features = facts(OLD / "v1-photos/features.npz")
    assert features["classes"] == read_dataset(OLD / "photos", labels="folders").classes
    Path("rows.svm").write_text("1 1:0.5 7:2\n2 3:1\n")
    assert facts("rows.svm")["values_an_image"] == 7
    hsm_rs.save(hsm_rs.make_recipe(), "unfitted.hsm")
    assert facts("unfitted.hsm")["trained"] is False
    for path in [*OLD.glob("v?/*.hsm")]:
        assert facts(path)["bytes"] == path.stat().st_size
    assert "is not a model" in hsm("info", digits, status=1)[1]


def test_features_without_marks_cannot_flatter_a_model_of_images(trained, images, hsm, here):
    np.savez("bare.npz", X=hsm_rs.load(trained)[0].transform(images[0]).toarray(), y=images[1])
    _, err = hsm("evaluate", "bare.npz", "--model", trained, status=1)
    assert "does not say which of its images the model saw" in err and "--unseen" in err
    assert "48 images" in hsm("evaluate", "bare.npz", "--model", trained, "--unseen")[0]
