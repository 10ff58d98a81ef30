import json
from pathlib import Path

import pytest

from tests.lab import bright, images
from tests.lab.cache import run, write
from tests.lab.client import Lab, running
from tests.lab.lifecycle import LABS
from tests.lab.packages import IMAGE_KERNEL
from tests.playing import play

LAB = Lab("bright")
TEN, EIGHT, FOLDER = LAB["ten"], LAB["eight"], images.folder("bright")
IMAGE = "/cm/images/dgx-image"
OLD_IMAGE = {
    "etc/os-release": "ID=ubuntu\nVERSION_ID=18.04\n",
    "etc/docker/daemon.json": '{"bip": "10.9.0.1/24"}\n',
    **dict.fromkeys(("bin/sh", "usr/bin/nvidia-container-runtime", "boot/vmlinuz-4.15", "lib/modules/4.15/a.ko"), ""),
}


def played(head, *arguments, **variables):
    inventory = ("-i", Path(__file__).with_name("inventory.yml"), "--limit", head.name)
    return play(LAB.inventory, "playbooks/bright.yml", *inventory, *arguments, variables=variables)


def tree(head):
    return bright.state(head)["tree"]


def events(head):
    return bright.state(head)["events"]


def calls(head, **variables):
    head.sh(": >/run/cmsh.calls")
    played(head, **variables).ok()
    return int(head.sh("wc -l </run/cmsh.calls"))


class TestPrepare:
    def test_two_head_nodes_with_a_tarball_each(self):
        for path, text in OLD_IMAGE.items():
            write(FOLDER / "old" / path, text)
        write((new := images.fresh("bright", "new")) / f"usr/lib/modules/{IMAGE_KERNEL}/kernel/bonding.ko.xz", "")
        for head, version, root in ((TEN, "10.0", new), (EIGHT, "8.2", FOLDER / "old")):
            (folder := FOLDER / head.name).mkdir()
            (root / "cm/local/apps/cmd").mkdir(parents=True)
            run("tar", "--create", "-f", folder / "base.tar", "-C", root, ".")
            head.copy_in(folder, "/root/images")
            bright.set_up(head, version)
        EIGHT.sh("mkdir -p /srv/bare/bin /srv/bare/etc; touch /srv/bare/bin/sh /srv/bare/etc/os-release")


class TestConverge:
    @pytest.mark.parametrize("head", [TEN, EIGHT], ids=["10", "8.2"])
    def test_a_preview_prints_the_commands_and_changes_nothing(self, head):
        before, preview = (bright.state(head), head.fingerprint()), played(head, "--check").ok()
        assert (bright.state(head), head.fingerprint()) == before
        assert head.sh("cat /var/lib/lab/bmc.log; ls /cm/images") == "default-image"
        said = "\n".join(preview.listed("actions"))
        assert "cmsh -c 'category; clone default dgx; set softwareimage dgx-image; set excludelistupdate" in said
        assert ("install nvidia-kernel-open-dkms" in said, "ITS-KERNEL" in said) == (head is TEN, False)
        assert "add gpu7; set name gpu; set file /dev/nvidia7" in said

    @pytest.mark.parametrize(
        ("quirks", "variables", "complaint"),
        [
            ({}, {"bright_category": "a; remove default"}, "could take for a command"),
            ({}, {"bright_nodes": "master,node001,dgx[01-02]"}, "no compute node"),
            ({}, {"bright_image_root": "/srv/bare", "bright_image_tarball": ""}, "has no /cm/local/apps/cmd"),
            ({"rejects": ["excludelistsyncinstall"]}, {}, "unable to set excludelistsyncinstall"),
            ({"takes_no_file": ["excludelistupdate"]}, {}, "nothing was committed"),
        ],
    )
    def test_a_step_that_fails_commits_nothing(self, quirks, variables, complaint):
        bright.change(EIGHT, **{"rejects": [], "takes_no_file": [], **quirks})
        assert complaint in played(EIGHT, **variables).failure
        assert set(events(EIGHT)) <= {"commit softwareimage", "ramdisk dgx-image"}

    def test_no_node_is_assigned_while_a_bmc_is_not_trusted_and_jobs_hold_unsafe_changes_back(self):
        bright.change(EIGHT, rejects=[], takes_no_file=[])
        EIGHT.sh("echo 7 node002 >/run/jobs")
        failed = played(EIGHT, bright_bmc_ca_file="")
        assert "The BMC of node001: its certificate is not trusted" in failed.failure
        assert ("commit device" in events(EIGHT), EIGHT.read("/etc/slurm/slurm.conf")) == (False, bright.SLURM_CONF)
        assert [line.split()[:2] for line in failed.listed("pending")] == [
            ["setting", "the"],
            ["setting", "constraindevices"],
            ["setting", "SelectType=select/cons_res"],
        ]
        assert tree(EIGHT)["category"]["dgx"]["disksetup"] == bright.STOCK_DISKS
        EIGHT.sh("rm /run/jobs")

    def test_bright_8(self):
        pending = played(EIGHT, bright_repartition=True, bright_bmc_reset=True).ok().listed("pending")
        assert "`cm-kubernetes-setup --skip-docker`" in pending[0]
        assert "`cm-docker-registry-setup`" in pending[2]

    def test_bright_10(self):
        assert "bmc secret" not in played(TEN, "-vvv").ok().output


