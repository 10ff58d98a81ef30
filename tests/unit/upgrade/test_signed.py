"""Plans for Canonical's signed modules, worked out by a real apt that has a root of its own and installs nothing."""

import shutil
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._driver import package_rules
from ansible_collections.gpufleet.core.plugins.module_utils._packages import apt
from ansible_collections.gpufleet.core.plugins.module_utils._packages.apt_packages import AptPackages
from ansible_collections.gpufleet.core.plugins.module_utils._system import hardware, kernel
from ansible_collections.gpufleet.core.plugins.module_utils._system.machine_rules import Machine
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade import plan, trial_boot
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade.settings import UpgradeSettings

from tests.editing import write
from tests.lab import canonical, packages
from tests.lab.packages import Package

pytestmark = pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")

OLD, NEW, NEXT_BRANCH = "580.95.05", "580.126.20", "595.71.05"
K1, K2, K3, HWE = "6.8.0-90-generic", "6.8.0-94-generic", "6.8.0-100-generic", "6.14.0-37-generic"
BUILDS = {K1: "6.8.0-90.91", K2: "6.8.0-94.96", K3: "6.8.0-100.100", HWE: "6.14.0-37.37~24.04.1"}
STEM = "linux-modules-nvidia-580-server-open"


def kernels(*releases):
    return [package for release in releases for package in canonical.kernel(release, BUILDS[release])]


def current(version, release, again="", line="generic"):
    return canonical.current(version, release, BUILDS[release] + again, line)


def without(offered, *starts):
    return [package for package in offered if not package.name.startswith(starts)]


def usual():
    unused = ("nvidia-dkms", "nvidia-headless-580", "nvidia-fabricmanager", "nvidia-driver")
    return [*without(current(OLD, K1), *unused), *kernels(K1)]


def stanzas(listed, more):
    relations = ("depends", "provides", "conflicts")
    return "".join(
        f"Package: {one.name}\nVersion: {one.version}\nArchitecture: all\n{more}\n"
        + "".join(f"{field.title()}: {', '.join(getattr(one, field))}\n" for field in relations if getattr(one, field))
        + "\n"
        for one in listed
    )


@pytest.fixture
def planned(tmp_path, monkeypatch):
    monkeypatch.setattr(packages, "_compiled", lambda *_: b"")
    monkeypatch.setenv("APT_CONFIG", str(write(tmp_path / "apt.conf", f'Dir "{tmp_path}";\n')))

    def work_out(offered, installed=None, next_kernel=K1, obstacle="", origin=None, **asked):
        installed = {one.name: one for one in installed or usual()}
        versions = {name: one.version for name, one in installed.items()}
        write(tmp_path / "var/lib/dpkg/status", stanzas(installed.values(), "Status: install ok installed"))
        write(tmp_path / "pool/Packages", stanzas([*offered, Package("dkms", "3")], "Filename: ./a.deb\nSize: 1"))
        write(tmp_path / "etc/apt/sources.list", f"deb [trusted=yes] file:{tmp_path}/pool ./\n")
        for folder in ("var/lib/apt/lists/partial", "var/cache/apt/archives/partial", "etc/apt/preferences.d"):
            shutil.rmtree((tmp_path / folder).parent if "partial" in folder else tmp_path / folder, ignore_errors=True)
            (tmp_path / folder).mkdir(parents=True)
        module = kernel.Module(OLD, "open")
        monkeypatch.setattr(apt, "database", lambda: (versions, {}))
        monkeypatch.setattr(kernel, "running", lambda: K1)
        monkeypatch.setattr(kernel, "installed", lambda: [one for one in BUILDS if f"linux-image-{one}" in installed])
        monkeypatch.setattr(kernel, "nvidia_module", lambda one: module if f"{STEM}-{one}" in installed else None)
        monkeypatch.setattr(hardware, "loaded_version", lambda: OLD)
        monkeypatch.setattr(trial_boot, "goal", lambda *_: next_kernel)
        monkeypatch.setattr(trial_boot, "obstacle_to_bringing", lambda *_: obstacle)
        machine = Machine([], K1, "", next_kernel="" if next_kernel == K1 else next_kernel)
        system = SimpleNamespace(family="ubuntu")
        platform = SimpleNamespace(settings=SharedSettings(), system=system, machine=lambda: machine)
        held = Run(check_mode=True)
        AptPackages(held, platform, None).hold(package_rules.DRIVER_FAMILY, OLD)
        write(tmp_path / "etc/apt/preferences.d/hold", b"".join(held.written.values()).decode())
        settings = UpgradeSettings(**{"driver": "latest", "toolkit": "keep", **asked})
        return plan._plan(AptPackages(Run(), platform, None), settings, origin or {})

    return work_out


