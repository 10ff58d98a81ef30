"""The guides' commands and the example inventories, on the lab. The image's guide runs in the scenario `image`."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import conda, guides, packaging, toolchains
from tests.lab.cache import SOURCE
from tests.lab.client import CHECKOUT, running

NODES = {"head": "none", "gpu01": "hgx-h100+slurm", "gpu02": "hgx-b200+slurm", "desk": "l4"}
# So that the tests need no registry.
PULL_PROBE = "docker import http://mirror.lab/probe.tar probe\nsudo docker run"
AT_DESK = (
    f"cd /root/gpufleet; export LC_ALL=C.UTF-8 PATH=$PATH:{toolchains.ON_NODE} IMAGE=probe SITE=file:///srv/site\n"
)
COMMIT = "git add -A; git -c user.name=x -c user.email=x commit -qm x"


def follow_at_desk(lab, scratch):
    desk, checkout = lab["desk"], packaging.clone(scratch)
    guides.point_at(lab, checkout)
    desk.copy_in(checkout, "/root/gpufleet")
    toolchains.put_on(desk, "newest")
    desk.install("git")
    return desk.sh(AT_DESK + guides.script("guides/workstation.md").replace("sudo docker run", PULL_PROBE))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running("guides", **NODES) as lab, ThreadPoolExecutor() as pool:
        lab.at_desk = (
            pool.submit(follow_at_desk, lab, tmp_path_factory.mktemp("desk")) if conda.is_available() else None
        )
        lab.checkout = packaging.clone(tmp_path_factory.mktemp("checkout"))
        guides.point_at(lab, lab.checkout)
        commands = guides.script("guides/slurm.md")
        preview, lab.refusals = commands.partition("--diff")[0] + "|| :", []
        for learners in (["head"], ["gpu01", "gpu02"]):
            lab.refusals.append(guides.follow(preview, lab.checkout))
            for name in learners:
                lab[name].sh("cat >> /etc/hosts", "".join(f"{lab[one].address} {one}\n" for one in NODES))
        lab.slurm_output = guides.follow(commands, lab.checkout)
        yield lab


@pytest.fixture
def desk(lab):
    if not lab.at_desk:
        pytest.skip("micromamba is missing")
    lab.at_desk.result()
    return lab["desk"]


def test_slurm(lab):
    assert lab.slurm_output.count("(UUID: GPU-") == 2
    assert "3 nodes: 2 ok, 1 without a GPU" in lab.slurm_output
    guides.assert_shown("".join(guides.blocks_of("guides/slurm.md", "text")), lab.slurm_output)
    assert "gpu02" in (lab.checkout / "gpufleet-report/doctor.html").read_text()


def test_a_name_that_only_ssh_knows_is_refused(lab):
    assert "finds no address for gpu01, so no file of Slurm's was changed" in lab.refusals[0]
    assert "gpu01 finds no address for Slurm's controller, head" in lab.refusals[1]


def test_mitogen_finds_and_mends_drift(lab):
    commands = guides.blocks((CHECKOUT / "docs/scale.md").read_text(), "sh")[0].removeprefix("pip install mitogen\n")
    lab["gpu01"].sh("systemctl stop nvidia-fabricmanager")
    assert guides.follow(commands, lab.checkout).count("changed=0") == 2
    lab["gpu01"].sh("systemctl is-active nvidia-fabricmanager")
    guides.follow(f"{commands.strip()} --limit gpu01 -e slurm_gpu_shards=2", lab.checkout)
    assert "shard:16" in lab["gpu02"].read("/etc/slurm/slurm.conf"), "a host outside the play was not reached"


def test_workstation(lab, desk):
    assert lab.at_desk.result().count("NVIDIA L4 (UUID") == 2
    guides.assert_shown(*guides.Page("workstation.md").samples, lab.at_desk.result())


def test_pull_applies_the_repository_mends_drift_and_leaves_other_hosts_alone(desk):
    hosts = {"slurm_controllers": {"hosts": {"head": None}}, "slurm_nodes": {"hosts": {"desk": None, "gpu01": None}}}
    desk.write(
        "/srv/site/hosts.yml", json.dumps({**hosts, "all": {"vars": {"gpu_config_settings": [{"power_limit": 300}]}}})
    )
    desk.sh("cp -r /root/gpufleet/{group_vars,examples/pull/{local.yml,ansible.cfg}} /srv/site")
    desk.sh(f"cd /srv/site; git init -q; {COMMIT}")
    assert "failed=0" in desk.sh(AT_DESK + guides.script("guides/pull.md"))
    assert desk.sh("systemctl is-active site-pull.timer; grep -h . /run/lab/state/*.power").split() == [
        "active",
        *["300000"] * 2,
    ]
    desk.sh("systemctl stop site-pull.timer; rm /run/cdi/nvidia.yaml")
    desk.sh("systemctl start site-pull; test -s /run/cdi/nvidia.yaml")

    desk.write("/var/lib/gpufleet/upgrade.json", json.dumps({"format": 1, "has_begun": True}, indent=2))
    desk.sh("rm /run/cdi/nvidia.yaml; systemctl start site-pull; test ! -e /run/cdi/nvidia.yaml")
    desk.sh("rm /var/lib/gpufleet/upgrade.json; journalctl --sync; journalctl -u site-pull | grep 'upgrade has begun'")

    desk.sh(f"cd /srv/site; sed -i s/desk/other/ hosts.yml; {COMMIT}; ! systemctl start site-pull")
    desk.sh(f"cd /srv/site; test ! -e /run/cdi/nvidia.yaml; sed -i s/other/desk/ hosts.yml; {COMMIT}")
    desk.sh("systemctl start site-pull; test -s /run/cdi/nvidia.yaml")

    step = {"gpufleet.core._step": {"name": "remove.survey"}, "delegate_to": "head"}
    desk.write("/srv/site/local.yml", json.dumps([{"hosts": "all", "gather_facts": False, "tasks": [step]}]))
    desk.sh(f"cd /srv/site; {COMMIT}; ! systemctl start site-pull; journalctl --sync")
    assert "A step for head would run on desk" in desk.sh("journalctl -u site-pull")


def test_a_reboot_is_left_to_whoever_sits_at_the_machine(desk):
    asked = """-e '{nvidia_driver_skip_reboot: false, nvidia_driver_module_params: "options nvidia NVreg_X=1"}'"""
    assert "Ansible itself runs on this node" in " ".join(
        desk.sh(f"{AT_DESK}ansible-playbook -i hosts.yml site.yml {asked}").split()
    )
    refused = desk.attempt(f"{AT_DESK}ansible-playbook -i hosts.yml playbooks/upgrade.yml -e gpu_upgrade_reboot=true")
    assert "cannot reboot the node" in refused.stdout


def check_gpu(lab, name):
    tools = CHECKOUT / ".venv"
    said = guides.follow(
        f"make check-gpu VENV={tools} -o {tools}/tool-libraries HOST={name} || echo FAILED", lab.checkout
    )
    return said, (lab.checkout / "dist/gpu-profile.json").read_text()


@pytest.mark.parametrize(("name", "kind"), [("gpu01", "hgx-h100"), ("gpu02", "hgx-b200")])
def test_check_gpu_changes_nothing_and_gives_the_profile_that_the_node_was_made_from(lab, name, kind):
    before, (said, text) = lab[name].fingerprint(), check_gpu(lab, name)
    assert ("agree on 90 values, and differ on 0" in said, "FAILED" in said) == (True, False), said
    assert lab[name].fingerprint() == before
    profile = json.loads(text)
    assert (profile.pop("format"), len(profile.pop("seen")["gpus"])) == (1, 8)
    assert profile == json.loads((SOURCE / f"profiles/{kind}.json").read_text())
    assert not [
        secret for secret in (name, *lab[name].sh(r"nvidia-smi -L | grep -oP 'GPU-\K\w+'").split()) if secret in text
    ]


def test_check_gpu_names_a_difference_and_keeps_the_profile_on_a_host_without_gpus(lab):
    node = lab["gpu02"]
    node.write("/usr/local/bin/nvidia-smi", '#!/bin/sh\n/usr/bin/nvidia-smi "$@" | sed s/number.2/number\\>9/\n')
    node.sh("chmod +x /usr/local/bin/nvidia-smi")
    said, profile = check_gpu(lab, "gpu02")
    node.sh("rm /usr/local/bin/nvidia-smi")
    assert ("DIFFERS 0000:1b:00.0: minor is 2 in gpu_facts, and 9 in nvidia-smi" in said, "FAILED" in said) == (
        True,
        True,
    )
    said, kept = check_gpu(lab, "head")
    assert ("No GPU answers" in said, "FAILED" in said, kept) == (True, True, profile)
