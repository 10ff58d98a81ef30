"""What a DGX node needs in a cluster, under each distribution's names."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from .._base.errors import GpufleetError
from .._system.platform_rules import Distribution

_APT = {
    "time_sync": "chrony",
    "nfs_server": "nfs-kernel-server",
    "network": "ifupdown",
    "slurm_client": "slurm-client",
    "munge": "munge",
    "libssh2": "libssh2-1t64",
    "build_tools": "build-essential",
    "pip": "python3-pip",
    "lvm": "lvm2 thin-provisioning-tools",
}
_DNF = {
    **_APT,
    "nfs_server": "nfs-utils",
    "network": "NetworkManager",
    "slurm_client": "slurm",
    "libssh2": "libssh2",
    "build_tools": "gcc gcc-c++ make",
    "lvm": "lvm2 device-mapper-persistent-data",
}
# An empty value means that the distribution has no package.
_DIFFERENCES = {
    "debian12": {"libssh2": "libssh2-1"},
    "ubuntu2204": {"libssh2": "libssh2-1", "network": "netplan.io"},
    "ubuntu2404": {"network": "netplan.io"},
    "ubuntu2604": {"network": "netplan.io"},
    "rhel10": {"slurm_client": ""},
    "amzn2023": {"slurm_client": "", "network": "systemd-networkd"},
}
# A second of these would fight the first.
_ALSO_MET_BY = {
    "time_sync": r"ntp|ntpsec|openntpd|systemd-timesyncd",
    "network": r"ifupdown(?:2|-ng)?|netplan\.io|network-manager|network-scripts",
    "slurm_client": r"slurm[\d.]*(?:-smd)?-client|slurm-ohpc",
}
# The newest CUDA that each branch runs in full, the newest first.
_CUDA = {
    620: "13.5",
    615: "13.4",
    610: "13.3",
    595: "13.2",
    590: "13.1",
    580: "13.0",
    575: "12.9",
    570: "12.8",
    560: "12.6",
    555: "12.5",
    550: "12.4",
    545: "12.3",
    535: "12.2",
    530: "12.1",
    525: "12.0",
    520: "11.8",
}


def unmet(system: Distribution, installed: Collection[str], skipped: Sequence[str]) -> dict[str, list[str]]:
    """List the packages that are lacking, by need."""
    lacking = {}
    usual = _APT if system.uses_apt else _DNF
    for need, names in (usual | _DIFFERENCES.get(system.repository, {})).items():
        by_other = need in _ALSO_MET_BY and any(re.fullmatch(_ALSO_MET_BY[need], name) for name in installed)
        missing = [name for name in names.split() if name not in installed]
        if need not in skipped and not by_other and (missing or not names):
            lacking[need] = missing
    return lacking


def cuda_candidates(part: str, asked: str, branch: int, *, before_turing: bool) -> list[str]:
    """List the packages of which any one will do, the best first. The distribution's own come last."""
    usable = [version for first_branch, version in _CUDA.items() if first_branch <= branch]
    if before_turing:
        usable = [version for version in usable if version.startswith(("11.", "12."))]
    if not usable or (asked and asked not in usable):
        raise GpufleetError(
            f"CUDA {asked or 'from 11.8 on'} does not run on driver branch {branch} with these GPUs. Set "
            f"dgx_image_cuda_version to one of: {', '.join(usable) or 'none. Use a newer driver branch'}."
        )
    stem = "libcublas" if part == "cublas" else "cuda-toolkit"
    nvidias = [f"{stem}-{version.replace('.', '-')}" for version in ([asked] if asked else usable)]
    own = dict.fromkeys(f"libcublas{one[:2]}" if part == "cublas" else "nvidia-cuda-toolkit" for one in usable)
    return nvidias if asked else [*nvidias, *own]
