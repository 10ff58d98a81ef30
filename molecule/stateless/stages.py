import pytest

from tests import guides, packaging
from tests.imaging import build, inside
from tests.lab import by_hand, images, slurm
from tests.lab.cache import run, write
from tests.lab.client import Lab, running
from tests.lab.slurm import as_user, wait_for
from tests.playing import tasks

LAB, FOLDER = Lab("stateless"), images.folder("stateless")
RELEASES = {"debian12": "22.05", "debian13": "24.11"}
KEYS = {
    "debian12": {"slurm_gpu_munge_key_source": "/srv/shared/munge.key"},
    "debian13": {"slurm_gpu_munge_key_command": ["sh", "-c", 'cat "$0"', "/srv/shared/munge.key"]},
}
SETTINGS = {
    "gpu": "l4",
    "gpufleet_image_slurm": True,
    "gpufleet_image_strip": True,
    "gpu_runtime_install_docker": False,
    "slurm_gpu_config_server": "head.lab",
}
CAPTURED = {
    "etc/nvme/hostnqn": "nqn.2014-08.org.nvmexpress:uuid:1\n",
    "etc/munge/munge.key": "the key of the captured node, which is long enough",
    "etc/nvme/hostid": "1\n",
    "var/lib/docker/engine-id": "1",
    "etc/cdi/nvidia.yaml": "cdiVersion: 0.5.0\nkind: nvidia.com/gpu\ndevices: []\n",
    "etc/slurm/gres.conf": "NodeName=golden Name=gpu File=/dev/nvidia0\n",
}
CLUSTER = """\
ClusterName=site
SlurmUser=slurm
SlurmctldPidFile=/run/slurmctld{folder}.pid
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldParameters=enable_configless
ReturnToService=2
MailProg=/bin/true
SelectType=select/cons_tres
GresTypes=gpu
ProctrackType=proctrack/linuxproc
Prolog=/srv/shared/prolog
Epilog=/srv/shared/epilog
NodeName=head NodeAddr={{head}}
PartitionName=work Nodes=ALL Default=YES
"""


def start_cluster(head, system, tmp_path):
    """By hand, and then with our hooks beside the site's, before the nodes are defined."""
    for hook in ("prolog", "epilog"):
        head.write(f"/srv/shared/{hook}", f"#!/bin/sh\necho {hook} $SLURM_JOB_ID $SLURMD_NODENAME >>/srv/shared/log\n")
    head.sh("chmod +x /srv/shared/*log")
    slurm.set_up_by_hand(head, [head], CLUSTER.format(folder="/slurmctld" * (system == "debian13")))
    steps = [{"import_role": {"name": "gpufleet.core.slurm_gpu"}}]
    tasks(head.lab.inventory, "head", steps, *slurm.inventory(tmp_path, "head", ["head"])).ok()
    assert "gpufleet" in head.sh("grep ^Prolog= /etc/slurm/slurm.conf")
    lines = "".join(f"NodeName={name} NodeAddr={head.lab[name].address} Gres=gpu:2\n" for name in ("gpu1", "gpu2"))
    head.sh("cat >>/etc/slurm/slurm.conf", lines)
    head.sh("cat >>/etc/slurm/gres.conf", "NodeName=gpu[1-2] Name=gpu File=/dev/nvidia[0-1]\n")
    head.sh("systemctl restart slurmctld slurmd; install -m 600 /etc/munge/munge.key /srv/shared")


def run_job(head):
    wait_for(head, "test $(sinfo -h -N -n 'gpu[1-2]' -t idle -r | wc -l) = 2", 180)
    said = as_user(head, "srun -I120 -w 'gpu[1-2]' --gres=gpu:2 sh -c 'echo $SLURM_JOB_ID; nvidia-smi -L'")
    job = next(line for line in said.splitlines() if line.isdigit())
    assert said.count("NVIDIA L4") == 4
    slurm.wait_until_idle(head)
    ran = head.sh(f"grep ' {job} ' /srv/shared/log | sort").splitlines()
    assert ran == [f"{hook} {job} {node}" for hook in ("epilog", "prolog") for node in ("gpu1", "gpu2")]


