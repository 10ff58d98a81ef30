import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._image import dgx_package_rules
from ansible_collections.gpufleet.core.plugins.module_utils._system import platform_rules

SYSTEMS = {system.repository: system for system in platform_rules.DISTRIBUTIONS.values()}
APT = "chrony nfs-kernel-server {} slurm-client munge {} build-essential python3-pip lvm2 thin-provisioning-tools"
DNF = "chrony nfs-utils {} munge libssh2 gcc gcc-c++ make python3-pip lvm2 device-mapper-persistent-data"
DGX = {
    "debian12": APT.format("ifupdown", "libssh2-1"),
    "debian13": APT.format("ifupdown", "libssh2-1t64"),
    "ubuntu2204": APT.format("netplan.io", "libssh2-1"),
    **dict.fromkeys(("ubuntu2404", "ubuntu2604"), APT.format("netplan.io", "libssh2-1t64")),
    **dict.fromkeys(("rhel8", "rhel9"), DNF.format("NetworkManager slurm")),
    "rhel10": DNF.format("NetworkManager"),
    "amzn2023": DNF.format("systemd-networkd"),
}


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_dgx_nodes_packages(system):
    unmet = dgx_package_rules.unmet(SYSTEMS[system], [], [])
    assert [name for names in unmet.values() for name in names] == DGX[system].split()


def test_a_need_that_the_image_meets_in_its_own_way_is_left():
    unmet = dgx_package_rules.unmet(SYSTEMS["ubuntu2404"], ["ntpsec", "ifupdown", "slurm23.11-client", "lvm2"], ["pip"])
    assert list(unmet) == ["nfs_server", "munge", "libssh2", "build_tools", "lvm"]
    assert unmet["lvm"] == ["thin-provisioning-tools"]


def test_cuda_suits_the_driver_and_the_gpus():
    assert dgx_package_rules.cuda_candidates("cublas", "", 580, before_turing=False)[0] == "libcublas-13-0"
    assert dgx_package_rules.cuda_candidates("toolkit", "", 580, before_turing=True)[0] == "cuda-toolkit-12-9"
    assert dgx_package_rules.cuda_candidates("cublas", "", 535, before_turing=False)[-2:] == [
        "libcublas12",
        "libcublas11",
    ]
    assert dgx_package_rules.cuda_candidates("toolkit", "12.8", 595, before_turing=False) == ["cuda-toolkit-12-8"]
    with pytest.raises(GpufleetError, match=r"13\.2 does not run on driver branch 580.* 13\.0, 12\.9"):
        dgx_package_rules.cuda_candidates("toolkit", "13.2", 580, before_turing=False)
