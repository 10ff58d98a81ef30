"""What every edit of a tree of files must do, whichever editor makes it."""

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def snapshot(root):
    return {str(path): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def converged(root, edit):
    """The preview changes nothing and foretells the run, and a second run does nothing. Gives the first."""
    before, preview, real, again = snapshot(root), Run(check_mode=True), Run(), Run()
    edit(preview)
    assert snapshot(root) == before
    edit(real)
    edit(again)
    assert real.actions
    assert (preview.actions, preview.diffs) == (real.actions, real.diffs)
    assert not again.actions
    return real


def refusal(root, edit):
    before = snapshot(root)
    with pytest.raises(GpufleetError) as caught:
        edit(Run())
    assert snapshot(root) == before
    return str(caught.value)
