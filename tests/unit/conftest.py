import pytest

from tests.simulated import Node


@pytest.fixture
def node(tmp_path, monkeypatch):
    return Node(tmp_path / "node", monkeypatch)
