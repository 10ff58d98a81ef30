"""remove.yml on a cluster that has grown, where some nodes need a drain. The tests build on each other."""

import json

import pytest

from tests.lab import by_hand, slurm
from tests.lab.by_hand import drained
from tests.lab.client import running
from tests.lab.slurm import as_user, start_job, wait_for
from tests.playing import play
from tests.sites.handmade import each

CONFIG = (
    f"{by_hand.HEAD}SelectTypeParameters=CR_CPU\nGresTypes=gpu\nMaxNodeCount=9\nReconfigFlags=KeepPartInfo\n"
    "NodeName=a,b NodeAddr={a},{b} CPUs=2 Gres=gpu:2\nPartitionName=work Nodes=a,b Default=YES\n"
)
OWN_GRES = "Name=gpu File=/dev/nvidia[0-1] # this node's own\n"
FILES = "cd /etc/slurm; grep -r '' . --exclude='*~' | sort"
RECORD = "/var/lib/gpufleet/record.json"
# A client would not outlive Docker's restart. As a job's would, the one on b ends once its node is drained.
CLIENT = "systemd-run -u client docker events"
ENDING = "until sinfo -h -n b -t drain -o %n | grep b; do sleep 0.3; done; systemctl stop client"
WATCH = "while sleep 0.3; do sinfo -h -n a,b -t drain -o %n | wc -l; done >/root/out-of-service"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running("remove", head="none+with-slurm", **dict.fromkeys("abc", "l4+slurm+with-slurm+with-driver")) as lab:
        each("abc", lambda name: by_hand.driver(lab[name]))
        each("ab", lambda name: (lab[name].install("docker.io"), lab[name].write("/etc/slurm/gres.conf", OWN_GRES)))
        slurm.set_up_by_hand(lab["head"], [lab["a"], lab["b"]], CONFIG)
        lab.sites_own = [lab[name].sh(FILES) for name in ("head", "a", "b")]
        lab["c"].sh("systemctl enable -q --no-reload slurmd munge")
        lab.groups = slurm.inventory(tmp_path_factory.mktemp("remove"), "head", "abc", nvidia_driver_add_repos=False)
        run(lab, "site").ok()
        lab.job = start_job(lab["head"], "-w", "a", "--gres=gpu:1")
        yield lab


def run(lab, playbook, *arguments, **variables):
    played = play(lab.inventory, f"playbooks/{playbook}.yml", *lab.groups, *arguments, variables=variables)
    assert played.output.count("Fleet summary") == 1, played.output
    print(playbook, *arguments, played.output[played.output.index("Fleet summary") :])
    played.summary = " ".join(played.output.partition("Fleet summary")[2].partition("PLAY RECAP")[0].split())
    return played


def test_files_that_the_controller_rejects_are_taken_back(lab):
    head, listing = lab["head"], f"{FILES}; ls /usr/local/bin /var/lib/gpufleet/lock.json 2>/dev/null || true"
    before, record = [lab[name].sh(listing) for name in ("head", *"abc")], head.read(RECORD)
    spoiled = json.loads(record)
    for entry in spoiled["entries"]:
        if entry["name"] == "/etc/slurm/slurm.conf":
            entry["earlier"] += "PartitionName=typo Nodes=nowhere\n"
    head.write(RECORD, json.dumps(spoiled))
    failure = run(lab, "remove").failure
    head.write(RECORD, record)
    assert "The earlier files were restored" in failure
    assert ([lab[name].sh(listing) for name in ("head", *"abc")], drained(head)) == (before, "")


def test_a_busy_node_is_passed_over_and_the_added_one_leaves(lab):
    head = lab["head"]
    each("ab", lambda name: lab[name].sh(CLIENT))
    preview = run(lab, "remove", "--check").ok().summary
    assert f"would wait up to 3600 s for the work in the way: job {lab.job}" in preview
    assert ("would drain c in Slurm, which it leaves" in preview, "done:" in preview, "pending" in preview) == (
        True,
        False,
        False,
    )
    lab["b"].sh(f"systemd-run -u ending sh -c '{ENDING}'")
    head.sh(f"systemd-run -u watch sh -c '{WATCH}'")
    played = run(lab, "remove", gpufleet_drain_timeout=6)
    assert {result["host"] for result in played.results if result["failed"]} == {"a"}
    assert f"still has job {lab.job}" in played.summary
    assert head.sh("systemctl stop watch; sort -n /root/out-of-service | tail -1") == "1"
    assert [lab[name].sh(FILES) for name in ("head", "a", "b")] == lab.sites_own
    assert ["nvidia" in lab[name].docker_info()["Runtimes"] for name in "ab"] == [True, False]
    assert head.sh(f"sinfo -h -o %N; squeue -h -j {lab.job} -o %T").split() == ["a,b", "RUNNING"]
    assert (drained(head), lab["c"].sh("systemctl is-enabled slurmd || pgrep slurmd || true")) == ("", "disabled")
    assert "L4" in as_user(head, "srun -I60 -w b --gres=gpu:2 nvidia-smi -L")
    lab["a"].sh("systemctl stop client")
    actions = run(lab, "remove", "-l", "a").ok().listed("actions")
    assert ("remove /usr/local/bin/gpufleet" in actions, "drain" in " ".join(actions)) == (True, False)


def test_a_dynamic_node_is_deleted_and_a_static_one_leaves_a_partition_that_slurm_keeps(lab):
    head = lab["head"]
    lab["c"].write("/etc/default/slurmd", "SLURMD_OPTIONS=-Z\n")
    lab["c"].sh("systemctl start slurmd")
    wait_for(head, "scontrol show node c | grep DYNAMIC")
    run(lab, "retire", gpufleet_retire="b,c").ok()
    assert (
        head.sh(f"scontrol show nodes | grep -o '^NodeName=.'; squeue -h -j {lab.job} -o %T") == "NodeName=a\nRUNNING"
    )
    assert (lab["a"].read("/etc/slurm/gres.conf"), lab["c"].sh("pgrep -x slurmd || true")) == (OWN_GRES, "")
