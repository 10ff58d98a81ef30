"""A node that one run has locked refuses the others."""

import os

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import node_lock, state_file
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade import state

A, B = (node_lock.Owner(name, "c", 1, "me@c") for name in "ab")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(state_file, "DIRECTORY", str(tmp_path))
    for module, name in ((node_lock, "PATH"), (node_lock, "_TURNS"), (state, "PATH"), (state, "_CACHE")):
        monkeypatch.setattr(module, name, str(tmp_path / f"{module.__name__[-5:]}{name}"))
    return tmp_path


def enter(owner, displaced=None, is_preview=False):
    with node_lock.turn(owner, displaced, is_preview=is_preview):
        return True


@pytest.mark.parametrize("is_preview", [False, True])
def test_a_locked_node_is_its_owners(is_preview):
    assert enter(B, None, is_preview)
    assert os.path.exists(node_lock._TURNS) != is_preview
    node_lock.take(A, "upgrade.yml")
    assert enter(A, None, is_preview)
    assert enter(B, "a", is_preview)
    with pytest.raises(GpufleetError, match=r"locked by upgrade\.yml, run by me@c as process 1"):
        enter(B, "c", is_preview)
