"""What a request, a pin and an earlier run's plan make of a node's preview and downloads."""

from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import state_file
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._packages import package_files, repack
from ansible_collections.gpufleet.core.plugins.module_utils._packages.package_tool import Change, Offer
from ansible_collections.gpufleet.core.plugins.module_utils._system import hardware, kernel
from ansible_collections.gpufleet.core.plugins.module_utils._system.machine_rules import Machine
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit.toolkit_rules import PACKAGES
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade import plan, state
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade.settings import UpgradeSettings

from tests.editing import write

MODULE = "nvidia-kernel-open-dkms"
OLDER, OLD, NEW, NEWEST, NEXT_BRANCH = "595.9.01", "595.45.04", "595.71.05", "595.112.07", "610.43.02"


class Host:
    """A node's packages, where each request changes only the package that it names."""

    def __init__(self):
        self.installed = {MODULE: f"{OLD}-1", **dict.fromkeys(PACKAGES, "1.19.0-1")}
        self.drivers, self.downloads, self.is_distributions_driver = [NEXT_BRANCH, NEWEST, NEW, OLD, OLDER], [], False
        self.tool = self.platform = self.system = self
        self.settings, self.situation = SharedSettings(), None
        self.uses_apt = True
        self.steer_to = self.look_past_hold = lambda *_: None

    def machine(self):
        return Machine([], "6.1", "")

    def offered_versions(self, name):
        return [f"{version}-1" for version in (self.drivers if name == MODULE else ["1.20.2", "1.19.1", "1.17.8"])]

    def offers(self, name):
        return [Offer(version, "") for version in self.offered_versions(name)]

    def is_distributions(self, _):
        return self.is_distributions_driver

    came_from_distribution = is_distributions

    def simulate_exchange(self, requests, _):
        return [Change(*request.split("=")) for request in requests]

    def download(self, requests, folder, **_):
        for request in requests:
            name, version = request.split("=")
            if version not in self.offered_versions(name):
                raise GpufleetError(f"{request} is not on offer")
            self.downloads.append(request)
            write(Path(folder, f"{name}.deb"), f"{name} {version}")

    def preview(self, origin=None, replans=False, **asked):
        return plan.preview(self, UpgradeSettings(**asked), origin, replans=replans)

    def fetch(self, run_id="a", check_mode=False, replans=False, **asked):
        run, self.downloads = Run(check_mode), []
        plan.fetch(run, self, SimpleNamespace(run=run_id), UpgradeSettings(**asked), replans=replans)
        return len(run.actions), self.downloads


