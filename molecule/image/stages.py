import json
import os
import signal
import subprocess

import pytest

from tests import guides, packaging
from tests.imaging import PLAYBOOK, build, build_host, fingerprint, inside, traces, wait_for
from tests.lab import images
from tests.lab.cache import run, write
from tests.lab.client import CHECKOUT, TOOLS, Lab, running
from tests.lab.packages import IMAGE_KERNEL
from tests.playing import inherited_environment, play, tasks

LAB = Lab("image")
FOLDER = images.folder("image")
DGX, ROCKY, REFERENCE, TARBALL = (FOLDER / name for name in ("dgx", "rocky", "reference", "base.tar"))
SETTINGS = {
    "gpufleet_image_tarball": str(TARBALL),
    "dgx_image_extra_packages": ["openssh-server"],
    "dgx_image_cuda": "cublas",
    "gpufleet_image_slurm": True,
    "dgx_image_ssh_keys_from": str(REFERENCE),
}
# user::rw- user:1000:r-- group::r-- mask::r-- other::---, as the kernel stores it
ACL = bytes.fromhex("02000000 01000600ffffffff 02000400e8030000 04000400ffffffff 10000400ffffffff 20000000ffffffff")
ATTRIBUTES = {"system.posix_acl_access": ACL, "user.site": b"room 2", "trusted.site": b"rack 7"}
SECRETS = ("etc/ssh/ssh_host_*", "var/lib/dkms/mok.*", "etc/munge/munge.key")


def secrets(root):
    return [path for pattern in SECRETS for path in root.glob(pattern)]


def in_image(root, steps, **variables):
    variables = {"ansible_connection": "gpufleet.core.chroot", "gpufleet_image_root": str(root), **variables}
    return tasks("image,", "image", steps, variables=variables)


class TestPrepare:
    def test_a_tarball_without_python_and_a_reference_image(self):
        base = images.fresh("image", "base")
        write(base / "etc/marked", "")
        for name, value in ATTRIBUTES.items():
            os.setxattr(base / "etc/marked", name, value)
        write(base / "root/.ssh/authorized_keys", "ssh-ed25519 OWN own")
        run("tar", "--create", "--acls", "--xattrs", "--xattrs-include=*", "-f", TARBALL, "-C", FOLDER, "base")
        write(REFERENCE / "root/.ssh/authorized_keys", "ssh-ed25519 HEAD head\r\nssh-ed25519 OWN own\r\n")
        write(REFERENCE / "root/.ssh/id_ed25519", "a private matter")
        images.fresh("image", "rocky", "rocky9")
        assert not (base / "usr/bin/python3").exists()


class TestConverge:
    def test_a_preview_unpacks_nothing(self):
        said = build(LAB, DGX, "--check", "-v", **SETTINGS).ok().output
        assert ("Would: unpack" in said, "Would: install nvidia-kernel-open-dkms" in said) == (True, True)
        assert not DGX.exists()

    def test_a_new_image_is_prepared_and_says_what_it_needs(self, tmp_path):
        hosts = {"dgx": {"gpufleet_image_root": str(DGX), "gpufleet_image_gpu": "dgx-h100", **SETTINGS}}
        hosts["lost"] = {"gpufleet_image_root": str(FOLDER / "lost")}
        write(tmp_path / "hosts.json", json.dumps({"gpufleet_images": {"hosts": hosts}}))
        build(LAB, DGX, "--tags", "gpufleet_prepare", **SETTINGS).ok()
        variables = {"gpufleet_needs_file": str(tmp_path / "needs.json")}
        play(tmp_path / "hosts.json", "playbooks/needs.yml", variables=variables)
        report = json.loads((tmp_path / "needs.json").read_text())
        (listed,) = report["systems"].values()
        assert (report["unanswered"], listed["hosts"]) == (["lost"], ["dgx"])
        assert {"libcublas-13-2", "munge", f"linux-headers-{IMAGE_KERNEL}"} < set(listed["packages"])

    def test_the_build_leaves_the_build_host_as_it_was(self):
        before = build_host()
        played = build(LAB, DGX, "--diff", "-vvv", **SETTINGS).ok()
        assert (build_host(), traces(DGX)) == (before, [])
        assert "a private matter" not in played.output + (DGX / "var/lib/gpufleet/record.json").read_text()

    def test_an_inventorys_image_is_previewed_truthfully_and_built(self, tmp_path):
        hosts = {"rocky": {"gpufleet_image_root": str(ROCKY), "gpufleet_image_gpu": "hgx-b200"}}
        write(tmp_path / "hosts.json", json.dumps({"gpufleet_images": {"hosts": hosts}}))
        before, arguments = fingerprint(ROCKY), (LAB.inventory, PLAYBOOK, "-i", tmp_path / "hosts.json")
        preview = play(*arguments, "--check").ok()
        assert fingerprint(ROCKY) == before
        installs = [
            [action for action in played.listed("actions") if action.startswith("install")]
            for played in (preview, play(*arguments).ok())
        ]
        assert installs[0] == installs[1] != []


