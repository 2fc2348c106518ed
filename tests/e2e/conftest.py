"""Fixtures that many tests share. A file that needs another configuration has a `scene` of its own."""
import pytest

from support.scene import Scene


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)


@pytest.fixture
def data(tmp_path):
    """Where a collector's data folder goes."""
    return tmp_path / "data"