@pytest.fixture
def host(tmp_path, monkeypatch):
    host = Host()
    monkeypatch.setattr(state_file, "DIRECTORY", str(tmp_path))
    monkeypatch.setattr(state, "PATH", str(tmp_path / "upgrade.json"))
    monkeypatch.setattr(state, "_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(plan, "session", lambda *_: nullcontext(host))
    monkeypatch.setattr(plan.drain, "in_the_way", lambda *_, **__: ["job 7"])
    monkeypatch.setattr(plan.diagnosis, "diagnose", lambda _: {"findings": []})
    monkeypatch.setattr(plan.toml_config, "load", lambda _: {})
    monkeypatch.setattr(package_files, "_identity", lambda path: Path(path).read_text())
    monkeypatch.setattr(kernel, "nvidia_module", lambda _: kernel.Module(OLD, "open"))
    monkeypatch.setattr(hardware, "loaded_version", lambda: OLD)
    return host


@pytest.mark.parametrize(
    ("asked", "move", "on_offer"),
    [
        ({}, f"upgrade driver {OLD} to {NEWEST}", [OLD, NEW, NEWEST]),
        ({"driver": "610"}, f"upgrade driver {OLD} to {NEXT_BRANCH}", [NEXT_BRANCH]),
        (
            {"driver": f"3:{NEW}-1", "toolkit": "latest"},
            f"upgrade driver {OLD} to {NEW}, toolkit 1.19.0-1 to 1.20.2-1",
            [],
        ),
        (
            {"driver": OLDER, "toolkit": "1.19.1"},
            f"downgrade driver {OLD} to {OLDER}, upgrade toolkit 1.19.0-1 to 1.19.1-1",
            [],
        ),
        ({"driver": "keep", "toolkit": "1.17.8"}, "downgrade toolkit 1.19.0-1 to 1.17.8-1", []),
        ({"driver": OLD, "toolkit": "1.19.0"}, "", []),
    ],
)
def test_the_move_and_what_else_the_node_could_have(host, asked, move, on_offer):
    found = host.preview(**asked)
    assert (found.move, found.is_due, list(found.work)) == (move, bool(move), ["job 7"] * bool(move))
    assert (found.branch, found.on_offer, found.old["driver"]) == ("".join(on_offer)[:3], on_offer, OLD)


def test_latest_does_not_lead_down_and_the_nodes_own_version_counts(host):
    host.drivers, host.installed = [OLDER], host.installed | dict.fromkeys(PACKAGES, "1.21.0-1")
    found = host.preview(toolkit="latest")
    assert (found.line, found.on_offer, found.new) == ("Nothing to do.", [OLD], found.old)


@pytest.mark.parametrize(
    ("asked", "complaint"),
    [
        (
            {"driver": "595.1.01"},
            rf"^lock.yml asks for driver 595.1.01. No repository offers {MODULE} .* {NEXT_BRANCH}",
        ),
        ({"toolkit": "1.18.0"}, r"^the pin asks for toolkit 1.18.0. No repository offers"),
        ({"driver": "new"}, r"^lock.yml is 'new'"),
    ],
)
def test_a_pin_is_refused_by_its_name(host, asked, complaint):
    with pytest.raises(GpufleetError, match=complaint):
        host.preview({"driver": "lock.yml", "toolkit": "the pin"}, **asked)


@pytest.mark.parametrize(("asked", "is_pin", "has_it"), [(OLD, 0, 1), ("595", 1, 1), ("595", 0, 0), (NEW, 1, 0)])
def test_a_runfiles_driver_is_refused_unless_it_is_the_pinned_one(host, asked, is_pin, has_it):
    del host.installed[MODULE]
    with nullcontext() if has_it else pytest.raises(GpufleetError, match="not installed from packages"):
        assert not host.preview({"driver": "lock.yml"} if is_pin else {}, driver=asked).is_due


def test_a_later_run_downloads_only_what_has_changed_or_is_damaged(host):
    new, newest, old = (f"{MODULE}={version}-1" for version in (NEW, NEWEST, OLD))
    assert (host.fetch(check_mode=True), state.load()) == ((1, []), None)
    assert host.fetch(driver=NEW) == (1, [new, old])
    assert (host.fetch("b", check_mode=True, driver=NEW), state.require().prepared_by) == ((0, []), "a")
    assert (host.fetch("b", driver=NEW), state.require().prepared_by) == ((0, []), "b")
    assert (host.fetch(check_mode=True), host.fetch()) == ((1, []), (1, [newest]))
    write(Path(state.folder("old"), f"{MODULE}.deb"), "")
    assert host.fetch() == (1, [old])


def test_a_node_that_only_waits_follows_a_changed_pin(host):
    host.fetch(driver=NEW)
    begun = state.require()
    begun.has_begun = begun.ran_slurmd = True
    state.save(begun)
    assert host.preview(driver=NEWEST).new["driver"] == NEW
    assert host.preview(replans=True, driver=NEWEST).new["driver"] == NEWEST
    assert host.preview(replans=True, driver=OLD).calls_off
    assert host.fetch(replans=True, driver=NEWEST) == (1, [f"{MODULE}={NEWEST}-1"])
    begun = state.require()
    assert (begun.new.driver, begun.has_begun, begun.ran_slurmd) == (NEWEST, True, True)
    begun.found = {"settings": [], "mig": [], "units": []}
    state.save(begun)
    found = host.preview(replans=True, driver=OLD)
    assert (found.new["driver"], found.has_moved, found.calls_off) == (NEWEST, True, False)


@pytest.mark.parametrize(
    ("is_distributions", "copy", "complaint"),
    [(True, f"{MODULE} {OLD}-1", None), (True, "", "cannot read the copy"), (False, "", "is not on offer")],
)
def test_there_is_a_way_back_before_any_drain(host, monkeypatch, is_distributions, copy, complaint):
    monkeypatch.setattr(repack, "make", lambda name, folder: write(Path(folder, f"{name}.deb"), copy))
    host.drivers, host.is_distributions_driver = [NEW], is_distributions
    with (
        pytest.raises(GpufleetError, match=f"old packages cannot be downloaded.* {complaint}")
        if complaint
        else nullcontext()
    ):
        host.fetch()
    assert bool(state.load()) == (not complaint)