class TestVerify:
    @pytest.mark.parametrize("head", [TEN, EIGHT], ids=["10", "8.2"])
    def test_a_second_run_commits_nothing_and_the_named_nodes_came_last(self, head):
        before, again = events(head), played(head, bright_repartition=True, bright_bmc_reset=True).ok()
        assert (again.listed("actions"), events(head), before[-1]) == ([], before, "commit device")
        assert "dry run" in again.listed("imageupdate")[-1]
        nodes = {
            name: (node["category"], node["ip"][9:]) for name, node in tree(head)["device"].items() if node["category"]
        }
        assert nodes == {
            "node001": ("dgx", "1"),
            "node002": ("default", "2"),
            "dgx01": ("dgx", "4"),
            "dgx02": ("dgx", "10"),
        }
        log = head.read("/var/lib/lab/bmc.log")
        assert (log.count("Pxe Continuous UEFI"), log.count("ForceRestart")) == (2, 2 * (head is EIGHT))
        assert ("127.0.0.4 Pxe Continuous\n" in log, "127.0.0.4 GracefulRestart" in log) == (True, head is EIGHT)
        excluded = tree(head)["category"]["dgx"]["excludelistupdate"]
        assert excluded.startswith(f"{bright.STOCK_EXCLUDES}\n- /var/lib/dockershim\n")
        assert head.read(f"{IMAGE}/root/.ssh/authorized_keys") == "ssh-ed25519 HEAD head\n"

    def test_bright_10_has_an_overlay_of_its_own(self):
        stock, own = tree(TEN)["configurationoverlay"].values()
        assert (own["categories"], own["nodes"], own["priority"]) == ("dgx", "", "510")
        assert stock["roles"]["slurmclient"]["genericresources"] == {}
        files = {alias: one["file"] for alias, one in own["roles"]["slurmclient"]["genericresources"].items()}
        assert files == {f"gpu{n}": f"/dev/nvidia{n}" for n in range(8)}
        limits, queue = {"constraindevices": "yes"}, {"defq": {"oversubscribe": "YES:8"}}
        instance = {"type": "Slurm", "grestypes": "gpu", "gpuautodetect": "none", "accountingstoragetres": "gres/gpu"}
        assert tree(TEN)["wlm"]["slurm"] == {**instance, "cgroups": limits, "jobqueue": queue}
        added = "JobAcctGatherType=jobacct_gather/cgroup\nMaxArraySize=5000\n"
        assert TEN.read("/cm/shared/apps/slurm/var/etc/slurm/slurm.conf") == bright.SLURM_CONF + added
        assert tree(TEN)["softwareimage"]["dgx-image"] == {
            "path": IMAGE,
            "kernelversion": IMAGE_KERNEL,
            "kernelparameters": "rd.driver.blacklist=nouveau",
            "kernelmodules": {"bonding": {"parameters": "max_bonds=0 mode=4"}},
        }
        TEN.sh(f"dpkg -s cm-apptainer; chroot {IMAGE} dpkg -s cm-apptainer; ls {IMAGE}/etc/docker/certs.d/*:5000/*")

    def test_bright_8_has_the_role_on_the_category_and_its_old_image_only_edited(self):
        category = tree(EIGHT)["category"]["dgx"]
        assert len(category["roles"]["slurmclient"]["genericresources"]) == 8
        assert [word in category["disksetup"] for word in ("swap", "docker_thin_pool", "site's note")] == [
            False,
            True,
            True,
        ]
        assert EIGHT.read("/etc/slurm/slurm.conf").startswith(f"{bright.SLURM_CONF}SelectType=select/cons_res\n")
        assert events(EIGHT).count("restart slurm") == 1
        config = json.loads(EIGHT.read(f"{IMAGE}/etc/docker/daemon.json"))
        assert (config["bip"], config["default-runtime"]) == ("10.9.0.1/24", "nvidia")
        EIGHT.sh("dpkg -s cm-singularity cm-docker")

    def test_a_new_module_a_saved_wizard_and_an_update_that_writes(self):
        EIGHT.sh(f"echo new >{IMAGE}/lib/modules/4.15/a.ko")
        early = played(EIGHT, bright_imageupdate="write", bright_kubernetes_config="/etc/hosts").ok()
        assert "node001, since a check over SSH did not find" in early.listed("pending")[-1]
        EIGHT.sh("(echo btime $(date +%s); echo kernel 4.15) >/run/said-by-node001")
        played(EIGHT, bright_imageupdate="write").ok()
        assert events(EIGHT)[-2:] == ["ramdisk dgx-image", "imageupdate node001"]
        assert (
            EIGHT.read("/var/lib/lab/wizard.log")
            == "--skip-docker -c /etc/hosts\n--add-user admin --role cluster-admin\n"
        )

    def test_a_node_with_another_disk_layout_is_not_moved_unasked(self):
        pending = played(EIGHT, bright_nodes="node002", bright_macs={}, bright_bmcs={}).ok().listed("pending")
        assert ("assigning node002" in pending[0], tree(EIGHT)["device"]["node002"]["category"]) == (True, "default")

    def test_the_calls_do_not_grow_with_the_nodes(self):
        few, many = (calls(EIGHT, bright_nodes=f"node001,dgx[01-{last}]") for last in ("04", "400"))
        assert (few, len(tree(EIGHT)["device"])) == (many, 403)

    def test_nodes_that_are_not_named_get_no_new_image(self):
        assert "Add those nodes to bright_nodes" in played(EIGHT, bright_image="other").failure

    def test_autodetection_replaces_the_resources(self):
        played(TEN, bright_slurm_autodetect="nvml").ok()
        role = tree(TEN)["configurationoverlay"]["slurm-client-dgx"]["roles"]["slurmclient"]
        assert (role["gpuautodetect"], [one["count"] for one in role["genericresources"].values()]) == ("nvml", ["8"])

    def test_an_image_with_an_uncompressed_layer_goes_into_brights_registry_whole(self):
        address, authority = "127.0.0.3:5443", "/cm/local/apps/docker-registry/var/etc/127.0.0.3:5443-ca.crt"
        storage = "version: 0.1\nstorage: {filesystem: {rootdirectory: /srv/%s}}\n"
        tls = "tls: {certificate: /var/lib/lab/bmc.crt, key: /var/lib/lab/bmc.key}"
        TEN.write("/srv/brights.yml", storage % "brights" + f"http: {{addr: '{address}', {tls}}}\n")
        TEN.write("/srv/ngc.yml", storage % "ngc" + "http: {addr: '127.0.0.1:5444'}\n")
        TEN.write(
            "/etc/containers/registries.conf.d/ngc.conf", '[[registry]]\nlocation="127.0.0.1:5444"\ninsecure=true\n'
        )
        TEN.install("skopeo")
        TEN.sh(
            f"install -D /var/lib/lab/bmc.crt {authority}; cd /srv; busybox wget -q http://mirror.lab/probe.tar; "
            "for name in brights ngc; do systemd-run docker-registry serve /srv/$name.yml; done; "
            "skopeo copy --retry-times 5 --preserve-digests tarball:probe.tar docker://127.0.0.1:5444/probe:1"
        )
        asked = {"bright_registry": "bright", "image_registry_images": ["127.0.0.1:5444/probe:1"]}
        asked |= {"bright_registry_address": address, "bright_slurm_autodetect": "nvml"}
        assert "`cm-container-registry-setup`" in " ".join(played(TEN, "--check", **asked).ok().listed("pending"))
        (state := tree(TEN))["device"]["master"]["roles"]["generic::harbor"] = {}
        bright.change(TEN, tree=state)
        played(TEN, **asked).ok()
        source, copy = (
            TEN.sh(f"skopeo inspect --raw --tls-verify=false docker://{place}/probe:1")
            for place in ("127.0.0.1:5444", address)
        )
        assert (copy, 'layer.v1.tar"' in source) == (source, True)

    def test_the_image_boots_and_gives_a_container_its_gpus(self):
        run("cp", "--archive", f"{LABS}/bright/nodes/ten/upper{IMAGE}", FOLDER / "built")
        with running("booted", dgx=f"hgx-h100@{FOLDER / 'built'}") as lab:
            lab["dgx"].sh("gpufleet wait --timeout 90")
            lab["dgx"].import_probe_image()
            assert lab["dgx"].sh("docker run --rm --gpus all probe nvidia-smi -L").count("H100") == 8