class TestVerify:
    def test_acls_and_extended_attributes_came_through(self):
        assert {name: os.getxattr(DGX / "etc/marked", name) for name in ATTRIBUTES} == ATTRIBUTES

    @pytest.mark.parametrize("root", [DGX, ROCKY], ids=["dgx", "rocky"])
    def test_one_build_and_one_initramfs_for_the_images_kernel(self, root):
        events = (root / "var/log/lab-builds").read_text().splitlines()
        assert events.count(f"build {IMAGE_KERNEL}") == 1
        assert {event.split()[1] for event in events} == {IMAGE_KERNEL}
        assert events.count(f"initramfs {IMAGE_KERNEL}") == 1

    def test_no_secret_is_left_to_be_cloned(self):
        assert secrets(DGX) == []
        assert (DGX / "etc/machine-id").read_text() == ""
        assert not (DGX / "usr/sbin/policy-rc.d").is_symlink()

    def test_the_manifest(self):
        manifest = json.loads((DGX / "var/lib/gpufleet/image.json").read_text())
        assert (manifest["format"], manifest["kernel"], manifest["gpu"]) == (1, IMAGE_KERNEL, "dgx-h100")
        assert (manifest["driver"], manifest["toolkit"]) == ({"version": "595.71.05", "modules": "open"}, "1.20.2-1")
        wanted = "chrony nfs-kernel-server ifupdown slurm-client munge libssh2-1t64 gcc python3-pip lvm2 libcublas-13-2"
        for name in (*wanted.split(), "thin-provisioning-tools"):
            assert manifest["packages"][name] == inside(DGX, "dpkg-query", "-W", "-f${Version}", name)

    def test_roots_keys_were_merged(self):
        assert (DGX / "root/.ssh/authorized_keys").read_bytes() == b"ssh-ed25519 OWN own\nssh-ed25519 HEAD head\n"
        key = DGX / "root/.ssh/id_ed25519"
        assert (key.read_text(), key.stat().st_mode & 0o777) == ("a private matter", 0o600)

    @pytest.mark.parametrize(("root", "gpu", "settings"), [(DGX, "dgx-h100", SETTINGS), (ROCKY, "hgx-b200", {})])
    def test_an_unchanged_image_is_checked_without_the_network(self, root, gpu, settings):
        log = LAB.inventory.with_name("mirror.log")
        before, requests = fingerprint(root), log.read_text()
        assert not build(LAB, root, gpu=gpu, **settings).ok().changed
        assert (fingerprint(root), log.read_text()) == (before, requests)
        assert "GET /compute/cuda" in requests

    def test_the_images_boot_and_run_a_gpu_container_with_no_further_play(self):
        nodes = {"a": f"hgx-h100+nouveau@{DGX}", "b": f"hgx-h100@{DGX}", "c": f"hgx-b200@{ROCKY}"}
        with running("booted", **nodes) as lab:
            for node in map(lab.__getitem__, nodes):
                node.sh("systemctl stop slurmd || true")  # it would wait a minute for a controller
                node.sh("systemctl is-system-running --wait || true")
                node.sh("systemctl is-active nvidia-fabricmanager; test -e /var/lib/gpufleet/first-boot.done")
                node.import_probe_image()
                for way in ("--gpus all", "--device nvidia.com/gpu=all"):
                    assert node.sh(f"docker run --rm {way} probe nvidia-smi -L").count("GPU-") == 8
            assert (
                lab["a"].read("/etc/slurm/gres.conf").startswith("NodeName=a Name=gpu Type=h100 File=/dev/nvidia[2-3,")
            )
            for path in ("/etc/machine-id", "/etc/ssh/ssh_host_ed25519_key.pub"):
                assert lab["a"].read(path).split()[:2] != lab["b"].read(path).split()[:2]

    @pytest.mark.parametrize("system", ["debian13", "rocky9"])
    def test_a_module_that_does_not_compile_fails_the_build_with_the_error(self, system):
        root = images.fresh("image", f"broken-{system}", system)
        write(cause := root / f"usr/lib/modules/{IMAGE_KERNEL}/INCOMPATIBLE", "")
        before = secrets(root)
        assert "error: too few arguments to function" in build(LAB, root, gpu="l4").failure
        assert (traces(root), secrets(root), list(root.glob("var/lib/gpufleet/image.json"))) == ([], before, [])
        cause.unlink()
        build(LAB, root, gpu="l4", gpu_runtime_install_docker=False).ok()
        assert "version:" in inside(root, "modinfo", "-k", IMAGE_KERNEL, "nvidia")
        build(LAB, root, gpu="l4", gpu_runtime_install_docker=False, nvidia_driver_package_state="absent").ok()
        assert not (root / "var/lib/gpufleet/image.json").exists()

    @pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda ending: ending.name)
    def test_nothing_outlives_an_interruption_and_the_next_run_finishes(self, ending):
        root = images.fresh("image", ending.name)
        # Stalls the transaction once DKMS has made its key.
        write(root / "etc/apt/apt.conf.d/stall", 'DPkg::Post-Invoke {"! test -e /var/lib/dkms/mok.key || sleep 999";};')
        variables = f"gpufleet_image_root={root} gpufleet_image_gpu=l4"
        argv = [TOOLS / "ansible-playbook", "-i", LAB.inventory, PLAYBOOK, "-e", variables]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on that it is ignored
        with subprocess.Popen(
            argv, cwd=CHECKOUT, env=inherited_environment(), start_new_session=True, **quiet
        ) as process:
            try:
                wait_for(lambda: any(command.startswith("sleep") for command in traces(root)))
            finally:
                os.killpg(process.pid, ending)
        wait_for(lambda: not traces(root))
        assert secrets(root)
        (root / "etc/apt/apt.conf.d/stall").unlink()
        build(LAB, root, gpu="l4", gpu_runtime_install_docker=False).ok()
        assert not secrets(root)
        assert not (root / "usr/sbin/policy-rc.d").is_symlink()

    @pytest.mark.parametrize(
        ("variables", "message"),
        [
            ({"gpu": ""}, "gpufleet_image_gpu is not set"),
            ({"gpu": "hgx-b200", "nvidia_driver_modules": "proprietary"}, "only with the open"),
            ({"gpu": "v100"}, "is installed, and does not suit"),
            ({"gpufleet_image_root": f"{ROCKY}/usr"}, "has no /etc/os-release"),
            ({"gpufleet_image_kernel": "1.0"}, f"but the image has {IMAGE_KERNEL}"),
            ({"gpufleet_image_root": str(REFERENCE)}, "has no /bin/sh"),
            ({"gpufleet_image_slurm": True, "slurm_gpu_config_server": "a b"}, "Write it like head"),
            ({"gpufleet_image_root": "dgx"}, "absolute path"),
        ],
    )
    def test_bad_settings_are_refused_with_no_change(self, variables, message):
        before = fingerprint(ROCKY)
        assert message in build(LAB, ROCKY, **variables).failure
        assert fingerprint(ROCKY) == before

    def test_the_guide(self):
        checkout = packaging.clone(FOLDER / "guide")
        guides.point_at(LAB, checkout)
        (checkout / "base.tar").symlink_to(TARBALL)
        said = guides.follow(guides.script("guides/image.md"), checkout)
        guides.assert_shown(*guides.blocks_of("guides/image.md", "text"), said)
        summary = said.partition("Fleet summary")[2].partition("PLAY RECAP")[0]
        assert ("driver 595.71.05" in summary, "toolkit 1.20.2-1" in summary) == (True, True), summary
        assert "nvidia" in (checkout / "node-image/etc/docker/daemon.json").read_text()

    def test_declared_gpus_go_into_the_images_gres_conf(self):
        build(LAB, DGX, slurm_gpu_gpus={"count": 8, "type": "h100"}, **SETTINGS).ok()
        assert (DGX / "etc/slurm/gres.conf").read_text() == "Name=gpu Type=h100 File=/dev/nvidia[0-7]\n"

    def test_a_tarball_that_is_cut_short_is_never_built_on(self):
        root, short = FOLDER / "short", FOLDER / "short.tar"
        with TARBALL.open("rb") as whole:
            short.write_bytes(whole.read(5_000_000))
        assert "tar cannot unpack it" in build(LAB, root, gpufleet_image_tarball=str(short)).failure
        assert "only partly unpacked" in build(LAB, root).failure

    def test_the_connection_shares_and_copies_files_and_ends_what_a_command_starts(self, tmp_path):
        write(tmp_path / "key", "lent")
        (DGX / "etc/leads-out").symlink_to("/root")
        steps = [
            {"command": f"cat {tmp_path}/key"},
            {"raw": "setsid sleep 999 </dev/null >/dev/null 2>&1 & ls /sys/bus/pci/devices; ischroot && echo chroot"},
            {"copy": {"content": "sent", "dest": "/etc/leads-out/gpufleet-sent"}},
            {"fetch": {"src": "/root/gpufleet-sent", "dest": f"{tmp_path}/back", "flat": True}, "become": False},
        ]
        results = in_image(DGX, steps, gpufleet_image_shared_files=[f"{tmp_path}/key"]).ok().results
        assert [result["stdout"].strip() for result in results[:2]] == ["lent", "chroot"]
        assert (DGX / "root/gpufleet-sent").read_text() == (tmp_path / "back").read_text() == "sent"
        assert (traces(DGX), list(DGX.glob("tmp/pytest*"))) == ([], [])
