import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file

import hsm_rs
from hsm_rs import ImageEncoder
from hsm_rs._evaluation.splits import Protocol
from hsm_rs._recipes import resumable
from hsm_rs.io.datasets import Dataset
from hsm_rs.io.feature_files import read_features
from reference import histograms
from running import table

SMALL = ["--words", 16]
RECIPES = ["fast", "bow", "sparse-ssh", "fisher", "vlad", "best"]


@pytest.fixture
def own(digits, tmp_path):
    """A copy of the data set that a test may change."""
    return shutil.copytree(digits, tmp_path / "digits")


def test_demo():
    command = [sys.executable, "-m", "hsm_rs", "demo", "--json"]
    methods = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["methods"]
    assert 50 < methods["SPM"]["mean"] < methods["HSM"]["mean"]


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_recipe_through_each_command(recipe, digits, images, hsm, tmp_path):
    model, features = tmp_path / "m.hsm", tmp_path / "X.npz"
    flags = ["--recipe", recipe, "--words", 8]
    hsm("train", digits, "-o", model, *flags)
    text = hsm("predict", model, digits)[0]
    expected = hsm_rs.make_recipe(recipe, n_words=8, random_state=0).fit(*images).predict(images[0])
    assert [(row["path"], row["label"]) for row in table(text)] == list(
        zip(map(str, images[0]), expected, strict=True)
    )

    hsm("encode", digits, "-o", features, "--model", model)
    assert hsm("predict", model, features)[0] == text
    hsm("train", features, "-o", model)
    assert hsm("predict", model, digits)[0] == text
    assert "saw every test image" in hsm("evaluate", features, status=1)[1]  # all were seen

    query = images[0][5]
    assert table(hsm("search", features, query, "-k", 2)[0])[0]["match"] == str(query)
    summary = json.loads(hsm("evaluate", digits, "--rounds", 1, "--json", *flags)[0])
    assert list(summary["methods"]) == ["SPM", "SPM+SSH" if recipe == "sparse-ssh" else "HSM"]


def test_evaluate_learns_from_training_images_only(digits, images, hsm, monkeypatch):
    learned, fit = [], ImageEncoder.fit
    monkeypatch.setattr(
        ImageEncoder,
        "fit",
        lambda self, paths, y=None: learned.append(list(paths)) or fit(self, paths, y),
    )
    summary = json.loads(
        hsm("evaluate", digits, "--train-per-class", 5, "--rounds", 2, "--json", *SMALL)[0]
    )
    paths, labels = map(np.array, images)
    splits = [Protocol(train_per_class=5).split(Dataset(labels=labels), n) for n in range(2)]
    # The union and each of its four parts.
    assert learned == [paths[train].tolist() for train, _ in splits for _ in range(5)]
    for (train, test), score in zip(splits, summary["methods"]["HSM"]["scores"], strict=True):
        assert sorted([*train, *test]) == list(range(48))
        model = hsm_rs.make_recipe(n_words=16, random_state=0).fit(paths[train], labels[train])
        assert score == pytest.approx(100 * model.score(paths[test], labels[test]))


def test_a_fixed_split_and_several_labels_from_a_csv(own, hsm, tmp_path):
    rows = [
        f"{c}\\{i:03}.png;{int(c == 0)};{int(c < 2)};{'train' if i < 10 else 'test'}"
        for c in range(3)
        for i in range(16)
    ]
    (own / "labels.csv").write_text(
        "\r\n".join(["file;zero;=small;split", *rows]), encoding="utf-8-sig"
    )
    summary = json.loads(
        hsm(
            "evaluate",
            own,
            "--json",
            "--eleven-point",
            "--cv",
            2,
            "--report",
            tmp_path / "r.html",
            *SMALL,
        )[0]
    )
    assert [summary[key] for key in ("metric", "rounds", "n_train", "classes")] == [
        "11-point mAP",
        1,
        30,
        ["zero", "=small"],
    ]
    assert "leaving out 18" in hsm("train", own / "labels.csv", "-o", tmp_path / "m.hsm", *SMALL)[1]
    assert hsm("predict", tmp_path / "m.hsm", own / "0/000.png")[0].splitlines() == [
        "path,zero,'=small",
        f"{own / '0/000.png'},1,1",
    ]
    assert json.loads(hsm("predict", tmp_path / "m.hsm", own / "1/000.png", "--json")[0])[0][
        "labels"
    ] == ["=small"]


