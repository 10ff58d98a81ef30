"""slurm_gpu_topology on clusters that were set up by hand, with real Slurm, ibnetdiscover and ibsim."""

import json
import os
import re

import pytest

from tests import fabrics
from tests.lab import hardware_faults, ibsim, rdma
from tests.lab.client import running
from tests.lab.slurm import as_user, start_job, submit, wait_for, wait_until_idle
from tests.newer_daemons import from_testing, require_newer
from tests.playing import play
from tests.sites.handmade import PARTITION, SHAPE, Site, each

NODES = "abcd"
ROLE = {"playbook": "tests/sites/role.yml"}
STEPS = "srun sh -c 'until test -e /srv/shared/go; do sleep 0.2; done' && srun true"
GRANTED = "SwitchName=rack1 Nodes=a,b  # by hand\nInclude more-topology.conf\n"
INCLUDED = "SwitchName=rack2 Nodes=c,d\nSwitchName=top Switches=rack[1-2]\n"
IN_YAML = """\
- topology: own
  cluster_default: true
  tree:
    switches:
      - {{switch: top, children: "rack[1-2]"}}
      - {{switch: rack1, nodes: "a,b"}}
      - {{switch: rack2, nodes: "c,d"}}
"""


@pytest.fixture(scope="module", params=["stable", "newer"])
def lab(request):
    nodes = {"head": "none+cluster+with-slurm", **dict.fromkeys(NODES, "l4+cluster+slurm+with-slurm+with-driver")}
    if is_newer := request.param == "newer":
        require_newer()
        nodes["head"] += "+newer"
    with running(f"topology{os.getpid()}", **nodes) as lab:
        lab.names, lab.is_newer = list(nodes), is_newer
        if is_newer:
            each(lab.names, lambda name: from_testing(lab[name], "slurmd slurmctld slurm-client munge"))
        play(lab.inventory, "playbooks/node.yml", variables={"gpu_runtime_install_docker": False}).ok()
        yield lab


@pytest.fixture
def site(lab, tmp_path):
    site = Site(lab, tmp_path)
    site.variables = {"slurm_gpu_compute_modes": []}
    each(lab.names, lambda name: lab[name].sh("rm -f /var/lib/gpufleet/record.json /run/lab/state/*.cl*"))
    return site


@pytest.fixture
def fabric(site):
    """Neighbours by name, which Slurm pairs by itself, are on different leaves. Only b can read the fabric."""
    fabric = fabrics.rail_optimised(["a", "c", "b", "d"], rails=2, per_leaf=2)
    fabric.describe_as_the_vendor()
    each(NODES, lambda name: rdma.add_rails(site[name], [fabric.guid(name, rail) for rail in range(2)]))
    ibsim.start(site["b"], fabric)
    return fabric


def records(names=NODES):
    return "".join(f"NodeName={name} NodeAddr={{{name}}} {SHAPE}\n" for name in names)


def groups(site):
    """The nodes of each leaf or block, as the controller has them."""
    rows = [dict(word.partition("=")[::2] for word in row.split()) for row in shown(site)]
    lists = [row["Nodes"] for row in rows if "BlockName" in row or ("SwitchName" in row and "Switches" not in row)]
    return sorted(" ".join(sorted(site.head.sh(f"scontrol show hostnames {names}").split())) for names in lists)


def shown(site):
    return site.head.attempt("scontrol show topology").stdout.splitlines()


def pair(site):
    return " ".join(sorted(as_user(site.head, "srun -N2 --immediate=20 printenv SLURMD_NODENAME").split()))


def keep_busy(site, running_on, waiting_for):
    """A job with a step on several nodes, and a held one that names others."""
    site.jobs = [
        start_job(site.head, "-w", running_on, "-o", "/dev/null", script=STEPS),
        submit(site.head, "--hold", "-w", waiting_for, "-o", "/dev/null", script="srun true"),
    ]


def let_go(site):
    site.head.sh(f"scontrol release {site.jobs[-1]}; touch /srv/shared/go")
    wait_until_idle(site.head)
    ends = site.head.sh(f"squeue -h -t all -j {','.join(site.jobs)} -O state,restartcnt").split()
    assert ends == ["COMPLETED", "0"] * len(site.jobs)
    site.head.sh("rm /srv/shared/go")


