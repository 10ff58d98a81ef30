"""What the health check does to a real Slurm cluster that was set up by hand."""

import json
import re

import pytest

from tests.lab import by_hand, faults, hardware_faults
from tests.lab.client import running
from tests.lab.slurm import inventory, set_up_by_hand, start_job, submit, wait_for, wait_until_idle
from tests.playing import play
from tests.sites.handmade import each

NODES = ("a", "b", "c", "d")
METRICS = "/var/lib/prometheus/node-exporter/gpufleet.prom"
CONFIG = f"""{by_hand.HEAD}\
PrivateData=nodes
SelectTypeParameters=CR_CPU
GresTypes=gpu
Epilog=/etc/slurm/site-epilog
{"".join(f"NodeName={name} NodeAddr={{{name}}} CPUs=2 Gres=gpu:2{chr(10)}" for name in NODES)}\
PartitionName=work Nodes=ALL Default=YES
"""
VARIABLES = {"slurm_gpu_compute_modes": [], "slurm_gpu_epilog_check": True, "gpu_health_max_drained_percent": 50}
FAULT = "gpus.ecc"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    nodes = dict.fromkeys(NODES, "l4+slurm+with-slurm+with-driver")
    with running("policy", head="none+with-slurm", **nodes) as lab:

        def prepare(name):
            lab[name].write("/etc/slurm/gres.conf", "Name=gpu File=/dev/nvidia[0-1]\n")
            lab[name].write("/etc/slurm/site-epilog", "#!/bin/sh\necho $SLURM_JOB_ID >>/var/log/site-epilog\n")
            lab[name].sh("chmod +x /etc/slurm/site-epilog")
            if name in NODES:
                by_hand.driver(lab[name])

        each(("head", *NODES), prepare)
        set_up_by_hand(lab["head"], [lab[name] for name in NODES], CONFIG)
        folder = tmp_path_factory.mktemp("policy")
        roles = [("slurm_nodes", "gpu_health"), ("all", "slurm_gpu")]
        plays = [
            {"hosts": hosts, "become": True, "gather_facts": False, "roles": [f"gpufleet.core.{role}"]}
            for hosts, role in roles
        ]
        (playbook := folder / "roles.yml").write_text(json.dumps(plays))
        groups = inventory(folder, "head", NODES)
        lab.play = lambda *words, **more: play(lab.inventory, playbook, *groups, *words, variables=VARIABLES | more)
        lab.play().ok()
        yield lab


@pytest.fixture
def lab(cluster):
    yield cluster
    cluster["head"].sh("scancel -u admin")
    reset = "rm -f /run/lab/modes/*.ecc /var/lib/gpufleet/health.json /run/gpufleet/after-job/capped"
    each(NODES, lambda name: cluster[name].sh(reset))
    wait_until_idle(cluster["head"])
    cluster["head"].sh(
        "for n in $(sinfo -h -N -t drain -o %N); do scontrol update NodeName=$n State=RESUME; done; "
        "scontrol update NodeName=a,b,c,d Comment="
    )


def plant(node):
    """A row of the memory that could not be remapped."""
    node.sh("echo 0 0 1 >/run/lab/modes/0.ecc")


def mend(node):
    node.sh("rm /run/lab/modes/*.ecc")


def shown(lab, name):
    """Whether the node is drained, with its reason and its comment."""
    text = lab["head"].sh(f"scontrol show node {name}")
    reason, comment = (re.search(rf"^ +{key}=(.*?)(?: \[.*\])?$", text, re.M) for key in ("Reason", "Comment"))
    is_drained = bool(re.search(r" State=\S*DRAIN", text))
    return is_drained, reason[1] if is_drained else "", comment[1] if comment else ""


def check(lab, name="a"):
    """Run the timer's unit, and give the reason if the node is drained."""
    lab[name].sh("systemctl reset-failed; systemctl start gpufleet-health")
    return shown(lab, name)[1]


def state(node):
    return node.sh(f"grep -oP 'gpufleet_health_state{{state=\"\\K\\w+' {METRICS}")


