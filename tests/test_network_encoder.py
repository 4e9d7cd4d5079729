"""NetworkEncoder gives timm's features, wherever it runs, and serves the commands."""

import json
import threading

import numpy as np
import pytest
import timm
import torch
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone

import hsm_rs
from hsm_rs import NetworkEncoder
from hsm_rs._encoding import backbone, image_encoder, network_encoder
from hsm_rs._encoding.pictures import Picture
from hsm_rs.io.images import ImageError
from reference import normalised, picture
from tiny_networks import DEVIATION, MEAN, TINY, write_network


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("networks")
    return {kind: (root / kind, write_network(root / kind, kind)) for kind in TINY}


@pytest.fixture
def tiny(folders):
    return NetworkEncoder(folders["transformer"][0], size=32, device="cpu")


def photos(count, side=32):
    planes = np.array([picture(side, side, seed) for seed in range(3 * count)], np.float32)
    return planes.reshape(count, 3, side, side).transpose(0, 2, 3, 1)


def as_input(images, mean=MEAN, deviation=DEVIATION):
    return torch.tensor((images - mean) / deviation, dtype=torch.float32).permute(0, 3, 1, 2)


def quarters(maps):
    """The naive pools of "1x1+2x2", from (n, C, H, W) maps of even sides."""
    halves = [np.split(half, 2, axis=3) for half in np.split(maps.astype(float), 2, axis=2)]
    return np.stack([part.mean(axis=(2, 3)) for part in [maps, *halves[0], *halves[1]]], axis=1)


def assert_parts(encoder, images, whole, maps, atol=1e-5):
    X = encoder.fit_transform(images)
    whole = whole[:, None] * np.eye(5)[0, :, None]
    parts = [normalised(part, 1) for part in (whole, *map(quarters, maps))]
    scaled = [mixing[0, 0] * part for mixing, part in zip(encoder.mixing_, parts, strict=True)]
    assert_allclose(X, np.concatenate(scaled, axis=2), atol=atol * np.abs(X).max())


@torch.no_grad()
def test_a_transformer_gives_its_token_and_its_blocks(folders):
    folder, network = folders["transformer"]
    images = photos(5)
    x, tokens = network._pos_embed(network.patch_embed(as_input(images))), []
    for block in network.blocks:
        tokens.append(network.norm(x := block(x)).numpy())
    maps = [layer[:, 1:].reshape(5, 4, 4, 12).transpose(0, 3, 1, 2) for layer in tokens]
    encoder = NetworkEncoder(folder, size=32, layout="1x1+2x2", device="cpu")
    assert_parts(encoder, images, network(as_input(images)).numpy(), maps[1:])

    assert_parts(encoder.set_params(layers=[0, -3]), images, tokens[1][:, 0], maps[:2])
    assert not any(name.startswith("blocks.2") for name in encoder.network_.weights)


@torch.no_grad()
def test_a_convolutional_network_gives_its_last_stages(folders):
    folder, network = folders["convolutional"]
    images = photos(5, 64)
    x, maps = network.stem(as_input(images)), []
    for stage in network.stages:
        maps.append((x := stage(x)).numpy())
    encoder = NetworkEncoder(str(folder), size=64, layout="1x1+2x2", device="cpu")
    assert_parts(encoder, images, maps[-1].mean(axis=(2, 3)), maps[1:])


@torch.no_grad()
def test_a_downloaded_network_gives_what_timm_does():
    images = photos(3, 192)
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True).eval()
    config = network.pretrained_cfg
    maps = [layer.numpy() for layer in network(as_input(images, config["mean"], config["std"]))]
    encoder = NetworkEncoder("resnet18.a1_in1k", size=192, layout="1x1+2x2", device="cpu")
    assert_parts(encoder, images, maps[-1].mean(axis=(2, 3)), maps[2:], atol=1e-4)