def join_domains(site):
    each(NODES, lambda name: rdma.take_away(site[name]))
    for name, clique in zip(NODES, (1, 2, 1, 2)):
        hardware_faults.set_states(site[name], "all", {"cluster": 0xA5, "clique": clique})
        site[name].sh("for minor in 0 1; do echo 3 >/run/lab/modes/$minor.fabric; done")


def said(played):
    return " ".join(played.listed("summary"))


def test_the_cabling_becomes_a_tree_under_jobs_and_follows_it(site, fabric):
    config = (
        f"SlurmctldParameters=enable_configless\n{records('abc')}NodeName=n4 NodeHostname=d NodeAddr={{d}} {SHAPE}\n"
    )
    config += "NodeName=later NodeAddr={a} Port=7001 State=FUTURE\n"
    site.build(config + PARTITION, NODES, options={"c": f"--conf-server={site.addresses['head']}"})
    assert pair(site) == "a b"
    keep_busy(site, "a,b,c,n4", "a,n4")
    site.variables["slurm_gpu_topology"] = "discover"

    played = site.converge("-l", "a", **ROLE)
    assert "+SwitchName=other Nodes=later" in played.preview.output
    assert "reconfigure Slurm, keeping its jobs" in played.listed("actions")
    assert groups(site) == ["a c", "b n4", "later"]
    assert pair(site) in ("a c", "b n4")
    tree = site.read("head", "topology.conf")
    assert {site.read(name, "topology.conf") for name in "abd"} == {tree}
    assert site["c"].sh("test ! -e /etc/slurm/topology.conf; cat /run/slurm/conf/topology.conf") == tree.strip()

    # A wrong cable, a cable that is down, and a node that is off.
    fabric.move("c", 1, "su2-leaf1")
    fabric.unplug("d", 0)
    fabric.unplug("d", 1)
    ibsim.start(site["b"], fabric)
    site.host_variables["d"] = {"ansible_port": 1, "ansible_ssh_extra_args": "-o ControlPath=none"}
    played = site.run("-l", "head,a,b,c").ok()
    summary = played.output[played.output.index("Fleet summary") :]
    assert re.search(r"\bc +its rail 1 .* but on its neighbours that port goes to", summary), summary
    assert "d could not be asked" in summary
    assert site.read("head", "topology.conf") == tree

    # The reader sees no port of d, which says that its links are up.
    site.host_variables["d"] = {}
    played = site.run(**ROLE).ok()
    assert not played.changed
    assert "stays as it is" in said(played)
    assert "read only in part" in said(played)

    recabled = fabrics.rail_optimised(["a", "c", "b", "d"], rails=2, per_leaf=2)
    for rail in range(2):
        recabled.move("d", rail, f"su1-leaf{rail}")
    ibsim.start(site["b"], recabled)
    site.run(**ROLE).ok()
    assert groups(site) == ["a c n4", "b", "later"]
    let_go(site)


def test_a_prune_takes_a_tree_out_under_jobs_and_blocks_without(site):
    config = f"SlurmctldParameters=enable_configless\n{records()}{PARTITION}"
    site.build(config, NODES, options={"c": f"--conf-server={site.addresses['head']}"})
    before = site.read("b")
    keep_busy(site, "a,b,c,d", "a,d")
    site.host_variables = {name: {"slurm_gpu_switch": "rack1"} for name in "ac"}
    site.run("-l", "a", slurm_gpu_topology="inventory", **ROLE).ok()
    assert groups(site) == ["a c", "b d"]
    site.host_variables = {}

    def is_as_before():
        each(("head", *NODES), lambda name: site[name].sh("test ! -e /etc/slurm/topology.conf"))
        return (site.read("b"), groups(site)) == (before, [])

    site.converge("-l", "a", gpufleet_prune=True, **ROLE)
    assert is_as_before()
    let_go(site)

    join_domains(site)
    site.run("-l", "a", slurm_gpu_topology="discover", **ROLE).ok()
    assert "BlockName" in shown(site)[0]
    assert pair(site) in ("a c", "b d")
    site.run("-l", "a", gpufleet_prune=True, **ROLE).ok()
    assert is_as_before()
    assert pair(site) == "a b"