def test_a_fault_drains_the_node_names_the_gpu_and_spares_the_job(lab):
    head, node = lab["head"], lab["a"]
    job = start_job(head, "-w", "a", "--gres=gpu:2")
    gpu = json.loads(node.sh("gpufleet doctor --json || true"))["gpus"][1]
    assert (check(lab), state(node)) == ("", "in_service")
    hardware_faults.recovery_action(node, 1)
    try:
        reason = check(lab)
        assert re.match(rf"gpufleet health: gpus\.\w+: GPU 1 at {gpu['bus_id']}, serial {gpu['serial']}: ", reason)
        assert (gpu["serial"].isdigit(), state(node)) == (True, "drained")
        assert "a stays ALLOCATED+DRAIN" in node.sh("gpufleet slurm health").replace("MIXED", "ALLOCATED")
        hardware_faults.refuse(node, 1, hardware_faults.LOST, "handle")
        assert f"gpus.lost: GPU {gpu['bus_id']}, last serial {gpu['serial']}: " in check(lab)
    finally:
        hardware_faults.mend(node)
    assert check(lab) == ""
    assert head.sh(f"squeue -h -j {job} -O state,restartcnt").split() == ["RUNNING", "0"]


def test_a_node_that_keeps_failing_stays_drained_until_an_administrator_resumes_it(lab):
    node = lab["a"]
    for note in ("", "; failure 2 in a row"):
        plant(node)
        assert re.fullmatch(f"gpufleet health: {FAULT}: [^;]*{note}", check(lab))
        node.sh("rm /var/lib/gpufleet/health.json /run/lab/modes/*.ecc")  # as a stateless node's reboot does
        assert check(lab) == ""
    plant(node)
    assert (held := check(lab)).endswith("; failure 3 in a row; stays drained")
    node.sh("rm /var/lib/gpufleet/health.json /run/lab/modes/*.ecc; systemctl restart gpufleet-slurm-gate")
    assert (check(lab), state(node)) == (held, "held")
    lab["head"].sh("scontrol update NodeName=a State=RESUME")
    plant(node)
    assert re.fullmatch(f"gpufleet health: {FAULT}: [^;]*", check(lab))
    mend(node)
    assert check(lab) == ""


def test_the_epilog_drains_before_the_next_job_and_spares_the_others(lab):
    head, node = lab["head"], lab["b"]
    assert "gpufleet/prolog" not in head.read("/etc/slurm/slurm.conf")
    neighbour, sound = (start_job(head, "-w", "b", "--gres=gpu:1") for _ in range(2))
    last, waiting = (submit(head, "-w", "b", "--gres=gpu:1") for _ in range(2))
    head.sh(f"scancel {sound}")
    wait_for(head, f"squeue -h -j {last} -t running | grep -q .")
    plant(node)
    head.sh(f"scancel {last}")
    wait_for(head, f"! squeue -h -o %i | grep -x {last}")
    assert shown(lab, "b")[1].startswith(f"gpufleet health: {FAULT}: GPU ")
    assert head.sh(f"squeue -h -j {neighbour},{waiting} -S i -o %T").split() == ["RUNNING", "PENDING"]
    assert {sound, last} <= set(node.read("/var/log/site-epilog").split())
    mend(node)
    assert check(lab, "b") == ""
    wait_for(head, f"squeue -h -j {waiting} -t running | grep -q .")


def test_a_driver_that_does_not_answer_holds_no_epilog_and_is_left_to_the_timer(lab):
    head, node = lab["head"], lab["d"]
    job = start_job(head, "-w", "d")
    faults.run(node, r"""change 's/"faults": \[/&"hung", /' /etc/lab/hardware.json; lab-refresh""")
    try:
        head.sh(f"scancel {job}")
        wait_until_idle(head)
        assert not shown(lab, "d")[0]
        assert node.sh("systemctl is-active gpufleet-health || systemctl stop gpufleet-health") == "activating"
    finally:
        faults.run(node, faults.HANGS["NVML"].mend)
    wait_for(node, "journalctl -t gpufleet -p warning | grep 'gpufleet-health.service now checks the node in full'")


