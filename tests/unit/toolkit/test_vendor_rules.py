"""Rules that follow a vendor's own program or list."""

import hashlib
import http.server
import itertools
import shutil
import subprocess
import threading
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import download, versions
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import ContentError, GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._driver import grace, package_rules, secure_boot
from ansible_collections.gpufleet.core.plugins.module_utils._editors import yaml_text
from ansible_collections.gpufleet.core.plugins.module_utils._engines.cri import containerd_dump_rules
from ansible_collections.gpufleet.core.plugins.module_utils._kubernetes import kubernetes_rules
from ansible_collections.gpufleet.core.plugins.module_utils._kubernetes import node as kubernetes_node
from ansible_collections.gpufleet.core.plugins.module_utils._packages import kernel_package_rules, openpgp_text, packages, repository_rules
from ansible_collections.gpufleet.core.plugins.module_utils._system import machine_rules, platform_rules
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit import cdi_text, mode_rules, toolkit_rules
from ansible_collections.gpufleet.core.plugins.plugin_utils import _masking

from tests.version_samples import VERSIONS


@pytest.mark.skipif(not shutil.which("dpkg"), reason="needs dpkg")
def test_versions_are_ordered_as_dpkg_does():
    ordered = sorted((one for one in VERSIONS if not {"^", "_"} & {*one}), key=versions.dpkg_order)
    for older, newer in itertools.pairwise(ordered):
        relation = "eq" if versions.dpkg_order(older) == versions.dpkg_order(newer) else "lt"
        assert subprocess.run(["dpkg", "--compare-versions", older, relation, newer]).returncode == 0, (older, newer)


def test_the_first_kernel_of_a_rhel_release_is_older_than_its_updates():
    first, update = "4.18.0-553.el8_10.x86_64", "4.18.0-553.8.1.el8_10.x86_64"
    assert machine_rules.next_kernel(first, [first, update], None, uses_apt=False) == update


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("x86_64-linux-gnu-gcc-12 (Ubuntu 12.3.0-1ubuntu1~22.04) 12.3.0", ["gcc-12", "g++-12"]),
        ("gcc (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0", ["gcc-11", "g++-11"]),
        ("Ubuntu clang version 18.1.3 (1ubuntu1)", []),
    ],
)
def test_the_compiler_is_the_kernels(text, names):
    assert kernel_package_rules.compilers(f'# a\nCONFIG_CC_VERSION_TEXT="{text}"\nCONFIG_CC_IS_GCC=y\n') == names


def test_canonicals_libraries_are_no_driver_until_there_is_a_module():
    installed = dict.fromkeys(("nvidia-utils-580", "nvidia-kernel-common-580"), "580.126.20-0ubuntu0.24.04.1")
    assert package_rules.packaged_version(installed) is None
    installed["linux-modules-nvidia-580-open-6.8.0-90-generic"] = "6.8.0-90.91"
    assert package_rules.packaged_version(installed) == "580.126.20"


@pytest.mark.parametrize(
    ("device", "subsystem", "is_virtual"),
    [
        ("20b5", "1591", True),
        ("2330", "187a", True),
        ("27b8", "1733", True),
        ("2330", "16c1", False),
        ("20b5", "1533", False),
        ("2330", "", False),
    ],
)
def test_a_vgpu_is_told_by_its_subsystem(device, subsystem, is_virtual):
    assert bool(machine_rules.Machine([machine_rules.Gpu(device, "here", subsystem)], "6.8").virtual_gpus) is is_virtual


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
    machine = machine_rules.declared(model, "6.8", False)
    needed = grace.needs(machine.has_multi_node_nvlink, is_image=False) if machine.has_grace else []
    grace.ensure(run := Run(), needed, version, sites, is_own=True)
    assert (path.read_text().rpartition("options nvidia ")[2].strip() if path.exists() else "") == written
    assert [pending in line for line in run.pending] == [True] * bool(pending)
    grace.ensure(Run(), needed, version, "options nvidia NVreg_CoherentGPUMemoryMode=numa", is_own=True)
    assert not path.exists() or "Coherent" not in path.read_text()


def test_an_upgrade_that_would_reject_the_sites_ldconfig_is_refused():
    config = {"nvidia-container-cli": {"ldconfig": "/sbin/ldconfig"}}
    toolkit_rules.check_upgrade(config, "1.16.2-1", "1.17.2-1")
    toolkit_rules.check_upgrade({**config, "features": {"allow-ldconfig-from-container": True}}, "1.17.2-1", "1.20.2-1")
    with pytest.raises(GpufleetError, match="Put an @"):
        toolkit_rules.check_upgrade(config, "1.17.2-1", "1.20.2-1")


def test_only_ubuntu_22_04s_own_dkms_ignores_a_sites_key(tmp_path):
    (key := tmp_path / "key").write_text("a")
    here = SimpleNamespace(system=platform_rules.DISTRIBUTIONS["ubuntu", "22.04"], is_image=True)
    secure_boot.check(here, "nvidia", str(key), str(key), enforced=True)
    with pytest.raises(GpufleetError, match="signs only with"):
        secure_boot.check(here, "distribution", str(key), str(key), enforced=True)


