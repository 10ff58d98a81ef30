"""What a variable that is taken away leaves in whole files, and in the GPUs."""

import subprocess
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import leftovers
from ansible_collections.gpufleet.core.plugins.module_utils._base.config_file import edit_text
from ansible_collections.gpufleet.core.plugins.module_utils._driver import leftovers as driver
from ansible_collections.gpufleet.core.plugins.module_utils._driver.settings import DriverSettings
from ansible_collections.gpufleet.core.plugins.module_utils._gpu_config import devices, role
from ansible_collections.gpufleet.core.plugins.module_utils._gpu_config.settings import GpuConfigSettings
from ansible_collections.gpufleet.core.plugins.module_utils._health import leftovers as health
from ansible_collections.gpufleet.core.plugins.module_utils._registry import leftovers as registry
from ansible_collections.gpufleet.core.plugins.module_utils._registry import registry_rules
from ansible_collections.gpufleet.core.plugins.module_utils._system import nvml_control

from tests.editing import write


def writing(path, text):
    return lambda run: edit_text(run, str(path), lambda _: text)


def not_asking(path):
    return lambda run: leftovers.of_file(run, leftovers.file_entry(run, str(path)))


def test_a_file_gets_the_sites_text_back_with_its_later_edits(runs):
    file = write(runs.root / "fstab", "a\nb\nswap\n")
    runs.run(writing(file, "a\nb\n# swap\n"))
    file.write_text("new\na\nb\n# swap\n")
    assert runs.named(not_asking(file)) == [str(file)]
    runs.pruned(not_asking(file))
    assert (file.read_text(), runs.entries) == ("new\na\nb\nswap\n", [])


@pytest.mark.parametrize("fate", ["edited", "linked", "deleted"])
def test_a_file_that_the_site_has_made_its_own_is_no_leftover(runs, fate):
    runs.run(writing(file := runs.root / "a.conf", "ours\n"))
    file.unlink()
    if fate == "edited":
        file.write_text("ours\ntheirs\n")
    elif fate == "linked":
        file.symlink_to(write(runs.root / "shared", "ours\n"))
    assert runs.named(not_asking(file)) == runs.pruned(not_asking(file)).actions == []


@pytest.mark.parametrize(
    ("params", "is_current", "is_left"), [("", False, True), ("a", False, False), ("a", True, True)]
)
def test_the_modules_options_in_a_file_that_is_no_longer_named(runs, monkeypatch, params, is_current, is_left):
    marks = []
    monkeypatch.setattr(driver, "_MODPROBE_FOLDERS", (str(runs.root),))
    monkeypatch.setattr(driver.boot, "mark_options_changed", marks.append)
    runs.run(writing(file := runs.root / "nvidia.conf", "a\n"))
    runs.run(writing(other := runs.root / "other.conf", "a\n") if is_current else lambda run: None)

    def work(run):
        host = SimpleNamespace(run=run, settings=DriverSettings(module_params=params))
        driver.of_module_options(host, [str(other)] if is_current else [])

    assert len(runs.named(work)) == is_left
    runs.pruned(work)
    assert (file.exists(), bool(marks)) == (not is_left, is_left)


def test_a_metrics_file_that_no_check_writes_any_more(runs):
    old, new = (str(write(runs.root / f"{name}.prom", "gpufleet_usable 1\n")) for name in ("old", "new"))
    runs.run(lambda run: health.note_metrics(run, old))
    assert runs.named(lambda run: health.of_metrics(run, old, old)) == []
    assert runs.named(work := lambda run: health.of_metrics(run, new, new)) == [old]
    assert (runs.pruned(work).actions, runs.entries) == ([f"remove {old}"], [])


@pytest.mark.parametrize(
    ("entry", "state", "is_left"),
    [
        ({"kind": "unit", "name": "nvidia-dcgm.service", "earlier": "disabled", "written": "enabled"}, "enabled", True),
        ({"kind": "unit", "name": "nvidia-dcgm.service", "earlier": "disabled", "written": "enabled"}, "masked", False),
        ({"kind": "package", "name": "datacenter-gpu-manager-4-cuda13", "written": "4.1"}, "enabled", True),
        ({"kind": "package", "name": "datacenter-gpu-manager-4-cuda13", "earlier": "4.0"}, "enabled", False),
    ],
)
def test_dcgm_is_stopped_if_it_is_ours_and_only_once(runs, node, entry, state, is_left):
    node.unit("nvidia-dcgm.service", LoadState="loaded", ActiveState="active", UnitFileState=state)
    runs.run(lambda run: run.remember(entry))
    assert len(runs.named(health.of_dcgm)) == is_left
    actions = runs.run(health.of_dcgm, prunes=True).actions
    assert actions == ["stop nvidia-dcgm.service", "disable nvidia-dcgm.service"] * is_left
    assert runs.named(health.of_dcgm) == []  # it is enabled again, and so by the site


