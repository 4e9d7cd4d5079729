"""A saved network needs nothing outside its file, and what is missing is said in one message.

To write the file of a new format, run this one.
"""

import http.server
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hsm_rs
from hsm_rs.io.model_file import FORMAT_VERSION
from reference import picture
from tiny_networks import write_network

MODELS = Path(__file__).parent / "models"
IMAGES = np.array([255 * picture(24, 28, seed) for seed in range(40)], np.uint8)


def trained(folder):
    write_network(folder, "transformer")
    options = {"max_size": 32, "layout": "1x1+2x2", "precision": "float32"}
    return hsm_rs.make_recipe("deep", network=folder, **options).fit(IMAGES, np.arange(40) % 3)


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_a_model_outlives_its_network_s_folder(tmp_path):
    model = trained(tmp_path / "network")
    hsm_rs.save(model, tmp_path / "model.hsm")
    shutil.rmtree(tmp_path / "network")
    twin = hsm_rs.load(tmp_path / "model.hsm")
    assert repr(twin) == repr(model)
    assert_array_equal(twin.decision_function(IMAGES), model.decision_function(IMAGES))
    assert hsm_rs.has_seen(twin, [IMAGES[0], IMAGES[0].T]).tolist() == [True, False]


@pytest.mark.parametrize("folder", sorted(MODELS.glob("v?-deep")), ids=lambda path: path.name)
def test_released_files_open_and_give_the_same_results(folder):
    with np.load(folder / "deep.npz") as recorded:
        scores = hsm_rs.load(folder / "deep.hsm").decision_function(recorded["X"])
        assert_allclose(scores, recorded["outputs"], atol=2e-3)


@pytest.mark.parametrize(
    ("architecture", "arguments", "message"),
    [
        (None, {"num_heads": 6}, "otherwise than"),  # the same weights fit, and compute otherwise
        (None, {"depth": 2}, "otherwise than"),
        (None, {"pretrained": True}, "otherwise than"),
        ("local-dir:elsewhere", {}, "no architecture"),
    ],
)
def test_a_network_that_is_not_the_saved_one_is_refused(architecture, arguments, message):
    model = hsm_rs.load(MODELS / f"v{FORMAT_VERSION}-deep" / "deep.hsm")
    network = model[0].network_
    model[0].network_ = replace(
        network,
        architecture=architecture or network.architecture,
        arguments=network.arguments | arguments,
    )
    with pytest.raises(ValueError, match=message):
        model.predict(IMAGES)


def test_pickled_weights_are_not_read(tmp_path):
    write_network(tmp_path / "network", "transformer")
    (tmp_path / "network/model.safetensors").rename(tmp_path / "network/pytorch_model.bin")
    with pytest.raises(ValueError, match=r"has no model\.safetensors"):
        hsm_rs.NetworkEncoder(tmp_path / "network").fit(IMAGES)


def test_loading_a_model_imports_nothing_slow():
    code = "import sys, hsm_rs; hsm_rs.make_recipe('deep'); hsm_rs.load(sys.argv[1]); "
    saved = MODELS / f"v{FORMAT_VERSION}-deep" / "deep.hsm"
    slow = "print({'torch', 'matplotlib', 'cvxpy'} & set(sys.modules))"
    assert python(code + slow, saved).stdout == "set()\n"


class Refusing(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_error(404)

    def log_message(self, *_):
        pass


@pytest.fixture
def empty_hub():
    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def deaf_hub():
    with socket.socket() as ours:  # bound, so no one else's, but not listening
        ours.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{ours.getsockname()[1]}"


@pytest.mark.parametrize(
    ("missing", "advice"),
    [("extra", "[deep]"), ("connection", "in a folder"), ("repository", "Check the name")],
)
def test_what_is_missing_is_said_once(missing, advice, empty_hub, deaf_hub, digits, tmp_path):
    hide = "sys.modules['timm'] = None; " * (missing == "extra")
    hurry = "time.sleep = lambda seconds: None; "  # between retries
    code = f"import sys, time; {hide}{hurry}from hsm_rs.cli import main; sys.exit(main())"
    result = python(
        code,
        *("train", digits, "-o", tmp_path / "model.hsm", "--recipe", "deep"),
        HF_HOME=str(tmp_path),
        HF_HUB_CACHE=str(tmp_path),
        HF_ENDPOINT=deaf_hub if missing == "connection" else empty_hub,
        NO_PROXY="127.0.0.1",
    )
    _, message = result.stderr.splitlines()  # after the line on what was read
    assert result.returncode == 1
    assert message.startswith("hsm: error:")
    assert advice in message


if __name__ == "__main__":
    (target := MODELS / f"v{FORMAT_VERSION}-deep").mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        hsm_rs.save(model := trained(Path("network")), target / "deep.hsm")
    np.savez(target / "deep.npz", X=IMAGES[:6], outputs=model.decision_function(IMAGES[:6]))