@pytest.mark.parametrize("comment", ["", "rack 7, it's the site's"])
def test_the_cap_holds_when_all_nodes_fail_at_once(lab, comment):
    head = lab["head"]
    head.sh(f'scontrol update NodeName=a,b,c,d Comment="{comment}"')
    each(NODES, lambda name: plant(lab[name]))
    # Each node's scontrol waits at its first update for all the others, so all four have seen an empty cap.
    meeting = (
        '#!/bin/sh\ncase "$1" in update) touch /srv/shared/met-$(hostname)\n'
        "timeout 60 sh -c 'until test $(ls /srv/shared/met-* | wc -l) = 4; do sleep 0.05; done';; esac\n"
        'exec /usr/bin/scontrol.real "$@"\n'
    )
    wrap = "mv /usr/bin/scontrol{,.real}; cat >/usr/bin/scontrol; chmod +x /usr/bin/scontrol"
    each(NODES, lambda name: lab[name].sh(wrap, meeting))
    try:
        each(NODES, lambda name: check(lab, name))
    finally:
        each(NODES, lambda name: lab[name].sh("mv /usr/bin/scontrol{.real,}"))
    assert head.sh("ls /srv/shared/met-* | wc -l; rm /srv/shared/met-*") == "4"
    found = {name: shown(lab, name) for name in NODES}
    drained, left = ([name for name in NODES if found[name][0] is is_drained] for is_drained in (True, False))
    assert len(drained) == 2, found
    for name in drained:
        assert re.fullmatch(f"gpufleet health: {FAULT}: [^;]*", found[name][1])
        assert found[name][2] == comment
    for name in left:
        assert found[name][2] == (comment or f"gpufleet health: NOT DRAINED, as the cap is reached: {FAULT}")
        assert state(lab[name]) == "capped"
        wait_for(lab[name], "journalctl -t gpufleet -p crit | grep 'NOT DRAINED.*may drain 2 of the 4 nodes with GPUs'")
    # The gate and the epilog are under the cap too.
    lab[left[0]].sh("systemctl restart gpufleet-slurm-gate")
    head.sh(f"srun -w {left[0]} true")
    wait_until_idle(head)
    assert not shown(lab, left[0])[0]
    mend(lab[drained[0]])
    assert check(lab, drained[0]) == ""
    assert [bool(check(lab, name)) for name in left] == [True, False]
    assert shown(lab, left[0])[2] == comment


def test_a_sites_severities_and_its_own_resuming_reach_the_timer_the_gate_and_the_epilog(lab):
    head, node = lab["head"], lab["c"]
    severities = {FAULT: "warning", "xid.13": "error"}
    lab.play("--limit", "c", gpu_health_resume=False, gpufleet_doctor_severity=severities).ok()

    def after_job():
        head.sh("srun -w c true")
        wait_until_idle(head)

    ways = (lambda: check(lab, "c"), lambda: node.sh("systemctl restart gpufleet-slurm-gate"), after_job)
    plant(node)
    for way in ways:
        way()
        assert not shown(lab, "c")[0]
    hardware_faults.xid(node, 1, 13, "pid=7, name=a, Graphics Exception: ESR 0x404600=0x80000002")
    try:
        for way in ways:
            head.sh("scontrol update NodeName=c State=UNDRAIN || true")
            way()
            assert re.fullmatch(r"gpufleet health: gpus.xid: GPU 1 .*; stays drained", shown(lab, "c")[1])
    finally:
        hardware_faults.mend(node)
    node.sh("gpufleet slurm health --ignore gpus")  # without the site's options
    assert check(lab, "c").endswith("; stays drained")


def test_turning_the_check_off_leaves_the_sites_epilog(lab):
    lab.play(slurm_gpu_epilog_check=False).ok()
    assert re.findall(r"^Epilog=.*", lab["a"].read("/etc/slurm/slurm.conf"), re.M) == ["Epilog=/etc/slurm/site-epilog"]
