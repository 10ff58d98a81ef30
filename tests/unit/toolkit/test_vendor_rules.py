import http.server
import itertools
import shutil
import subprocess
import threading

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import download, versions
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import ContentError, GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit import cdi_text, mode_rules, toolkit_rules

from tests.version_samples import VERSIONS


@pytest.mark.skipif(not shutil.which("dpkg"), reason="needs dpkg")
def test_versions_are_ordered_as_dpkg_does():
    ordered = sorted((one for one in VERSIONS if not {"^", "_"} & {*one}), key=versions.dpkg_order)
    for older, newer in itertools.pairwise(ordered):
        relation = "eq" if versions.dpkg_order(older) == versions.dpkg_order(newer) else "lt"
        assert subprocess.run(["dpkg", "--compare-versions", older, relation, newer]).returncode == 0, (older, newer)


def test_an_upgrade_that_would_reject_the_sites_ldconfig_is_refused():
    config = {"nvidia-container-cli": {"ldconfig": "/sbin/ldconfig"}}
    toolkit_rules.check_upgrade(config, "1.16.2-1", "1.17.2-1")
    toolkit_rules.check_upgrade({**config, "features": {"allow-ldconfig-from-container": True}}, "1.17.2-1", "1.20.2-1")
    with pytest.raises(GpufleetError, match="Put an @"):
        toolkit_rules.check_upgrade(config, "1.17.2-1", "1.20.2-1")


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
    runtime_mode = mode_rules.of_runtime(version, "auto")
    assert mode_rules.of_docker(runtime_mode, nvidia_is_default=is_default, docker=docker, has_spec=True) == mode
