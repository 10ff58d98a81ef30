"""Nodes leave a site's cluster, and then gpufleet does, while its jobs run and wait. The tests build on each other."""

import json

import pytest

from tests.lab import by_hand, slurm
from tests.lab.by_hand import drained
from tests.lab.client import running
from tests.lab.slurm import as_user, start_job, submit, wait_for, wait_until_idle
from tests.playing import play

LIVE = ("gpu1", "gpu2", "gpu3")
METRICS = "/var/lib/prometheus/node-exporter/gpufleet.prom"
JOB = "until test -e /srv/shared/go; do sleep 0.3; done"
# n4 and n5 are dead: no slurmd listens on the controller. Only n4 is still in the inventory.
ALL_FIVE = {
    "nodes.conf": "NodeName=n[1-5] NodeHostname=gpu[1-5] NodeAddr={gpu1},{gpu2},{gpu3},{head},{head} CPUs=2 # a\n",
    "topology.conf": "SwitchName=s1 Nodes=n[1-4]\nSwitchName=s2 Nodes=n5\nSwitchName=top Switches=s[1-2]\n",
    "rest": "NodeSet=old Nodes=n[3-5]\nDownNodes=n[4-5] Reason=bad\nPartitionName=work Nodes=n[1-2],old Default=YES\n",
}
THE_LIVE = {
    "nodes.conf": "NodeName=n[1-3] NodeHostname=gpu[1-3] NodeAddr={gpu1},{gpu2},{gpu3} CPUs=2 # a\n",
    "topology.conf": "SwitchName=s1 Nodes=n[1-3]\nSwitchName=top Switches=s1\n",
    "rest": "NodeSet=old Nodes=n3\nPartitionName=work Nodes=n[1-2],old Default=YES\n",
}
TWO = {
    "nodes.conf": "NodeName=n[1-2] NodeHostname=gpu[1-2] NodeAddr={gpu1},{gpu2} CPUs=2 # a\n",
    "topology.conf": "SwitchName=s1 Nodes=n[1-2]\nSwitchName=top Switches=s1\n",
    "rest": 'NodeSet=old Nodes=""\nPartitionName=work Nodes=n[1-2],old Default=YES\n',
}
HEAD = f"{by_hand.HEAD}SelectTypeParameters=CR_CPU\nMinJobAge=3600\nTopologyPlugin=topology/tree\nInclude nodes.conf\n"


class Site:
    def __init__(self, lab, folder):
        self.lab, self.folder, self.head = lab, folder, lab["head"]
        self.addresses = json.loads(lab.inventory.with_name("addresses.json").read_text())
        vacant = f"{self.addresses['head'].rpartition('.')[0]}.250"  # in the lab's own network
        self.hosts = {**dict.fromkeys(LIVE), "gpu4": {"ansible_host": vacant}}

    def run(self, playbook, *arguments, **variables):
        groups = slurm.inventory(self.folder, "head", self.hosts, nvidia_driver_add_repos=False)
        (own := self.folder / "hosts.json").write_text(json.dumps({"slurm_nodes": {"hosts": self.hosts}}))
        played = play(
            self.lab.inventory, f"playbooks/{playbook}.yml", *groups, "-i", own, *arguments, variables=variables
        )
        assert played.output.count("Fleet summary") == 1, played.output
        played.summary = " ".join(played.output.partition("Fleet summary")[2].partition("PLAY RECAP")[0].split())
        print(playbook, *arguments, variables, played.output[played.output.index("Fleet summary") :])
        return played

    def files(self, *names):
        script = "cd /etc/slurm; grep -h '' slurm.conf nodes.conf topology.conf; ls"
        return [self.lab[name].sh(script) for name in names]

    def expected(self, texts):
        own = f"SlurmctldHost=head({{head}})\n{HEAD}{texts['rest']}{texts['nodes.conf']}{texts['topology.conf']}"
        return own.format(**self.addresses) + self.listing

    def nodes(self):
        return self.head.sh("sinfo -h -N -o %N | sort -u").split()

    def states(self):
        return self.head.sh(f"squeue -h -t all -S i -j {','.join(self.jobs)} -O state,restartcnt").split()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running("retire", head="none+with-slurm", **dict.fromkeys(LIVE, "l4+slurm+with-slurm+with-driver")) as lab:
        site = Site(lab, tmp_path_factory.mktemp("retire"))
        for name in ("head", *LIVE):
            for file in ("nodes.conf", "topology.conf"):
                lab[name].write(f"/etc/slurm/{file}", ALL_FIVE[file].format(**site.addresses))
        for name in LIVE:
            by_hand.driver(lab[name])
        slurm.set_up_by_hand(site.head, [lab[name] for name in LIVE], HEAD + ALL_FIVE["rest"])
        site.listing = site.head.sh("ls /etc/slurm")
        site.jobs = [start_job(site.head, "-w", node, "-o", "/dev/null", script=JOB) for node in ("n1", "n2")]
        site.jobs.append(
            submit(site.head, "-N2", f"--dependency=afterok:{site.jobs[0]}", "-o", "/dev/null", script=JOB)
        )
        site.head.sh("scontrol update PartitionName=work MaxTime=7-0; scontrol update NodeName=n2 Weight=7")
        site.busy = ["RUNNING", "0", "RUNNING", "0", "PENDING", "0"]
        yield site


