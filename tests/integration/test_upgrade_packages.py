"""upgrade.yml with Canonical's signed modules, and with a toolkit that is held. Each class's tests go in order."""

import pytest

from tests.lab import by_hand, canonical
from tests.lab.client import running
from tests.lab.packages import KERNEL, NEW_KERNEL
from tests.playing import play, tasks

OLD, NEW, NEXT_BRANCH = "580.95.05", "580.126.20", "595.71.05"
BY_HAND = ("linux-generic", "linux-modules-nvidia-580-server-open-generic", "nvidia-driver-580-server-open")
BOOT = "cat /proc/sys/kernel/random/boot_id"
BROKEN = "/etc/lab/broken-drivers"


def upgrade(lab, hosts, *arguments, **variables):
    asked = {"gpu_upgrade_timeout": 1, "gpu_upgrade_clear_failure": True, **variables}
    return play(lab.inventory, "playbooks/upgrade.yml", "-l", hosts, *arguments, variables=asked, timeout=3000)


def roles(lab, hosts, *names, **variables):
    steps = [{"import_role": {"name": f"gpufleet.core.{name}"}} for name in names]
    return tasks(lab.inventory, hosts, steps, variables=variables, timeout=3000).ok()


def debs(node):
    listing = node.sh("dpkg-query -W -f '${db:Status-Status} ${Package} ${Version}\\n'")
    rows = (line.split() for line in listing.splitlines())
    return {
        name: (version, status) for status, name, version in rows if status not in ("config-files", "not-installed")
    }


def set_up(node, offered):
    canonical.publish(node, offered)
    node.install(*BY_HAND, "nvidia-headless-no-dkms-580-server-open")
    node.sh("modprobe nvidia; modprobe nvidia_uvm")
    roles(node.lab, node.name, "nvidia_driver")


def would_move(node):
    """What an upgrade of the whole system would do."""
    said = node.sh("apt-get update -qq; apt-get check -qq; apt-get dist-upgrade --simulate")
    return [line for line in said.splitlines() if line.startswith(("Inst ", "Remv "))]


@pytest.fixture(scope="class")
def lab():
    with running("moves", signed="l4+ubuntu2404+secure-boot", deb="l4+with-driver", rpm="l4+rocky9") as lab:
        yield lab


class TestContainers:
    RELEASE = KERNEL.lower()
    OWN_KERNEL = canonical.kernel(RELEASE, "1", files={f"boot/vmlinuz-{KERNEL}": ""})

    def test_a_driver_that_needs_another_kernel_is_refused_before_any_change(self, lab):
        node = lab["signed"]
        set_up(node, [*canonical.current(OLD, self.RELEASE, "1"), *self.OWN_KERNEL])
        later = f"99.2.0-1-{self.RELEASE.split('-', 2)[-1]}"
        canonical.publish(node, [*canonical.current(NEW, later, "2"), *canonical.kernel(later, "2")])
        before = debs(node)
        assert f"needs {later}. Set gpu_upgrade_reboot to true" in upgrade(lab, "signed").failure
        assert f"install linux-image-{later}" in upgrade(lab, "signed", "--check", gpu_upgrade_reboot=True).failure
        assert (debs(node), would_move(node)) == (before, [])

    def test_the_way_back_needs_nothing_of_the_archive(self, lab):
        node = lab["signed"]
        canonical.publish(node, [*canonical.current(NEW, self.RELEASE, "1+1"), *self.OWN_KERNEL])
        node.write(BROKEN, NEW)
        before = debs(node)
        node.sh("apt-mark hold nvidia-driver-580-server-open")
        failure = upgrade(lab, "signed").failure
        node.sh(f"rm {BROKEN}")
        assert "The node has its earlier versions" in failure, failure
        assert (debs(node), by_hand.loaded(node), would_move(node)) == (before, OLD, [])
        assert node.sh("apt-mark showhold") == "nvidia-driver-580-server-open"

    @pytest.mark.parametrize(("asked", "version", "build"), [("latest", NEW, "1+1"), ("595", NEXT_BRANCH, "1+2")])
    def test_the_same_kernel_gets_the_newer_modules_with_no_reboot(self, lab, asked, version, build):
        node = lab["signed"]
        canonical.publish(node, [*canonical.current(version, self.RELEASE, build), *self.OWN_KERNEL])
        boot = node.sh(BOOT)
        upgrade(lab, "signed", gpu_upgrade_driver=asked).ok()
        assert (by_hand.loaded(node), node.sh(BOOT), "dkms" in debs(node)) == (version, boot, False)
        left = {found.partition("-")[0] for name, (found, _) in debs(node).items() if "nvidia" in name}
        assert left == {version, build}
        later = [*canonical.current(f"{version[:3]}.999.01", NEW_KERNEL, "2"), *canonical.kernel(NEW_KERNEL, "2")]
        canonical.publish(node, later)
        assert would_move(node) == []

    def test_the_toolkits_hold_goes_along_and_comes_back(self, lab):
        nodes, old = (lab["deb"], lab["rpm"]), {"nvidia_container_toolkit_version": "1.19.1"}
        by_hand.driver(nodes[0])
        roles(lab, "deb,rpm", "nvidia_driver", "nvidia_container_toolkit", **old)

        def after_a_system_upgrade():
            nodes[0].sh("apt-get update -qq; apt-get install -y --allow-downgrades nvidia-container-toolkit")
            nodes[1].sh("dnf upgrade -y '*nvidia-container*'")
            holds = "cat /etc/apt/preferences.d/gpufleet-nvidia-container-toolkit /etc/dnf/plugins/versionlock.list"
            script = f"(nvidia-ctk --version; {holds} 2>/dev/null || true) | grep -oP '\\b1\\.\\d\\d\\.\\d' | sort -u"
            return [node.sh(script) for node in nodes]

        nodes[1].write(BROKEN, NEXT_BRANCH)
        failure = upgrade(lab, "rpm", gpu_upgrade_driver=NEXT_BRANCH, gpu_upgrade_toolkit="latest").failure
        assert "The node has its earlier versions" in failure, failure
        assert after_a_system_upgrade() == ["1.19.1"] * 2
        upgrade(lab, "deb,rpm", gpu_upgrade_driver="keep", nvidia_container_toolkit_version="1.19.0").ok()
        assert after_a_system_upgrade() == ["1.19.0"] * 2