def test_rhel_10s_key_is_known_by_its_checksum(tmp_path):
    stock = repository_rules.driver(platform_rules.DISTRIBUTIONS["el", "10"], "x86_64", repository_rules.Overrides())
    assert stock.key_checksum.startswith("afbea87d")
    text = openpgp_text.armoured(packet := b"\x99\x00\x02\x04a")
    (path := tmp_path / "key").write_text(text.replace("-----\n", "-----\nVersion: GnuPG v2\n", 1))
    repository = stock._replace(key_url=path.as_uri())
    with pytest.raises(GpufleetError, match="does not have the checksum"):
        packages.fetch_key(repository)
    assert packages.fetch_key(repository._replace(key_checksum=hashlib.sha256(text.encode()).hexdigest())) == packet


def test_a_download_that_breaks_off_or_goes_on_is_refused():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 20\r\n\r\n" + b"a" * int(self.path[1:]))

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        try:
            assert download.fetch(f"{address}/20") == b"a" * 20
            with pytest.raises(GpufleetError, match="broke off after 5 of 20 bytes"):
                download.fetch(f"{address}/5")
            with pytest.raises(GpufleetError, match="more than 10 bytes"):
                download.fetch(f"{address}/20", limit=10)
        finally:
            server.shutdown()


def test_passwords_are_masked_in_text_for_people_and_logins_nowhere():
    spec = {"logins": {"no_log": True}, "platform": {"options": {"proxy": {}}}}
    values = {
        "logins": {"registry.acme.lab": {"username": "acme", "password": "lab"}},
        "platform": {"proxy": "http://acme:p%40ss@a"},
    }
    secrets = set(_masking.passwords(spec, values))
    assert secrets == {"lab", "p%40ss", "p@ss"}
    result = _masking.masked({"address": "registry.acme.lab", "msg": "acme: p@ss is wrong"}, secrets)
    assert result == {"address": "registry.acme.lab", "msg": "acme: ******** is wrong"}


@pytest.mark.parametrize(
    "text",
    [
        "data-dir: /a b",
        "w: &d /c\nx: &d /a b\ndata-dir: *d",
        "data-dir: >-\n  /a\n  b",
        '{"data-dir":\t"/a b"}',
        "x:\n  data-dir: /c\ndata-dir: '/a b' # d\r\n",
    ],
)
def test_yaml_with_spaces_anchors_and_folded_text(text):
    assert yaml_text.scalar(text, "data-dir") == "/a b"


def test_a_spec_with_anchors_spaces_and_mig_names():
    text = "devices:\n- name: 6:0\n  containerEdits: &e\n    mounts:\n    - hostPath: /a b\n      containerPath: /c\n"
    spec = cdi_text.parse(f"{text}- {{name: all, containerEdits: *e}}\n")
    assert (spec.names, spec.host_paths) == ({"6:0", "all"}, {"/a b"})
    with pytest.raises(ContentError, match="not valid YAML"):
        cdi_text.parse(f"{text}  - [")


@pytest.mark.parametrize(
    ("version", "is_default", "docker", "mode"),
    [
        ((1, 17), True, (28,), "legacy"),
        ((1, 18), True, (28,), "jit-cdi"),
        ((1, 20), False, (28,), "legacy"),
        ((1, 20), False, (29, 2), "cdi"),
    ],
)
def test_the_mode_that_serves_docker_gpus(version, is_default, docker, mode):
    assert mode_rules.of_docker(mode_rules.of_runtime(version, "auto"), is_default, docker, has_spec=True) == mode


def test_a_dump_in_which_more_than_our_runtime_has_moved():
    def dump(**runtimes):
        return {"plugins": {"cri": {"containerd": {"runtimes": runtimes}}}}

    runc, nvidia = {"options": {"SystemdCgroup": True}}, {"runtime_type": "a"}
    assert containerd_dump_rules.moved(dump(runc=runc), dump(runc=runc, nvidia=nvidia)) == []
    assert [key[-1] for key in containerd_dump_rules.moved(dump(runc=runc), dump(nvidia=nvidia))] == ["SystemdCgroup"]


def test_the_device_plugin_is_privileged_only_for_mig():
    options = {"plugin_image": "a", "isolate": True, "mig_strategy": "mixed", "time_slices": 0}
    for has_mig in (False, True):
        members = [{"gpus": [{"mig": {"enabled": has_mig}}]}]
        *_, daemon_set = kubernetes_rules.plugin(options, True, kubernetes_rules.serves_mig(members, []))
        assert kubernetes_rules.serves_mig([], [daemon_set]) is has_mig


@pytest.mark.parametrize(("distributions", "edited"), [(["k3s"], []), ([], ["/etc/fstab"])])
def test_swap_stays_on_under_k3s(monkeypatch, distributions, edited):
    paths = []
    monkeypatch.setattr(kubernetes_node.rancher, "installed", lambda: distributions)
    monkeypatch.setattr(kubernetes_node.kubelet, "setting", lambda *_: None)
    monkeypatch.setattr(kubernetes_node, "edit_text", lambda _run, path, _edit: paths.append(path))
    kubernetes_node._turn_swap_off(Run(check_mode=True))
    assert paths == edited