def certificate(key, *names):
    if not key.exists():
        subprocess.run(["openssl", "ecparam", "-genkey", "-noout", "-name", "prime256v1", "-out", key], check=True)
    uses = f"subjectAltName={','.join(registry_rules.alternative_names(names))}"
    argv = ["openssl", "req", "-new", "-x509", "-key", key, "-subj", "/O=a", "-addext", uses]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("earlier", ["old", "10.0.0.1"])
@pytest.mark.parametrize(
    ("address", "keeps_name", "key", "is_left"),
    [
        ("new:5000", False, "a", True),
        ("new:5000", True, "a", False),
        ("new:5002", True, "a", True),
        ("new:5000", False, "another", False),
    ],
)
def test_the_trust_in_an_earlier_address(runs, tmp_path, earlier, address, keeps_name, key, is_left):
    file = runs.root / f"certs.d/{earlier}:5000/gpufleet.crt"
    runs.run(writing(file, first := certificate(tmp_path / "a", earlier)))
    names = ["new", "older", *[earlier] * keeps_name]
    now = certificate(tmp_path / key, *names)
    previewed = f"a new certificate for {' '.join(names)}\nwith the key of\n{first if key == 'a' else now}"
    assert len(runs.named(lambda run: registry.of_trust(run, address, previewed))) == is_left
    runs.pruned(lambda run: registry.of_trust(run, address, now))
    assert file.parent.exists() is not is_left


@pytest.fixture
def gpu(monkeypatch):
    gpu = {"index": 0, "uuid": "GPU-a", "model": "H100", "minor": 0, "is_busy": False, "ecc_awaits_boot": False}
    gpu |= {"power_limit": 700, "power_range": [200, 700], "compute_mode": "default", "mig": {"enabled": False}}
    gpu |= {"memory_clock": 9, "graphics_clock": 2, "clocks": {"9": [1, 2], "8": [1]}}
    modes = {0: "default", 3: "exclusive_process"}

    def call(function, index, values):
        assert function is nvml_control.set_values
        gpu.update({name: modes[value] if name == "compute_mode" else value for name, value in values.items()})

    def partition(run, layout, platform, record):
        if gpu["is_busy"]:
            run.pending.append("the MIG layout")
            return False
        record()
        if run.act("partition"):
            wanted = layout[-1].layout
            gpu["mig"] = {"enabled": wanted is not None, "instances": [{"profile": name} for name in wanted or ()]}
        return True

    monkeypatch.setattr(devices, "read", lambda: [dict(gpu)])
    monkeypatch.setattr(devices, "call", call)
    monkeypatch.setattr(devices, "is_busy", lambda one: one["is_busy"])
    monkeypatch.setattr(role, "_partition", partition)
    return gpu


def setting(*entries, mig=()):
    return lambda run: role._set_gpus(run, None, GpuConfigSettings(list(entries), list(mig)))


def test_a_gpu_gets_its_earlier_values_back(runs, gpu):
    before = dict(gpu)
    runs.run(setting({"power_limit": 300, "memory_clock": 8, "graphics_clock": 1}))
    runs.run(setting({"power_limit": 400, "compute_mode": "exclusive_process"}))
    assert runs.named(setting({"power_limit": 400})) == [
        "compute_mode of GPU 0",
        "memory_clock and graphics_clock of GPU 0",
    ]
    gpu["is_busy"] = True
    assert runs.pruned(setting()).pending == [
        "setting compute_mode default on GPU 0, which is in use. Run again once that GPU is idle."
    ]
    gpu["is_busy"] = False
    runs.pruned(setting())
    assert (gpu, runs.entries) == (before, [])


def test_a_value_that_a_boot_or_the_site_has_changed_is_forgotten(runs, gpu):
    runs.run(setting({"power_limit": 300}))
    gpu["power_limit"] = 500
    assert (runs.named(setting()), runs.entries) == ([], [])


def test_clocks_that_do_not_go_together_stay(runs, gpu):
    runs.run(setting({"memory_clock": 8, "graphics_clock": 1}))
    assert "no graphics_clock of 2" in runs.pruned(setting({"memory_clock": 8})).pending[0]


def test_a_mig_layout_goes_once_the_node_is_idle(runs, gpu):
    runs.run(asking := setting(mig=[{"devices": "all", "mig-enabled": True, "mig-devices": {"3g.40gb": 2}}]))
    assert (runs.named(asking), runs.named(setting())) == ([], ["the MIG layout of GPU 0"])
    gpu["is_busy"] = True
    assert (runs.pruned(setting()).pending, gpu["mig"]["enabled"]) == (["the MIG layout"], True)
    gpu["is_busy"] = False
    runs.pruned(setting())
    assert (gpu["mig"]["enabled"], runs.entries) == (False, [])