def of_kernels(side):
    return {name: version for name, version in side.packages.items() if name.startswith("linux-")}


def test_a_newer_driver_brings_its_kernel_and_the_metapackages_follow(planned):
    offered = [*current(NEW, K2), *kernels(K1, K2, HWE), *canonical.modules(OLD, K1, BUILDS[K1])]
    offered += [*canonical.modules(NEW, HWE, BUILDS[HWE]), *current(NEW, HWE, line="generic-hwe-24.04")]
    upgrade, is_due, on_offer = planned(offered, reboot=True)
    assert (is_due, upgrade.reboots, upgrade.new.driver, upgrade.new.kernel, on_offer) == (
        True,
        True,
        NEW,
        K2,
        [OLD, NEW],
    )
    metapackages = ["linux-generic", "linux-image-generic", f"{STEM}-generic"]
    brought = [f"linux-image-{K2}", f"linux-modules-{K2}", f"linux-modules-extra-{K2}"]
    for side, release, more in ((upgrade.old, K1, []), (upgrade.new, K2, brought)):
        signed = [one.name for one in canonical.modules(side.driver, release, "")]
        assert of_kernels(side) == dict.fromkeys([*metapackages, *signed, *more], BUILDS[release])
        assert f"nvidia-firmware-580-server-{side.driver}" in side.packages
    assert trial_boot.brought_kernel(upgrade) == brought


@pytest.mark.parametrize("reboot", [False, True])
@pytest.mark.parametrize(("asked", "version"), [("latest", NEW), ("595", NEXT_BRANCH), (NEXT_BRANCH, NEXT_BRANCH)])
def test_modules_that_were_built_again_need_no_other_kernel(planned, asked, version, reboot):
    upgrade = planned([*current(NEW, K1, "+1"), *current(NEXT_BRANCH, K1, "+1")], driver=asked, reboot=reboot).upgrade
    assert (upgrade.new.driver, upgrade.new.kernel, upgrade.reboots) == (version, K1, reboot)
    names = [one.name for one in (*canonical.modules(version, K1, ""), *canonical.modules_metapackage(version, K1, ""))]
    assert of_kernels(upgrade.new) == dict.fromkeys(names, f"{BUILDS[K1]}+1")
    assert {f"{STEM}-{K1}", f"{STEM}-generic"} <= upgrade.old.packages.keys()
    assert trial_boot.brought_kernel(upgrade) == []


def test_a_branch_that_has_replaced_the_nodes_in_the_archive(planned):
    upgrade = planned([*current(NEXT_BRANCH, K2), *kernels(K2)], driver="595", reboot=True).upgrade
    assert upgrade.new.kernel == K2
    assert [name for name in upgrade.new.packages if "580" in name] == []
    assert {one.name for one in usual() if "580" in one.name} <= upgrade.old.packages.keys()


def test_only_a_metapackage_leads_to_another_series(planned):
    offered = [*current(NEW, HWE, line="generic-hwe-24.04"), *kernels(HWE)]
    assert not planned(offered, reboot=True).is_due
    with pytest.raises(
        GpufleetError, match=f"No repository offers signed modules of driver {NEW} .* on offer for {HWE}: boot"
    ):
        planned(offered, driver=NEW, reboot=True)
    installed = [*without(usual(), "linux-generic", "linux-image-generic", f"{STEM}-generic")]
    installed += canonical.kernel_metapackages(K1, BUILDS[K1], "generic-hwe-24.04")
    upgrade = planned(offered, installed, reboot=True).upgrade
    assert (upgrade.new.kernel, upgrade.new.packages["linux-generic-hwe-24.04"]) == (HWE, BUILDS[HWE])


def test_with_no_metapackages_the_newest_kernel_of_the_series_comes(planned):
    offered = [*canonical.modules(NEW, K2, BUILDS[K2]), *current(NEW, K3), *kernels(K2, K3)]
    installed = without(usual(), "linux-generic", "linux-image-generic", f"{STEM}-generic")
    upgrade = planned(offered, installed, reboot=True).upgrade
    assert (upgrade.new.kernel, "linux-generic" in upgrade.new.packages) == (K3, False)


