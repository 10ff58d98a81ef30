import hashlib
import json
import os
import shutil

import pytest

from tests.imaging import PLAYBOOK, build, fingerprint, inside, traces, wait_for
from tests.lab import images
from tests.lab.cache import run, write
from tests.lab.client import Lab, running
from tests.lab.packages import IMAGE_KERNEL, NEW_KERNEL, NEW_RPM_KERNEL
from tests.playing import in_background, play

LAB, FOLDER = Lab("image_upkeep"), images.folder("image_upkeep")
DEBIAN, ROCKY, TARBALL, KEPT = (FOLDER / name for name in ("debian", "rocky", "base.tar", "kept.json"))
SETTINGS = {
    "gpufleet_image_tarball": str(TARBALL),
    "gpufleet_image_dgx": False,
    "gpu_runtime_install_docker": False,
    "gpu_health_gate_timeout": 5,
    "gpu_config_settings": [{"gpus": [7], "power_limit": 600}],  # which a node with two GPUs cannot take
}
OLDER = {"nvidia_driver_package_version": "595.45.04", "nvidia_container_toolkit_version": "1.19.1"}


def manifest(root):
    return json.loads(
        (root / "srv/state/image.json" if root != ROCKY else root / "var/lib/gpufleet/image.json").read_text()
    )


def warnings(played):
    return " ".join(played.output.split())


def installs(played):
    return [action for action in played.listed("actions") if action.startswith(("install", "remove", "unpack"))]


class TestPrepare:
    def test_a_tarball_whose_state_folder_is_a_link(self):
        base = images.fresh("image_upkeep", "base", is_captured=True)
        (base / "srv/state").mkdir()
        (base / "var/lib/gpufleet").symlink_to("/srv/state")
        (base / "etc/resolv.conf").unlink(missing_ok=True)
        write(base / "etc/nvme/hostnqn", "nqn.1\n")
        inside(base, "sh", "-c", "apt-get update && apt-get install -y linux-image-lab=1")
        run("tar", "--create", "-f", TARBALL, "-C", base, ".")
        images.fresh("image_upkeep", "rocky", "rocky9")


class TestConverge:
    def test_a_preview_from_the_tarball_is_what_the_build_does(self):
        preview = build(LAB, DEBIAN, "--check", **SETTINGS, **OLDER).ok()
        assert (DEBIAN.exists(), os.listdir("/var/cache/gpufleet/previews")) == (False, [])
        built = build(LAB, DEBIAN, **SETTINGS, **OLDER).ok()
        assert installs(preview)[:3] == installs(built)[:3]
        assert "/etc/nvme/hostnqn, which belong to one machine" in warnings(built)
        assert (DEBIAN / "etc/nvme/hostnqn").exists()

    def test_an_image_of_the_rhel_family(self):
        build(LAB, ROCKY, gpu="l4", nvidia_driver_branch=580, gpu_runtime_install_docker=False).ok()