def test_dead_nodes_go_in_or_out_of_the_inventory(site):
    hosts, asked = ("head", *LIVE), {"gpufleet_retire": ["gpu4", "n5"]}
    assert "gpufleet_retire names no node" in site.run("retire").failure
    preview = site.run("retire", "--check", **asked).ok()
    assert site.files(*hosts) == [site.expected(ALL_FIVE)] * 4
    played = site.run("retire", **asked).ok()
    assert (played.status, sorted(played.listed("actions"))) == (0, sorted(preview.listed("actions")))
    assert site.files(*hosts) == [site.expected(THE_LIVE)] * 4
    assert (site.nodes(), site.states()) == (["n1", "n2", "n3"], site.busy)
    assert "is retired, so take it out of slurm_nodes" in played.summary
    assert site.head.sh("sinfo -h -n n2 -o '%l %w'") == "7-00:00:00 7"
    assert not site.run("retire", **asked).ok().changed
    del site.hosts["gpu4"]


def test_a_live_node_goes_once_nothing_needs_it(site):
    site.run("site").ok()
    job = start_job(site.head, "-w", "n3", "--gres=gpu:1")
    waiting = submit(site.head, "-w", "n3", "-H")
    site.head.sh(
        "scontrol create reservation=talk nodes=n3 user=root starttime=now+30days duration=9 flags=ignore_jobs"
    )
    failure = site.run("retire", gpufleet_retire="gpu3").failure
    site.head.sh(f"scancel {waiting}; scontrol delete reservation=talk")
    assert f"by job {waiting}; the reservation talk has n3" in failure
    assert drained(site.head) == ""

    played = site.run("retire", gpufleet_retire="gpu3", gpufleet_drain_timeout=1)
    assert f"n3 still has job {job}" in played.failure
    assert (drained(site.head).split()[:3], site.nodes()) == (["gpu3", "gpufleet", "retire:"], ["n1", "n2", "n3"])
    site.run("retire", "-l", "gpu3", gpufleet_retire="gpu3", gpufleet_drain_timeout=0, gpufleet_drain_kill=True).ok()
    assert (site.nodes(), site.states()) == (["n1", "n2"], site.busy)
    assert site.files("gpu1", "gpu2") == site.files("head") * 2
    assert "n3" not in site.lab["gpu1"].sh("cat /etc/slurm/*.conf")
    assert site.lab["gpu3"].sh("systemctl is-enabled slurmd || systemctl is-active slurmd || true").split() == [
        "disabled",
        "inactive",
    ]
    assert "from which retire.yml has removed it" in site.run("site", "-l", "gpu3").ok().summary
    assert site.nodes() == ["n1", "n2"]


def test_the_hooks_come_out_while_a_job_holds_a_gpu(site):
    site.gpu_job = start_job(site.head, "-w", "n1", "--gres=gpu:1")
    site.lab["gpu1"].sh(f"systemctl start gpufleet-health; grep 'gpufleet_usable 1' {METRICS}")
    before = site.files("head", *LIVE)
    preview = site.run("remove", "--check").ok()
    assert site.files("head", *LIVE) == before
    played = site.run("remove").ok()
    assert sorted(played.listed("actions")) == sorted(preview.listed("actions"))
    assert not [action for action in played.listed("actions") if action.startswith("drain")]
    assert "jobs hold GPUs or other GRES of n1" in played.summary
    assert (site.states(), site.head.sh(f"squeue -h -j {site.gpu_job} -o %T")) == (site.busy, "RUNNING")
    for name in ("head", *LIVE):
        left = f"cat /etc/slurm/*.conf | grep gpumode; ls /usr/local/lib/gpufleet /usr/local/bin/gpufleet {METRICS}"
        assert site.lab[name].sh(f"set +e; ({left}) 2>/dev/null; true") == "", name
    assert "L4" in as_user(site.head, "srun -I60 -w n2 --gres=gpu:1 nvidia-smi -L")


def test_the_rest_comes_out_under_the_other_jobs_and_no_node_comes_back(site):
    site.head.sh(f"scancel {site.gpu_job}")
    wait_for(site.head, f'test -z "$(squeue -h -j {site.gpu_job})"')
    played = site.run("remove").ok()
    assert played.listed("pending") == []
    assert site.files("head", "gpu1", "gpu2") == [site.expected(TWO)] * 3
    assert (site.nodes(), site.states(), drained(site.head)) == (["n1", "n2"], site.busy, "")
    assert site.head.sh("sinfo -h -o %G; ls /var/lib/gpufleet") == "(null)"
    assert not site.run("remove").ok().changed
    site.head.sh("touch /srv/shared/go")
    wait_until_idle(site.head)
    assert site.states() == ["COMPLETED", "0"] * 3