def test_a_cloud_images_metapackages_are_held_and_moved(planned):
    installed = [*without(usual(), "linux-generic", "linux-image-generic", f"{STEM}-generic")]
    installed += canonical.kernel_metapackages(K1, BUILDS[K1], "virtual")
    assert package_rules.tied_to_prebuilt_modules([one.name for one in installed]) == [
        "linux-image-virtual",
        "linux-virtual",
    ]
    offered = [*current(NEW, K2), *kernels(K2), *canonical.kernel_metapackages(K2, BUILDS[K2], "virtual")]
    assert planned(offered, installed, reboot=True).upgrade.new.packages["linux-virtual"] == BUILDS[K2]


def test_a_metapackage_that_has_moved_on_goes_unless_the_kernel_may_follow_it(planned):
    offered = [*canonical.modules(NEW, K1, f"{BUILDS[K1]}+1"), *current(NEW, K2), *kernels(K2)]
    assert planned(offered, reboot=True).upgrade.new.kernel == K2
    for asked in ({}, {"reboot": True, "obstacle": "no GRUB"}):
        upgrade = planned(offered, **asked).upgrade
        assert (upgrade.new.kernel, f"{STEM}-generic" in upgrade.old.packages.keys() - upgrade.new.packages) == (
            K1,
            True,
        )
    whole = [*usual(), *(one for one in canonical.driver(OLD) if one.name.startswith("nvidia-driver"))]
    with pytest.raises(GpufleetError, match=r"bring nvidia-dkms-580-server-open in place .* gpu_upgrade_reboot"):
        planned(offered, whole)
    assert "dkms" not in planned(offered, whole, reboot=True).upgrade.new.packages


def test_a_kernel_that_the_site_has_installed_gets_its_modules(planned):
    installed, asked = [*usual(), *kernels(K2)], {"next_kernel": K2, "reboot": True, "driver": "keep"}
    upgrade = planned([*current(OLD, K2), *kernels(K2)], installed, **asked).upgrade
    assert (upgrade.new.driver, upgrade.new.kernel, upgrade.reboots) == (OLD, K2, True)
    assert {f"{STEM}-{K2}", f"{STEM}-generic", "linux-generic"} <= upgrade.new.packages.keys()
    assert (f"{STEM}-{K1}" in upgrade.old.packages, trial_boot.brought_kernel(upgrade)) == (False, [])
    with pytest.raises(GpufleetError, match=f"driver {OLD} has no signed modules. Upgrade to driver {NEW}"):
        planned(current(NEW, K2), installed, **asked)
    assert planned(current(NEW, K2), installed, **asked | {"driver": "latest"}).upgrade.new.kernel == K2


def test_the_kernel_of_the_next_boot_keeps_a_module(planned):
    installed = [*usual(), *kernels(K2), *canonical.modules(OLD, K2, BUILDS[K2])]
    with pytest.raises(GpufleetError, match=f"no signed modules for kernel {K2}, which the next boot starts"):
        planned(current(NEW, K1, "+1"), installed, next_kernel=K2)
    offered = [*canonical.modules(NEW, K1, f"{BUILDS[K1]}+1"), *current(NEW, K2, "+1")]
    assert {f"{STEM}-{K1}", f"{STEM}-{K2}"} <= planned(offered, installed, next_kernel=K2).upgrade.new.packages.keys()


@pytest.mark.parametrize(
    ("more", "asked", "complaint"),
    [
        ([], {}, f"needs {K2}. Set gpu_upgrade_reboot to true"),
        ([], {"origin": {"driver": "lock.yml"}, "driver": NEW}, f"^lock.yml asks for driver {NEW}. .* needs {K2}"),
        ([], {"reboot": True, "obstacle": "no GRUB"}, f"since no GRUB. Mend that, or install linux-image-{K2}"),
        (["kernel"], {"reboot": True}, "is installed, and is not the one that the next boot starts"),
        (["lustre"], {"reboot": True}, f"No repository offers lustre-client-modules-{K2}"),
        ([], {"reboot": True, "driver": "580.65.06"}, f"No repository offers .* On offer: {NEW}"),
    ],
)
def test_what_cannot_work_is_refused_by_the_plan(planned, more, asked, complaint):
    extras = {"kernel": kernels(K2), "lustre": [Package(f"lustre-client-modules-{K1}", "1")]}
    with pytest.raises(GpufleetError, match=complaint):
        planned([*current(NEW, K2), *kernels(K2)], [*usual(), *(one for name in more for one in extras[name])], **asked)


def test_no_kernel_comes_while_the_driver_is_the_newest(planned):
    found = planned([*current(OLD, K2), *kernels(K2)], reboot=True)
    assert (found.is_due, found.on_offer) == (False, [OLD])
