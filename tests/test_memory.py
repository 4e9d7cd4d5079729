"""How much room there is, and staying within it. A process's own limit sees Rust's memory too."""

import numpy as np
import pytest

from hsm_rs._runtime import available_memory, memory
from running import posix, script

MB = 10**6
V2 = {"memory.max": 900 * MB, "memory.current": 800 * MB}
V1 = {"memory.limit_in_bytes": 900 * MB, "memory.usage_in_bytes": 800 * MB}
STAT = "anon 1\n{0}active_file 200000000\n{0}inactive_file 300000000\n"


@pytest.mark.parametrize(
    ("own", "groups"),
    [
        ("0::/", {".": V2}),
        ("0::/job/step", {"job": V2, "job/step": V2 | {"memory.max": "max"}}),
        ("0::/job/step", {"job": V2 | {"memory.max": 2000 * MB}, "job/step": V2}),
        ("5:cpu:/\n4:memory:/job/step\n0::/", {"memory/job": V1}),
        ("4:memory:/docker/abc", {"memory": V1}),  # a container sees its own group as the root
    ],
)
def test_the_room_in_a_control_group(own, groups, tmp_path, monkeypatch):
    (tmp_path / "cgroup").write_text(own + "\n")
    for folder, files in groups.items():
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        stat = STAT.format("total_" if files is V1 else "")
        for name, content in (files | {"memory.stat": stat}).items():
            (tmp_path / folder / name).write_text(f"{content}")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_limiting_cgroups", memory._limiting_cgroups.__wrapped__)
    assert available_memory() == 600 * MB  # 100 free, and 500 of files' pages


def capped(setup, megabytes, work):
    """Run `work` with only so much more writable memory than `setup` left. Files' maps are free."""
    return script(f"""
        import resource, psutil
        {setup}
        cap = psutil.Process().memory_info().data + {megabytes} * 10**6
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        {work}
    """)


@posix
@pytest.mark.parametrize(
    "form",
    [
        "X",
        "X + np.float32(1000)",
        "mapped(X.astype(float) + 1e6)",
        "mapped(X.astype(np.uint8))",
        "RegionFeatures(X.reshape(len(X), -1), 8)",
    ],
)
def test_large_input_is_neither_copied_nor_made_dense(form, tmp_path):
    setup = f"""
        mapped = lambda X: np.save(p := "{tmp_path}/X.npy", X) or np.load(p, mmap_mode="r")
        X, y = (random((4000, 8, 1000), np.float32) < 0.3).astype(np.float32), np.arange(4000) % 3
        X = {form}
        model = HSMClassifier("linear", store="stream", tol=0.5)
        model.fit(X[:99], y[:99])"""
    assert capped(setup, 70, "print(len(model.fit(X, y).predict(X)))") == ["4000"]  # X is 128 MB


@posix
def test_commands_on_features_larger_than_their_memory(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (25_000, 2, 2000))
    y = np.arange(len(X)) % 3
    for rows in np.split(np.arange(len(X)), 25):
        X[rows] = np.random.default_rng(rows[0]).random((1000, 2, 2000), np.float32)
        X[rows, 0, y[rows]] += 9
    np.save(tmp_path / "y.npy", y)
    for name, rows in {"few": slice(300), "query": [7]}.items():
        np.save(tmp_path / f"{name}.npy", X[rows])
    np.save(tmp_path / "few-y.npy", y[:300])
    setup = f"""
        from hsm_rs.cli import main
        import contextlib, io
        os.chdir("{tmp_path}")
        def run(X, y):
            learn = [X, "--labels", y, "--kernel", "linear"]
            commands = [
                ["train", *learn, "-o", "m.hsm"],
                ["evaluate", *learn, "--rounds", "1"],
                ["predict", "m.hsm", X],
                ["search", X, "query.npy", "--kernel", "linear", "--components", "8"],
            ]
            with contextlib.redirect_stdout(io.StringIO()):
                return [main(command) for command in commands]
        run("few.npy", "few-y.npy")"""
    assert capped(setup, 130, 'print(*run("X.npy", "y.npy"))') == ["0"] * 4  # X is 400 MB


@posix
def test_encoding_does_not_hold_more_for_more_images():
    setup = """
        images = [random((300, 300), np.float32)] * 400  # 12 MB of descriptors each
        encoder = BagOfWords(16, layout="1x1", max_samples=2000, random_state=0)
        encoder.fit_transform(images[:40])"""
    assert capped(setup, 100, "print(len(encoder.fit_transform(images)))") == ["400"]


@posix
def test_sparse_output_that_outgrows_the_room_is_an_error():
    assert script("""
        import resource, psutil
        images = list(random((20, 64, 64), np.float32))
        encoder = BagOfWords(50, layout="8x8+16x16", sparse_output=True, random_state=0)
        encoder.fit_transform(images)
        cap = psutil.Process().memory_info().vms + 40_000_000
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        try:
            encoder.transform(images * 1000)
        except MemoryError as error:
            print("is available" in str(error))
    """) == ["True"]


@posix
def test_limits_under_a_memory_cap(tmp_path):
    assert script(f"""
        import resource, psutil
        from PIL import Image
        Image.new("L", (6000, 4000), 90).save(photo := "{tmp_path}/photo.jpg")
        X, y = random((20_000, 2, 3), np.float32), np.arange(20_000) % 2
        hsm_rs.HSMClassifier().fit(X[:99], y[:99])
        cap = psutil.Process().memory_info().vms + 600_000_000
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for call in [
            lambda: hsm_rs.hsm_kernel(X),
            lambda: hsm_rs.HSMClassifier(solver="exact").fit(X, y),
            lambda: VLAD(codebook=np.ones((4000, 128)), layout="30x30").fit([]),
            lambda: hsm_rs.Layout("9999x9999"),
        ]:
            try:
                call()
            except (MemoryError, ValueError) as error:
                print(type(error).__name__)
        store = hsm_rs.HSMClassifier(tol=0.1).fit(X, y).store_
        print(store == "gram", *hsm_rs.read_image(photo).shape)
    """) == ["MemoryError"] * 3 + ["ValueError", "False", "427", "640"]
