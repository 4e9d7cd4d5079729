"""What commands write, what they refuse to write over, and what they say about it."""

import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import hsm_rs
from hsm_rs._files.feature_folder import FeatureFolder
from hsm_rs._recipes import resumable
from hsm_rs.io.datasets import read_dataset
from hsm_rs.io.feature_files import read_features
from reference import histograms, picture
from running import table

SMALL = ["--words", 16]


@pytest.fixture(autouse=True)
def beside_the_digits(digits, tmp_path, monkeypatch):
    shutil.copytree(digits, tmp_path / "d")
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "train d -o d/labels.csv",
        "train d -o d/1/002.png",
        "train d -o link.csv",
        "train d --test t -o t/0/000.png",
        "encode d -o d/labels.csv",
        "encode d --model m.hsm -o m.hsm",
        "evaluate d --report d/labels.csv",
        "search d -o d/0/000.png",
        "search d t --explain t/0/000.png",
        "search d t/0/000.png -o same --explain same",
        "search i.hsm t/0/000.png --explain d/2/001.png",
        "search i.hsm t/0/000.png -o i.hsm",
    ],
)
def test_no_input_is_written_over(command, hsm, tmp_path):
    shutil.copytree("d", "t")
    rows = [
        f"{path.relative_to(tmp_path / 'd')},{path.parent.name}\n"
        for path in tmp_path.glob("d/*/*")
    ]
    (tmp_path / "d/labels.csv").write_text("file,label\n" + "".join(rows))
    os.link("d/labels.csv", "link.csv")
    hsm("train", "d", "-o", "m.hsm", *SMALL)
    hsm("search", "d", "-o", "i.hsm", *SMALL)
    before = contents(tmp_path)
    assert "Choose another name" in hsm(*command.split(), status=1)[1]
    assert contents(tmp_path) == before


def test_an_unfinished_run_is_kept_for_its_own_images(hsm, tmp_path, monkeypatch):
    monkeypatch.setattr(resumable, "SHARD", 10)
    shutil.copytree("d/0", "other")
    (tmp_path / "d/2/zz.png").write_text("damaged")
    assert "zz.png" in hsm("encode", "d", "-o", "X.npz", "--seed", 1, *SMALL, status=1)[1]
    before = contents(tmp_path / "X.npz.partial")
    assert len(FeatureFolder(tmp_path / "X.npz.partial").records()) == 40
    assert (
        "on other images" in hsm("encode", "other", "-o", "X.npz", "--seed", 1, *SMALL, status=1)[1]
    )
    assert contents(tmp_path / "X.npz.partial") == before
    os.remove("d/2/zz.png")
    assert "resuming" in hsm("encode", "d", "-o", "X.npz", "--seed", 1, *SMALL)[1]


def test_a_full_disk_is_known_after_the_first_shard(hsm, tmp_path, monkeypatch):
    monkeypatch.setattr(resumable, "SHARD", 10)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1_500_000))
    flags = ["--recipe", "vlad", *SMALL]  # 1.6 MB of features
    assert "X.npz: No space for" in hsm("encode", "d", "-o", "X.npz", *flags, status=1)[1]
    assert len(FeatureFolder(tmp_path / "X.npz.partial").records()) == 10


def test_what_a_killed_writer_left_is_gone_after_the_next_run(hsm, tmp_path):
    code = "import os, hsm_rs._files.archives as a\nwith a.atomic_write('a'): os._exit(0)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert len(list(tmp_path.glob(".hsm-*"))) == 1
    hsm("train", "d", "-o", "m.hsm", *SMALL)
    assert sorted(os.listdir()) == ["d", "m.hsm"]


@pytest.mark.parametrize("absolute", [False, True])
def test_saved_files_find_their_images(absolute, hsm, tmp_path, monkeypatch):
    os.renames("d", "home/d")
    monkeypatch.chdir("home")
    folder = tmp_path / "home/d" if absolute else "d"
    hsm("search", folder, "-o", "i.hsm", *SMALL)
    hsm("encode", folder, "-o", "X.npz", *SMALL)
    assert (
        absolute or str(tmp_path).encode("utf-32-le") not in (tmp_path / "home/X.npz").read_bytes()
    )
    monkeypatch.chdir(tmp_path)
    for place in ("home", "moved"):
        os.rename("home", place)
        query = f"{place}/d/1/003.png"
        for saved in ("i.hsm", "X.npz"):
            match = table(hsm("search", f"{place}/{saved}", query, "-k", 1)[0])[0]["match"]
            assert os.path.samefile(match, query)


def test_encoding_with_a_model_from_python_marks_what_it_saw(hsm):
    data = read_dataset("d").take(np.arange(48) % 4 == 0)
    pictures = [Image.open(path) for path in data.paths]
    hsm_rs.save(hsm_rs.make_recipe(n_words=16).fit(pictures, data.labels), "m.hsm")
    hsm("encode", "d", "-o", "X.npz", "--model", "m.hsm")
    assert read_features("X.npz").seen.tolist() == [True, False, False, False] * 12
    assert "12 images that the codebook saw" in hsm("evaluate", "X.npz")[1]


