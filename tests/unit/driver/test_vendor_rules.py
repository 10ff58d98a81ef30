from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._driver import grace, package_rules, secure_boot
from ansible_collections.gpufleet.core.plugins.module_utils._system import machine_rules, platform_rules


def test_canonicals_libraries_are_no_driver_until_there_is_a_module():
    installed = dict.fromkeys(("nvidia-utils-580", "nvidia-kernel-common-580"), "580.126.20-0ubuntu0.24.04.1")
    assert package_rules.packaged_version(installed) is None
    installed["linux-modules-nvidia-580-open-6.8.0-90-generic"] = "6.8.0-90.91"
    assert package_rules.packaged_version(installed) == "580.126.20"


@pytest.mark.parametrize(
    ("model", "version", "onlining", "sites", "written", "pending"),
    [
        ("gb200", "580.1", "offline", "", "NVreg_CoherentGPUMemoryMode=driver NVreg_CreateImexChannel0=1", ""),
        ("gb200", "580.1", "online_movable", "", "NVreg_CreateImexChannel0=1", ""),
        ("gh200", "580.1", "offline", "options nvidia NVreg_CoherentGPUMemoryMode=numa", "", ""),
        ("gh200", "570.1", "offline", "", "", "memhp_default_state=online_movable"),
        ("h100", "580.1", "offline", "", "", ""),
    ],
)
def test_grace(tmp_path, monkeypatch, model, version, onlining, sites, written, pending):
    (tmp_path / "onlining").write_text(f"{onlining}\n")
    monkeypatch.setattr(grace, "_ONLINING", str(tmp_path / "onlining"))
    monkeypatch.setattr(grace, "PATH", str(path := tmp_path / "grace.conf"))
    monkeypatch.setattr(grace.hardware, "loaded_module", lambda: None)
    machine = machine_rules.declared(model, "6.8", secure_boot=False)
    needed = grace.needs(imex=machine.has_multi_node_nvlink, is_image=False) if machine.has_grace else []
    grace.ensure(run := Run(), needed, version, sites, is_own=True)
    assert (path.read_text().rpartition("options nvidia ")[2].strip() if path.exists() else "") == written
    assert [pending in line for line in run.pending] == [True] * bool(pending)
    grace.ensure(Run(), needed, version, "options nvidia NVreg_CoherentGPUMemoryMode=numa", is_own=True)
    assert not path.exists() or "Coherent" not in path.read_text()


def test_only_ubuntu_22_04s_own_dkms_ignores_a_sites_key(tmp_path):
    (key := tmp_path / "key").write_text("a")
    here = SimpleNamespace(system=platform_rules.DISTRIBUTIONS["ubuntu", "22.04"], is_image=True)
    secure_boot.check(here, "nvidia", str(key), str(key), enforced=True)
    with pytest.raises(GpufleetError, match="signs only with"):
        secure_boot.check(here, "distribution", str(key), str(key), enforced=True)