def test_an_image_of_any_shape_and_kind_is_stretched_whole(tiny, tmp_path):
    image = Image.fromarray(np.uint8(255 * picture(50, 200)))
    image.save(tmp_path / "wide.png")
    square = image.resize((32, 32), Image.Resampling.BICUBIC).convert("RGB")
    X = tiny.fit(photos(5)).transform([square, tmp_path / "wide.png", np.asarray(image)])
    assert_allclose(X, X[[0, 0, 0]], atol=0.02 * X.max())
    with pytest.raises(ImageError, match="1 x 1 pixels"):
        tiny.check_image(np.ones((1, 1)))


@pytest.mark.parametrize(("symmetry", "alike"), [("none", 1), ("mirror", 2), ("any", 4)])
def test_symmetry(symmetry, alike, tiny):
    image = photos(1)[0]
    turned = [image, image[:, ::-1], image[::-1], np.rot90(image)]
    X = tiny.set_params(symmetry=symmetry).fit(photos(5)).transform(turned)
    same = [np.allclose(features, X[0], atol=1e-4) for features in X]
    assert same == [True] * alike + [False] * (4 - alike)


@pytest.mark.parametrize("kind", TINY)
def test_bfloat16_only_rounds(kind, folders):
    images = photos(6, 64)
    encoder = NetworkEncoder(folders[kind][0], size=64, device="cpu")
    exact = encoder.fit_transform(images)
    rounded = encoder.set_params(precision="bfloat16").transform(images)
    assert 0 < np.linalg.norm(rounded - exact) < 0.03 * np.linalg.norm(exact)


def test_threads_clusters_and_unions_change_nothing(tiny, monkeypatch):
    images, labels = photos(48), np.arange(48) % 2
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    X = tiny.set_params(relate=True, n_jobs=3).fit_transform(images, labels)
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)
    alone = clone(tiny).set_params(n_jobs=1).fit(images, labels)
    assert_allclose(alone.transform(images), X, atol=1e-4)
    assert_allclose(tiny.transform(images[7:8]), X[7:8], atol=1e-4)
    monkeypatch.setattr(image_encoder, "_SHARD", 16)
    with parallel_config("loky", n_jobs=2):
        assert_allclose(tiny.transform(images), X, atol=1e-4)

    union = hsm_rs.EncoderUnion([("network", tiny), ("words", hsm_rs.VLAD(2, layout="hsm31"))])
    joined = union.fit_transform(images)[:, :, : X.shape[2]] / union.scales_[0]
    assert_allclose(joined, clone(tiny).fit_transform(images), atol=1e-4)


def test_each_thread_runs_on_one_core_and_a_lone_image_on_all(tiny, monkeypatch):
    tiny.set_params(n_jobs=3).fit(photos(2))
    seen, run = set(), backbone._activations

    def spy(*arguments):
        is_caller = threading.current_thread() is threading.main_thread()
        seen.add((is_caller, torch.get_num_threads()))
        return run(*arguments)

    monkeypatch.setattr(backbone, "_activations", spy)
    tiny.transform(photos(6))
    tiny.transform(photos(1))
    assert seen == {(False, 1), (True, 3)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": [4]}, "layers are 0 to 3"),
        ({"layers": [3, 1]}, "early to late"),
        ({"layers": "last"}, "list of integers"),
        ({"layers": []}, "list of integers"),
        ({"size": 4}, "takes images of 4 pixels"),
        ({"weights": [1, 1]}, "4 numbers"),
        ({"device": "cuda:99"}, 'Try "auto"'),
        ({"precision": "int8"}, "precision"),
        ({"model": "resnet_18"}, "no network 'resnet_18'.* resnet18"),
        ({"model": "no/such/folder"}, "has no config.json"),
        ({"model": 7}, "a name or a folder"),
    ],
)
def test_bad_arguments_are_named_and_lose_nothing(options, message, tiny):
    X = tiny.fit_transform(photos(3))
    good = tiny.get_params()
    with pytest.raises(ValueError, match=message):
        tiny.set_params(**options).fit(photos(3))
    assert_array_equal(tiny.set_params(**good).transform(photos(3)), X)