def test_a_model_without_a_record_may_have_seen_everything(hsm, pytestconfig):
    model = pytestconfig.rootpath / "tests/models/v1/bow.hsm"
    hsm("encode", "d", "-o", "X.npz", "--model", model)
    assert "--unseen" in hsm("evaluate", "X.npz", status=1)[1]
    hsm("encode", "d", "-o", "X.npz", "--model", model, "--unseen")
    assert json.loads(hsm("evaluate", "X.npz", "--json")[0])["n_test"] == 24


def write_noise(folder, seeds, suffixes):
    for seed in seeds:
        (folder / "ab"[seed % 2]).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray((255 * picture(32, 32, seed)).astype(np.uint8))
        for number, suffix in enumerate(suffixes):
            image.save(folder / "ab"[seed % 2] / f"{seed}-{number}{suffix}")


@pytest.mark.parametrize("encoded", [False, True])
def test_random_splits_keep_copies_on_one_side(encoded, hsm, tmp_path):
    write_noise(tmp_path / "noise", range(60), [".png", ".png", ".bmp", ".tif"])
    if encoded:
        hsm("encode", "noise", "-o", "X.npz", *SMALL)
    source = ["X.npz"] if encoded else ["noise", *SMALL]
    summary = json.loads(hsm("evaluate", *source, "--json", "--rounds", 3)[0])
    assert summary["methods"]["HSM"]["mean"] < 65  # the labels mean nothing
    assert summary["n_test"] > 40
    assert not any(summary["copies"])


def test_the_copies_of_a_fixed_split_are_left_out_and_counted(hsm, tmp_path):
    write_noise(tmp_path / "noise/train", range(20), [".png"])
    write_noise(tmp_path / "noise/test", range(6), [".bmp"])
    assert "All 6 test images are copies" in hsm("evaluate", "noise", *SMALL, status=1)[1]
    write_noise(tmp_path / "noise/test", range(20, 24), [".png"])
    out, err = hsm("evaluate", "noise", "--json", *SMALL)
    assert (json.loads(out)["n_test"], json.loads(out)["copies"]) == (4, [6])
    assert "copies of training images: 6" in err


@pytest.mark.parametrize(
    ("size", "told"), [((1, 1), "1 x 1 pixels"), ((3000, 20), "3000 x 20 pixels (2217 x 15")]
)
def test_an_image_that_is_too_small_is_named_or_skipped(size, told, hsm):
    Image.new("L", size).save("d/1/tiny.png")
    assert f"tiny.png: The image is {told}" in hsm("train", "d", "-o", "m", *SMALL, status=1)[1]
    err = hsm("train", "d", "-o", "m", "--skip-unreadable", *SMALL)[1]
    assert "skipped: d/1/tiny.png" in err.replace(os.sep, "/")
    assert "48 images, 3 classes (0, 1, 2), no fixed split; left out: 1 unreadable image" in err
    assert len(table(hsm("predict", "m", "d", "--skip-unreadable")[0])) == 48


@pytest.mark.parametrize(
    "flags",
    [
        "--rounds 3",
        "--degree 3",
        "-p -2",
        "--gamma 1 --relationship identity",
        "--solver ga --kernel linear",
        "--eleven-point",
        "--skip-unreadable",
    ],
)
def test_an_option_that_cannot_apply_is_pointed_out(flags, hsm):
    X, y = histograms(30)
    np.savez("X.npz", X=X, y=y, is_train=np.arange(30) < 21)
    assert "ignoring" not in hsm("evaluate", "X.npz")[1]
    assert f"ignoring {flags.split()[0]}:" in hsm("evaluate", "X.npz", *flags.split())[1]


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names.")
def test_every_name_is_written_on_any_console(hsm):
    os.rename("d/0", "d/猫")
    os.rename(b"d/1/000.png", b"d/1/caf\xe9.png")
    hsm("train", "d", "-o", "m.hsm", *SMALL)
    hsm("search", "d", "-o", "i.hsm", *SMALL)
    for arguments in (["predict", "m.hsm", "d"], ["search", "i.hsm", "d", "-k", "1"]):
        out = subprocess.run(
            [sys.executable, "-m", "hsm_rs", *arguments],
            env=os.environ | {"PYTHONIOENCODING": "ascii"},
            capture_output=True,
            check=True,
        ).stdout
        assert out.count(b"\n") == 49
        assert b"d/1/caf\xe9.png," in out
        assert "d/猫/000.png,".encode() in out


def test_predictions_are_scored_a_batch_at_a_time(hsm, monkeypatch):
    X, y = histograms(100)
    np.save("X.npy", X)
    hsm_rs.save(model := hsm_rs.HSMClassifier().fit(X, y), "m.hsm")
    expected, sizes, score = model.predict(X).tolist(), [], hsm_rs.HSMClassifier.decision_function
    monkeypatch.setattr("hsm_rs.cli.predict._SCORES", 117)
    monkeypatch.setattr(
        hsm_rs.HSMClassifier, "decision_function", lambda m, X: sizes.append(len(X)) or score(m, X)
    )
    records = json.loads(hsm("predict", "m.hsm", "X.npy", "--json")[0])
    assert records == [{"row": row, "label": label} for row, label in enumerate(expected)]
    assert sizes == [40, 40, 20]