def test_nvlink_domains_become_blocks_that_nodes_join_and_leave(site):
    join_domains(site)
    site.build(records() + PARTITION, NODES)
    assert pair(site) == "a b"
    keep_busy(site, "a,b", "a,d")
    site.variables["slurm_gpu_topology"] = "discover"

    played = site.run(**ROLE).ok()
    assert not played.changed
    assert "as blocks. That change is unsafe while Slurm has jobs" in said(played)
    let_go(site)
    site.converge(**ROLE)
    assert groups(site) == ["a c", "b d"]
    assert "BlockSizes=2\n" in site.read("d", "topology.conf")
    assert pair(site) in ("a c", "b d")
    assert len(as_user(site.head, "srun -N4 --immediate=20 hostname").split()) == 4

    keep_busy(site, "a,c", "a,c")
    site.head.sh(f"scancel {site.jobs.pop()}")
    site.run(playbook="playbooks/retire.yml", gpufleet_retire="d").ok()
    assert groups(site) == ["a c", "b"]
    site["d"].sh("systemctl enable -q --no-reload slurmd")
    site.host_variables["d"] = {"slurm_gpu_rejoin": True}
    site["d"].sh("rm /etc/slurm/*.conf; systemctl reset-failed; systemctl restart slurmd --no-block")
    site.run("-l", "d", **ROLE).ok()
    assert groups(site) == ["a c", "b d"]
    assert as_user(site.head, "srun -w d --immediate=20 hostname") == "d"
    site.jobs.append(submit(site.head, "--hold", "-o", "/dev/null", script="true"))
    let_go(site)


def test_the_inventory_gives_a_tree_and_a_dynamic_node_its_place(site):
    options = {"d": "-Z --conf 'Gres=gpu:2'"}
    site.build(f"MaxNodeCount=8\nTreeWidth=65533\n{records('abc')}{PARTITION}", NODES, options=options)
    keep_busy(site, "a,d", "b,c")
    site.variables["slurm_gpu_topology"] = "inventory"
    site.host_variables = {name: {"slurm_gpu_switch": "row1:rack1"} for name in "ac"}
    site.host_variables["b"] = {"slurm_gpu_switch": "rack2"}
    assert "slurm_gpu_topology_with_dynamic_nodes" in said(site.run(**ROLE).ok())
    assert groups(site) == []

    site.variables["slurm_gpu_topology_with_dynamic_nodes"] = True
    site.run("-l", "a", **ROLE).ok()
    assert groups(site) == ["a c", "b", "d"]
    assert as_user(site.head, "srun -w a --immediate=20 printenv SLURM_TOPOLOGY_ADDR") == "root.row1.rack1.a"
    let_go(site)

    site["d"].sh("systemctl stop slurmd")
    site.head.sh("scontrol delete NodeName=d; scontrol reconfigure")
    wait_for(site.head, "sinfo -h")
    site["d"].sh("systemctl start slurmd")
    wait_for(site.head, "sinfo -h -n d -t idle -o %N | grep -x d")
    assert "reconfigure Slurm, keeping its jobs" in site.run(**ROLE).ok().listed("actions")
    assert as_user(site.head, "srun -w d --immediate=20 hostname") == "d"
    assert not site.run(**ROLE).ok().changed

    listed = site.scratch / "needs.json"
    site.run("-l", "a", playbook="playbooks/needs.yml", slurm_gpu_topology="discover", gpufleet_needs_file=str(listed))
    assert "infiniband-diags" in json.dumps(json.loads(listed.read_text()))


def test_a_sites_own_is_compared_and_replaced_only_on_request(site, fabric):
    files = {"topology.conf": GRANTED, "more-topology.conf": INCLUDED}
    if site.lab.is_newer:
        files = {"topology.yaml": IN_YAML}
    name, text = next(iter(files.items()))
    site.build(f"TopologyPlugin=topology/tree\n{records()}{PARTITION}", NODES, files=files)
    keep_busy(site, "a,b", "a,d")
    site.variables["slurm_gpu_topology"] = "discover"

    played = site.run(**ROLE).ok()
    assert not played.changed
    assert "is the site's own, and groups" in said(played)
    assert "differently from the switches that were found" in said(played)

    site.run(slurm_gpu_overwrite_topology=True, **ROLE).ok()
    assert groups(site) == ["a c", "b d"]
    assert site.read("head", f"{name}.*~") == text.format()
    assert not site.run(**ROLE).ok().changed

    played = site.run(playbook="playbooks/remove.yml", gpufleet_drain_timeout=1)
    assert "jobs may depend on the topology" in " ".join(played.listed("pending")), played.output
    let_go(site)
    site.run(playbook="playbooks/remove.yml").ok()
    assert groups(site) == ["a b", "c d"]
    assert {site.read(host, name) for host in ("head", *NODES)} == {text.format()}