@pytest.mark.parametrize("name", ["X.npy", "X.npz", "X.txt"])
def test_the_users_own_features(name, hsm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = histograms(60)
    np.save("X.npy", X)
    np.save("y.npy", y - 1)
    np.savez("X.npz", X=X.reshape(60, -1), y=y - 1)
    dump_svmlight_file(X.reshape(60, -1), y - 1, "X.txt", zero_based=False)
    flags = ["--labels", "y.npy"] if name == "X.npy" else ["--regions", 5]
    assert "--" in hsm("train", name, "-o", "m.hsm", status=1)[1]
    hsm("train", name, "-o", "m.hsm", "--kernel", "hi", "-C", 0.5, *flags)
    rows = table(hsm("predict", "m.hsm", name, "--scores")[0])
    model = hsm_rs.HSMClassifier("hi", C=0.5, random_state=0).fit(X, y - 1)
    assert [int(row["label"]) for row in rows] == model.predict(X).tolist()
    assert_allclose(
        [float(row["score -1"]) for row in rows], model.decision_function(X)[:, 0], atol=1e-5
    )
    assert "HSM - SPM" in hsm("evaluate", name, "--report", "r.html", *flags)[0]
    assert (
        table(hsm("search", name, name, "-k", 1, *flags[: 2 * (name != "X.npy")])[0])[7]["match"]
        == "7"
    )


def test_an_interrupted_encode_resumes(digits, hsm, tmp_path, monkeypatch):
    monkeypatch.setattr(resumable, "SHARD", 10)
    hsm("encode", digits, "-o", tmp_path / "whole.npz", *SMALL)
    counts, transform = [], ImageEncoder.encode

    def interrupted(self, paths):
        counts.append(len(paths))
        if len(counts) == 4:
            raise KeyboardInterrupt
        return transform(self, paths)

    monkeypatch.setattr(ImageEncoder, "encode", interrupted)
    hsm("encode", digits, "-o", tmp_path / "X.npz", *SMALL, status=130)
    assert (
        "other settings"
        in hsm("encode", digits, "-o", tmp_path / "X.npz", "--words", 9, status=1)[1]
    )
    assert "resuming" in hsm("encode", digits, "-o", tmp_path / "X.npz", *SMALL)[1]
    assert counts == [12, 10, 10, 10, 10, 10, 8]  # the first twelve balance the union
    whole, resumed = (read_features(tmp_path / name) for name in ("whole.npz", "X.npz"))
    assert_array_equal(resumed.X.toarray(), whole.X.toarray())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["X.npz", "whole.npz"]

    assert resumed.seen.sum() == 12
    hsm("train", digits, "-o", tmp_path / "other.hsm", *SMALL)
    assert (
        "another codebook"
        in hsm("predict", tmp_path / "other.hsm", tmp_path / "X.npz", status=1)[1]
    )


def test_a_damaged_image_is_named_or_skipped(own, hsm, tmp_path):
    broken = own / "1" / "007.png"
    broken.write_bytes(broken.read_bytes()[:150])
    assert str(broken) in hsm("train", own, "-o", tmp_path / "m.hsm", *SMALL, status=1)[1]
    assert (
        str(broken) in hsm("train", own, "-o", tmp_path / "m.hsm", "--skip-unreadable", *SMALL)[1]
    )
    rows = table(hsm("predict", tmp_path / "m.hsm", own, "--skip-unreadable")[0])
    assert [row["label"] for row in rows] == ["0"] * 16 + ["1"] * 15 + ["2"] * 16


def test_a_saved_index_and_an_explanation(digits, images, hsm, tmp_path):
    hsm("search", digits / "0", "-o", tmp_path / "i.hsm", *SMALL)
    direct = hsm("search", digits / "0", *images[0][:2], "--json", *SMALL)[0]
    assert (
        hsm(
            "search",
            tmp_path / "i.hsm",
            *images[0][:2],
            "--json",
            "--explain",
            tmp_path / "why.png",
        )[0]
        == direct
    )
    assert [row["rank"] for row in json.loads(direct)] == [1, 2, 3, 4, 5] * 2
    assert hsm_rs.read_image(tmp_path / "why.png").std() > 0.1
    assert "no trained classifier" in hsm("predict", tmp_path / "i.hsm", digits, status=1)[1]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids these names.")
def test_names_stay_text(own, hsm, tmp_path):
    (own / "0").rename(own / "<b onload=x>")
    (own / "1").rename(own / "=1+1")
    hsm(
        "evaluate",
        own,
        "--train-per-class",
        1,
        "--rounds",
        2,
        "--words",
        2,
        "--report",
        tmp_path / "r.html",
    )
    page = (tmp_path / "r.html").read_text()
    assert "&lt;b onload=x&gt;" in page
    assert "<b onload" not in page
    assert page.count("src=") == page.count('src="data:image/') > 2
    hsm("train", own, "-o", tmp_path / "m.hsm", *SMALL)
    assert table(hsm("predict", tmp_path / "m.hsm", own / "=1+1")[0])[0]["label"] == "'=1+1"
    assert (
        json.loads(hsm("predict", tmp_path / "m.hsm", own / "=1+1", "--json")[0])[0]["label"]
        == "=1+1"
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate nowhere", "nowhere does not exist"),
        ("evaluate DIGITS --train-per-class 16", "leaves none to test"),
        ("train DIGITS/0 -o m", "no class folders"),
        ("train DIGITS -o nowhere/m", "folder does not exist"),
        ("train DIGITS -o m --layout 2y2", "layout must be"),
        ("train DIGITS -o m --hsf --recipe sparse-ssh", "does not apply"),
        ("train DIGITS -o m --words 999999", "Lower --words"),
        ("train DIGITS -o m --recipe vlad --assignment hard", "no option --assignment"),
        ("train DIGITS -o m --cv 3 -C 1", "Drop -C"),
        ("train nan.npz -o m", "NaN"),
        ("train negative.npz -o m", "--kernel linear"),
        ("train good.npz -o good.npz", "also an input"),
        ("train good.npz -o m --recipe vlad", "encoded already"),
        ("predict good.npz DIGITS", "not an hsm_rs model"),
        ("predict nowhere DIGITS", "nowhere"),
        ("predict good.hsm narrow.npz", "(12, 5, 3)"),
        ("predict good.hsm DIGITS", "trained on features"),
        ("search DIGITS", "Give images"),
        ("reproduce scene15 DIGITS --tables X", "tables are II"),
    ],
)
def test_a_mistake_gives_one_line(command, message, digits, hsm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = histograms(12)
    for name, values in {
        "good": X,
        "nan": X * np.nan,
        "negative": -X,
        "narrow": X[..., :3],
    }.items():
        np.savez(name, X=values, y=y)
    hsm("train", "good.npz", "-o", "good.hsm")
    out, err = hsm(*(word.replace("DIGITS", str(digits)) for word in command.split()), status=1)
    *before, last = err.splitlines()
    assert out == ""
    assert all(line.startswith("hsm: read ") for line in before)
    assert last.startswith("hsm: error: ")
    assert message in last