@pytest.mark.parametrize("system", RELEASES)
class TestPrepare:
    def test_a_root_that_was_captured_from_a_node(self, system):
        root = images.fresh("stateless", system, system, is_captured=True)
        for path, text in CAPTURED.items():
            write(root / path, text)
        assert list(root.glob("etc/ssh/ssh_host_*"))


@pytest.mark.parametrize("system", RELEASES)
class TestConverge:
    def test_the_image_keeps_no_identity_and_no_key(self, system):
        build(LAB, root := FOLDER / system, **SETTINGS, **KEYS[system]).ok()
        patterns = (*CAPTURED, "etc/ssh/ssh_host_*", "var/cache/apt/archives/*.deb")
        assert [path for pattern in patterns for path in root.glob(pattern)] == []
        assert not build(LAB, root, **SETTINGS, **KEYS[system]).ok().changed


class TestVerify:
    @pytest.mark.parametrize("system", RELEASES)
    def test_two_nodes_join_and_run_jobs_with_the_sites_hooks_and_again_after_a_reset(self, system, tmp_path):
        nodes = dict.fromkeys(("gpu1", "gpu2"), f"l4+slurm+stateless@{FOLDER / system}")
        with running("joined", head=f"none+{system}+slurm+with-slurm", **nodes) as lab:
            start_cluster(head := lab["head"], system, tmp_path)  # after the nodes have booted
            assert RELEASES[system] in lab["gpu1"].sh("slurmd -V")
            run_job(head)
            identities = {lab[name].sh("touch /root/mark; cat /etc/machine-id") for name in nodes}
            for name in nodes:
                lab[name].reboot()
            run_job(head)
            identities |= {lab[name].sh("test ! -e /root/mark; cat /etc/machine-id") for name in nodes}
            assert len(identities) == 4
            assert [lab[name].sh("systemctl --failed --no-legend") for name in nodes] == ["", ""]

    @pytest.mark.parametrize("system", RELEASES)
    def test_a_key_stays_in_the_image_only_while_the_site_asks(self, system, tmp_path):
        write(tmp_path / "key", key := bytes(range(128, 255)))
        kept = (root := FOLDER / system) / "etc/munge/munge.key"
        build(LAB, root, slurm_gpu_munge_key_in_image=str(tmp_path / "key"), **SETTINGS).ok()
        assert (kept.read_bytes(), inside(root, "stat", "-c%U %a", "/etc/munge/munge.key")) == (key, "munge 400")
        build(LAB, root, **SETTINGS).ok()
        assert not kept.exists()

    def test_the_guide(self):
        page, checkout = "guides/stateless.md", packaging.clone(FOLDER / "guide")
        (files, gpu_line), (build_it, job) = guides.blocks_of(page, "text"), guides.blocks_of(page, "sh")
        guides.point_at(LAB, checkout)
        base = images.fresh("stateless", "guide-base", is_captured=True)
        run("tar", "--create", "-f", checkout / "base.tar", "-C", base, ".")
        # The lab has other names for the controller and the share.
        (hosts,) = guides.blocks_of(page, "yaml")
        write(checkout / "hosts.yml", hosts.replace(": head", ": head.lab").replace(" /shared/", " /srv/shared/"))
        guides.follow(build_it, checkout)
        booted = f"hgx-h100+slurm+stateless@{checkout / 'node-image'}"
        with running("joined", head="none+slurm+with-slurm", gpu01=booted) as lab:
            head, (slurm_conf, gres_conf) = lab["head"], files.split("# gres.conf")
            head.sh(f"echo {lab['gpu01'].address} gpu01 >>/etc/hosts")
            # The node has fewer cores and less memory than the page's.
            own = "SlurmdParameters=config_overrides\n"
            own += "NodeName=head NodeAddr={head}\nPartitionName=work Nodes=ALL Default=YES\n"
            slurm.set_up_by_hand(head, [head], by_hand.HEAD + own)
            head.sh("cat >>/etc/slurm/slurm.conf", slurm_conf)
            head.write("/etc/slurm/gres.conf", gres_conf)
            head.sh("systemctl restart slurmctld; install -Dm 600 /etc/munge/munge.key /srv/shared/secrets/munge.key")
            wait_for(head, "sinfo -h -N -n gpu01 -t idle -r | grep .", 180)
            said = as_user(head, job)
        guides.assert_shown(gpu_line, said)
        assert len(said.splitlines()) == 8
