"""Pods on the real containerd with no kubelet: a pause image, and the CRI calls in protobuf's wire format."""

import base64
import hashlib
import io
import json
import tarfile

from .cache import SOURCE

# The lab's cgroup tree has no controllers, and its nodes may not lower an OOM score.
CRI_SETTINGS = 'sandbox_image = "lab/pause:1"\ndisable_cgroup = true\nrestrict_oom_score_adj = true\n'
_CALL = """
import sys
sys.path.insert(0, "/root")
from module_utils._engines.cri import cri_client as cri
sys.stdout.write(cri.call("/run/containerd/containerd.sock", sys.argv[1], bytes.fromhex(sys.argv[2])).hex())
"""
_HOST_NETWORK = b"\x08\x02"


def _archive(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return base64.b64encode(buffer.getvalue()).decode()


def prepare(node):
    layer = base64.b64decode(node.sh("busybox wget -qO- http://mirror.lab/probe.tar | base64"))
    config = {
        "os": "linux",
        "architecture": node.sh("dpkg --print-architecture"),
        "config": {"Entrypoint": ["/bin/sleep", "9999"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": ["lab/pause:1"], "Layers": ["layer.tar"]}]
    image = {
        "layer.tar": layer,
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    node.sh("base64 -d | ctr -n k8s.io images import -", _archive(image))
    library = SOURCE.parents[1] / "plugins"
    client = {str(path.relative_to(library)): path.read_bytes() for path in library.glob("module_utils/**/*.py")}
    node.sh("base64 -d | tar -x -C /root", _archive(client))


def without_cpu_weight(node):
    """For containerd 2, which has no disable_cgroup."""
    drop = """sed -i -E 's/"cpu":\\{[^}]*\\}/"cpu":{}/' config.json"""
    script = f'#!/bin/sh\ncase "$*" in *" create "*) {drop};; esac\nexec {node.sh("command -v runc")} "$@"\n'
    node.write("/usr/local/sbin/runc", script)
    node.sh("chmod +x /usr/local/sbin/runc")


def _field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def start(node, name, handler=""):
    metadata = b"".join(_field(number, name.encode()) for number in (1, 2, 3))
    config = _field(1, metadata) + _field(8, _field(2, _field(1, _HOST_NETWORK)))
    request = _field(1, config) + _field(2, handler.encode())
    return node.sh(f"python3 - RunPodSandbox {request.hex()} || {{ journalctl -n1 -u containerd; false; }}", _CALL)


def stop(node, pod):
    node.sh(f"python3 - StopPodSandbox {pod}", _CALL)


def processes(node):
    return sorted(node.sh("ctr -n k8s.io tasks list | grep RUNNING").splitlines())