class TestVerify:
    def test_the_manifest_has_the_tarball_and_the_settings(self):
        found = manifest(DEBIAN)
        assert found["tarball"] == {"name": "base.tar", "sha256": hashlib.sha256(TARBALL.read_bytes()).hexdigest()}
        assert found["settings"].items() >= {**OLDER, "gpufleet_image_gpu": "dgx-h100"}.items()

    def test_a_build_is_repeated_at_the_same_versions(self):
        found, again = manifest(DEBIAN), FOLDER / "again"
        # As if those had been the newest at the time.
        found["settings"] = {name: value for name, value in found["settings"].items() if name not in OLDER}
        write(KEPT, json.dumps(found))
        asked = {"gpufleet_image_root": str(again), "gpufleet_image_manifest": str(KEPT)}
        play(LAB.inventory, PLAYBOOK, variables={**asked, "gpufleet_image_tarball": str(TARBALL)}).ok()
        assert manifest(again) == found
        other = play(LAB.inventory, PLAYBOOK, variables={**asked, "nvidia_driver_branch": 610})
        assert "takes nvidia_driver_branch from the manifest" in other.output
        write(KEPT, json.dumps({**found, "packages": {**found["packages"], "dkms": "0.1"}}))
        assert "the manifest's dkms=0.1" in play(LAB.inventory, PLAYBOOK, variables=asked).failure
        shutil.rmtree(again)

    def test_a_changed_tarball_is_noticed(self):
        write(other := FOLDER / "other.tar", "another")
        played = build(LAB, DEBIAN, **{**SETTINGS, "gpufleet_image_tarball": str(other)}, **OLDER).ok()
        assert ("differs from the tarball" in played.listed("pending")[0], played.changed) == (True, False)

    def test_no_unit_fails_on_other_hardware_or_none(self):
        nodes = {profile.replace("-", ""): f"{profile}@{DEBIAN}" for profile in ("none", "l4", "v100", "hgx-h100")}
        with running("other", **nodes) as lab:
            for node in map(lab.__getitem__, nodes):
                node.sh("systemctl is-system-running --wait || true")
                assert node.sh("systemctl --failed --no-legend") == "", node.name
            lab["l4"].sh("systemctl is-active nvidia-persistenced; test -e /var/run/cdi/nvidia.yaml")
            lab["hgxh100"].sh("systemctl is-active nvidia-fabricmanager gpufleet-config")
            assert lab["v100"].attempt("gpufleet doctor").returncode == 1

    def test_a_branch_that_is_not_on_offer_leaves_the_driver(self):
        before = manifest(DEBIAN)
        assert "No repository offers" in build(LAB, DEBIAN, nvidia_driver_branch=615, **SETTINGS).failure
        assert before["driver"]["version"] in inside(DEBIAN, "modinfo", "-k", IMAGE_KERNEL, "nvidia")

    @pytest.mark.parametrize(
        ("root", "asked", "kernel", "driver"),
        [
            (
                DEBIAN,
                {"gpufleet_image_kernel": "latest", "nvidia_driver_branch": 610, **SETTINGS},
                NEW_KERNEL,
                "610.43.02",
            ),
            (
                ROCKY,
                {"gpufleet_image_kernel": NEW_RPM_KERNEL, "nvidia_driver_branch": 595},
                NEW_RPM_KERNEL,
                "595.71.05",
            ),
        ],
        ids=["debian", "rocky"],
    )
    def test_one_run_changes_the_branch_and_the_kernel(self, root, asked, kernel, driver):
        asked = {"gpu": "l4", "gpu_runtime_install_docker": False, **asked, "gpu_config_settings": []}
        before, preview = fingerprint(root), build(LAB, root, "--check", **asked).ok()
        assert set(fingerprint(root)) ^ set(before) == set()
        assert f"install driver {driver}" in " ".join(installs(preview))
        build(LAB, root, **asked).ok()
        found = manifest(root)
        assert (found["kernel"], found["kernels"]) == (kernel, {IMAGE_KERNEL: driver, kernel: driver})
        assert not build(LAB, root, **asked).ok().changed

    def test_a_kernel_without_the_module_is_named_or_gets_it(self):
        root = images.fresh("image_upkeep", "two", is_captured=True)
        asked = {"gpu": "l4", "gpu_runtime_install_docker": False, "gpufleet_image_dgx": False}
        played = build(LAB, root, dgx_image_extra_packages=[f"linux-image-{NEW_KERNEL}"], **asked).ok()
        assert f"has no module for kernel {IMAGE_KERNEL}" in warnings(played)
        assert "has no module" not in warnings(build(LAB, root, gpufleet_image_all_kernels=True, **asked).ok())
        assert "version:" in inside(root, "modinfo", "-k", IMAGE_KERNEL, "nvidia")

    def test_a_second_build_is_refused_and_ctrl_c_leaves_no_resolv_conf(self):
        write(stall := DEBIAN / "etc/apt/apt.conf.d/stall", 'APT::Update::Pre-Invoke {"sleep 999";};')
        variables = f"gpufleet_image_root={DEBIAN} gpufleet_image_gpu=l4 nvidia_driver_branch=595"
        with in_background(LAB.inventory, PLAYBOOK, "-e", variables):
            wait_for(lambda: any(command.startswith("sleep") for command in traces(DEBIAN)))
            assert (DEBIAN / "etc/resolv.conf").exists()
            assert "is being built by root@" in build(LAB, DEBIAN).failure
        wait_for(lambda: not traces(DEBIAN) and not (DEBIAN / "etc/resolv.conf").exists())
        stall.unlink()
        build(LAB, DEBIAN, "--tags", "gpufleet_prepare").ok()

    def test_brights_own_driver_and_toolkit_get_no_second(self):
        root = images.fresh("image_upkeep", "brights", is_captured=True)
        fields = "Status: install ok installed\nVersion: 550.90.07-1\nArchitecture: all\nMaintainer: a\nDescription: a"
        with (root / "var/lib/dpkg/status").open("a") as status:
            status.writelines(
                f"Package: {name}\n{fields}\n\n" for name in ("cuda-driver", "cm-nvidia-container-toolkit")
            )
        played = build(LAB, root, gpu="l4", gpu_runtime_install_docker=False).ok()
        found = json.loads((root / "var/lib/gpufleet/image.json").read_text())
        assert (installs(played), found["driver"]["version"]) == (["install /usr/local/bin/gpufleet"], "550.90.07")