def test_the_commands(folders, digits, hsm, tmp_path):
    deep = ["--recipe", "deep", "--network", folders["transformer"][0], "--max-size", 32]
    hsm("train", digits, "-o", tmp_path / "model.hsm", *deep)
    direct = hsm("predict", tmp_path / "model.hsm", digits, "--scores")[0]
    hsm("encode", digits, "--model", tmp_path / "model.hsm", "-o", tmp_path / "X.npz")
    assert hsm("predict", tmp_path / "model.hsm", tmp_path / "X.npz", "--scores")[0] == direct

    query = next(digits.glob("1/*.png"))
    assert json.loads(hsm("search", digits, query, "--json", *deep)[0])[0]["match"] == str(query)

    def methods(*flags):
        text = hsm("evaluate", digits, "--rounds", 1, "--json", *deep, *flags)[0]
        return list(json.loads(text)["methods"])

    assert methods() == ["HSM"]
    assert methods("--relationship", "weighted") == ["SPM", "HSM"]
    assert methods("--hsf") == ["SPM", "SPM+HSF"]
    assert methods("--recipe", "vlad") == ["deep", "vlad"]
    refusal = hsm("train", digits, "-o", tmp_path / "other.hsm", *deep[2:], status=1)[1]
    assert "no option --network" in refusal


def test_an_evaluation_runs_the_network_once_for_each_image(folders, digits, hsm, monkeypatch):
    def run():
        passes.clear()
        deep = ["--recipe", "deep", "--network", folders["transformer"][0], "--max-size", 32]
        result = json.loads(hsm("evaluate", digits, "--rounds", 3, "--json", *deep)[0])
        del result["methods"]["HSM"]["seconds"]
        return result["methods"], len(passes)

    passes, turns = [], network_encoder.turns
    monkeypatch.setattr(network_encoder, "turns", lambda *both: passes.append(1) or turns(*both))
    kept, count = run()
    assert count == len(list(digits.glob("*/*.png")))
    monkeypatch.setattr(network_encoder, "fits_in_memory", lambda size: False)
    assert run() == (kept, 3 * count)


@pytest.mark.parametrize("kind", TINY)
@pytest.mark.parametrize("symmetry", ["none", "any"])
def test_evidence_and_windows(folders, kind, symmetry):
    images = photos(44, 64)
    images[::2, ..., 0] *= 0.3
    options = {"network": folders[kind][0], "max_size": 64, "precision": "float32"}
    if kind == "transformer":  # only training brings its class token and its places into one space
        options["weights"] = [0.01, 1, 1, 1]
    model = hsm_rs.make_recipe("deep", symmetry=symmetry, **options).fit(images, np.arange(44) % 2)
    mosaic = np.rint(255 * np.vstack([np.hstack(images[[0, 1]]), np.hstack(images[[2, 4]])]))
    mosaic = mosaic.astype(np.uint8)
    heat = hsm_rs.evidence(model, mosaic, 1)
    assert heat.sum() == pytest.approx(model.decision_function([mosaic])[0], abs=1e-4)
    assert symmetry == "any" or heat.reshape(2, 64, 2, 64).sum(axis=(1, 3)).argmax() == 1

    terms = model[0].transform([mosaic])[0] * np.random.default_rng(0).normal(
        size=model[0].region_shape_
    )
    terms[:, :12] *= kind != "transformer"  # places only approximate a class token
    maps = model[0]._spread(Picture(mosaic), terms)
    assert sum(one.sum() for one in maps) == pytest.approx(terms.sum(), abs=1e-3)

    boxes, scores = hsm_rs.locate(model, mosaic, stride=32)
    crops = [mosaic[top:bottom, left:right] for left, top, right, bottom in boxes]
    assert_allclose(scores[:, 1], model.decision_function(crops), atol=1e-4)
