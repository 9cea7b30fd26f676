import pytest
from program import SANITIZED


def pytest_runtest_setup(item):
    if SANITIZED and item.get_closest_marker("torch"):
        pytest.skip("starts PyTorch, which the run without sanitizers covers")
