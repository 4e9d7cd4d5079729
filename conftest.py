import numpy as np
import pytest


@pytest.fixture(autouse=True)
def _names_for_doctests(doctest_namespace):
    doctest_namespace["np"] = np


def pytest_collection_modifyitems(items):
    """The longest go first, so that no process is left with several at the end."""
    items.sort(key=lambda item: item.path.name != "test_simd_levels.py")