class TestWithAnotherKernel:
    """The fixture `machine` gives a node with the kernels `old` and `new`, of which only the archive has the second."""

    def state(self, node):
        held = node.attempt("test -e /boot/grub/custom.cfg").returncode == 0
        return (
            node.sh("python3 -c 'import os; print(os.uname().release)'"),
            by_hand.loaded(node),
            held,
            would_move(node),
        )

    def test_a_kernel_on_which_the_driver_fails_goes_again(self, machine):
        machine.write(BROKEN, machine.new)
        before, failure = debs(machine), upgrade(machine.lab, "gpu1", gpu_upgrade_reboot=True).failure
        machine.sh(f"rm {BROKEN}")
        assert "The node has its earlier versions" in failure, failure
        assert machine.new in machine.sh("cat /var/log/lab-kernels"), failure
        assert (debs(machine), self.state(machine)) == (before, (machine.old, OLD, False, []))

    def test_the_kernel_comes_with_the_driver_and_becomes_the_default(self, machine):
        upgrade(machine.lab, "gpu1", gpu_upgrade_reboot=True).ok()
        assert self.state(machine) == (machine.new, NEW, False, [])
        assert debs(machine)["linux-generic"] == ("2", "installed")
        assert "Pin: version 2\n" in machine.read("/etc/apt/preferences.d/gpufleet-nvidia-driver")

    @pytest.fixture(scope="class")
    @classmethod
    def machine(cls):
        def kernel(release, version):
            image = {"files": {f"boot/vmlinuz-{release}": ""}, "after_install": ("update-grub",)}
            return canonical.kernel(
                release, version, before_removal=(f"rm /boot/vmlinuz-{release}", "update-grub"), **image
            )

        with running("moves", gpu1="l4+ubuntu2404+secure-boot") as lab:
            node = lab["gpu1"]
            node.old, node.new = "6.8.0-90-generic", "6.8.0-94-generic"
            canonical.boot_by_standin(node, node.old)
            set_up(node, [*canonical.current(OLD, node.old, "1"), *kernel(node.old, "1")])
            node.sh("grub-boot")
            canonical.publish(node, [*canonical.current(NEW, node.new, "2"), *kernel(node.new, "2")])
            yield node

    def test_apt_may_remove_that_kernel_one_day_and_site_yml_has_nothing_to_add(self, machine):
        assert f"linux-image-{machine.new}" in machine.sh("apt-mark showauto").split()
        assert not roles(machine.lab, "gpu1", "nvidia_driver").changed
