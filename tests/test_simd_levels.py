"""The tests against the references again, at each lower level of SIMD."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from hsm_rs import _core

#: In groups, so that several processes can share them.
FAST_PATHS = {
    "kernels": ["kernel", "relationship", "feature_maps", "region_weights", "index"],
    "solvers": ["solvers", "primal", "stored"],
    "precision": ["precision"],
    "encoding": ["descriptors", "codebooks", "encoders", "symmetry", "windows"],
}
#: It takes a minute, and core.rs has the same long sums at every level.
LEFT_OUT = "not many_sorted_rows_of_few_columns"


def run(level, *arguments):
    environment = os.environ | {"HSM_RS_SIMD": level}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("level", _core.simd_levels()[1:])
@pytest.mark.parametrize("group", FAST_PATHS)
def test_lower_level(level, group):
    assert (
        run(level, "-c", "from hsm_rs import _core; print(_core.simd_level())").stdout.strip()
        == level
    )
    files = [str(Path(__file__).with_name(f"test_{name}.py")) for name in FAST_PATHS[group]]
    result = run(
        level, "-m", "pytest", "-q", "-x", "-k", LEFT_OUT, "-p", "no:cacheprovider", *files
    )
    assert result.returncode == 0, result.stdout[-3000:]


def test_an_unknown_level_is_refused():
    result = run("fast", "-c", "import hsm_rs; hsm_rs.hsm_kernel([[[1.0]]])")
    assert "ValueError: HSM_RS_SIMD must be" in result.stderr
