"""Which kernel boots, on a virtual machine with shim, GRUB and two of Debian's kernels. The tests go in order."""

import json

import pytest

from tests.lab import by_hand
from tests.lab.client import running
from tests.playing import module, play, tasks

BOOT = "cat /proc/sys/kernel/random/boot_id"
HOLD = "/boot/grub/custom.cfg"


def upgrade(node, **variables):
    asked = {"gpu_upgrade_driver": "keep", "gpu_upgrade_reboot": True, "gpu_upgrade_timeout": 1, **variables}
    return play(node.lab.inventory, "playbooks/upgrade.yml", variables=asked, timeout=3000)


def driver_role(node, **variables):
    role = {"import_role": {"name": "gpufleet.core.nvidia_driver"}}
    return tasks(node.lab.inventory, node.name, [role], variables=variables, timeout=3000)


@pytest.fixture(scope="class")
def node():
    with running("boot", gpu1="l4+vm+grub+with-driver") as lab:
        node = lab["gpu1"]
        node.generic, node.cloud = node.sh("ls /boot | sed -n s/^vmlinuz-//p").split()
        node.sh("dkms autoinstall")
        by_hand.driver(node)
        yield node


class TestGrub:
    def test_a_pinned_default_is_the_next_kernel(self, node):
        node.sh("echo \"GRUB_DEFAULT='1>2'\" >>/etc/default/grub; update-grub")
        before = node.sh(BOOT)
        assert not upgrade(node).ok().changed
        assert node.sh(BOOT) == before

    def test_the_driver_role_does_not_reboot_into_the_flavour_that_has_no_module(self, node):
        node.sh(f"sed -i /GRUB_DEFAULT/d /etc/default/grub; update-grub; mv /lib/modules/{node.cloud}/build /root")
        before, options = node.sh(BOOT), "options nvidia NVreg_X=1"
        played = driver_role(node, nvidia_driver_skip_reboot=False, nvidia_driver_module_params=options).ok()
        node.sh(f"mv /root/build /lib/modules/{node.cloud}")
        assert f"the next boot starts kernel {node.cloud}, which has no NVIDIA module" in played.listed("pending")[0]
        assert node.sh(BOOT) == before

    def test_a_kernel_on_which_the_driver_fails_is_rolled_back_with_the_packages(self, node):
        node.write("/etc/lab/broken-drivers", node.cloud)
        played = upgrade(node, gpu_upgrade_driver=610)
        node.sh("rm /etc/lab/broken-drivers")
        assert "The node has its earlier versions" in played.failure, played.failure
        assert node.sh("uname -r; grep -o 595.71.05 /proc/driver/nvidia/version").split() == [node.generic, "595.71.05"]
        assert f"Linux version {node.cloud}" in node.sh("journalctl -k -b -1")
        assert HOLD in driver_role(node, nvidia_driver_module_params="options nvidia NVreg_X=1").listed("pending")[0]

    def test_a_kernel_that_panics_gives_way_to_the_old_one(self, node):
        node.sh(f"mv /boot/initrd.img-{node.cloud} /root/initrd; cp /etc/hostname /boot/initrd.img-{node.cloud}")
        failure = upgrade(node, gpu_upgrade_clear_failure=True).failure
        node.sh(f"mv /root/initrd /boot/initrd.img-{node.cloud}")
        assert f"come up with kernel {node.generic}, and not {node.cloud}" in failure
        assert "The node has its earlier versions" in failure, failure

    def test_a_kernel_that_passes_the_doctor_becomes_the_default(self, node):
        upgrade(node, gpu_upgrade_clear_failure=True).ok()
        assert node.sh(f"test ! -e {HOLD}; uname -r") == node.cloud
        node.reboot()
        assert node.sh("uname -r") == node.cloud


@pytest.fixture(scope="class")
def secure():
    with running("boot", gpu1="l4+vm+secure-boot") as lab:
        yield lab["gpu1"]


class TestSecureBoot:
    def findings(self, secure):
        played = module(secure, "gpu_doctor", timeout=120)
        return [one["id"] for one in played.results[-1]["report"]["findings"] if one["check"] == "module"]

    def test_the_role_stops_for_want_of_an_enrolled_key(self, secure):
        assert "Secure Boot is on, and DKMS has no enrolled key" in driver_role(secure).failure
        secure.sh("test ! -e /var/lib/gpufleet/record.json")

    @pytest.mark.parametrize(
        ("signer", "finding"), [("Debian Secure Boot CA", "module.not_loaded"), ("a stranger", "module.rejected")]
    )
    def test_another_modules_rejection_is_not_blamed_on_the_driver(self, secure, signer, finding):
        unsigned = "import lzma, sys; sys.stdout.buffer.write(lzma.open(sys.argv[1]).read()[:-28])"
        secure.sh(f"python3 -c '{unsigned}' $(/usr/sbin/modinfo -n dummy) >/root/dummy.ko")
        assert "Key was rejected" in secure.attempt("insmod /root/dummy.ko").stderr
        secure.sh("dmesg | grep 'unsigned module'")
        built = json.dumps({"version": "595.71.05", "open": True, "signer": signer})
        secure.write(f"/lib/modules/{secure.sh('uname -r')}/updates/dkms/nvidia.ko", built)
        assert self.findings(secure) == [finding]
