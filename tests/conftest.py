import pytest
from hypothesis import HealthCheck, settings

from hsm_rs.cli import main
from hsm_rs.cli.demo import write_digits

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """A folder per class: 3 classes of 16 small images."""
    folder = tmp_path_factory.mktemp("data") / "digits"
    write_digits(folder, per_class=16, classes=3)
    return folder


@pytest.fixture(scope="session")
def images(digits):
    paths = sorted(digits.glob("*/*.png"))
    return paths, [path.parent.name for path in paths]


@pytest.fixture
def hsm(capsys):
    """Run a command, check its exit status, and return (stdout, stderr)."""

    def run(*arguments, status=0):
        actual = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert actual == status, err
        return out, err

    return run


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
