"""Runs with a record of their own, for the tests of pruning."""

from ansible_collections.gpufleet.core.plugins.module_utils._base import record
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run

from tests.editing import snapshot


class Runs:
    """`root` holds the files under test, and the record is beside it."""

    def __init__(self, folder, monkeypatch):
        self.root, self.record = folder / "root", folder / "state/record.json"
        self.root.mkdir()
        monkeypatch.setattr(record, "PATH", str(self.record))
        for function in (record.add, record.confirm, record.forget, record.load):
            monkeypatch.setattr(function, "__defaults__", (str(self.record),))

    @property
    def entries(self):
        return record.load()["entries"]

    def run(self, work, *, prunes=False, check_mode=False):
        run = Run(check_mode, keeps_record=True, prunes=prunes)
        work(run)
        run.confirm()
        return run

    def named(self, work):
        """Without a prune, and in its preview, nothing changes. Gives the leftovers."""
        self.run(work)
        before = snapshot(self.root), self.entries
        plain = self.run(work)
        self.run(work, prunes=True, check_mode=True)
        assert (plain.actions, plain.pending) == ([], [])
        assert (snapshot(self.root), self.entries) == before
        return plain.digest.leftovers

    def pruned(self, work):
        """The preview foretells the prune, and a second one changes nothing. Gives the first."""
        preview, real = self.run(work, prunes=True, check_mode=True), self.run(work, prunes=True)
        assert (preview.actions, preview.diffs, preview.pending) == (real.actions, real.diffs, real.pending)
        again, plain = self.run(work, prunes=True), self.run(work)
        assert (again.actions, again.pending) == ([], real.pending)
        assert (plain.actions, len(plain.digest.leftovers)) == ([], len(real.pending))
        return real
