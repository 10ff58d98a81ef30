"""The role pyxis on real Slurm that was set up by hand, with the stand-ins for Pyxis and Enroot."""

import json
import shlex

import pytest

from tests import imaging
from tests.lab import by_hand, enroot, images, pyxis, slurm
from tests.lab.client import running
from tests.lab.slurm import as_user, start_job, wait_for, wait_until_idle
from tests.newer_daemons import from_testing, require_newer
from tests.playing import module, play, tasks

HEAD, NODE = "none+cluster+with-slurm", "none+cluster+slurm+with-slurm"
PLUGIN, STACK = "/usr/local/lib/gpufleet-pyxis/spank_pyxis.so", "/etc/slurm/plugstack.conf"
IMAGE = "/srv/shared/probe.sqsh"
SITES_STACK = "# The site's own\ninclude plugstack.conf.d/*\n"
DEBIANS_STACK = "include /etc/slurm/plugstack.conf.d/*.conf\n"
WHERE = "sh -c 'test -e /etc/debian_version && echo host || echo container'"
DAEMONS = "pidof slurmctld slurmd || true"


def roles(lab, names, *arguments, **variables):
    steps = [{"import_role": {"name": f"gpufleet.core.{name}"}} for name in names.split()]
    return tasks(lab.inventory, "all", steps, *lab.groups, *arguments, variables={**lab.offered, **variables})


def playbook(lab, name, *arguments, **variables):
    return play(lab.inventory, name, *lab.groups, *arguments, variables={**lab.offered, **variables})


def prepare(lab, folder, nodes):
    lab.groups = slurm.inventory(folder, "head", nodes, slurm_gpu_compute_modes=[])
    lab.offered = {**pyxis.offer(lab["head"]), **enroot.offer(lab)}
    enroot.make_image(lab["head"], IMAGE, variables=())


def attempt(node, script):
    return node.attempt(f"runuser -l admin -c {shlex.quote(script)}")


def findings(node):
    (result,) = module(node, "gpu_doctor").ok().results
    return {one["id"]: one for one in result["report"]["findings"] if one["check"] == "pyxis"}


def assert_plain_jobs_run(head, node):
    assert as_user(head, f"srun -w {node.name} echo plain") == "plain"
    as_user(head, f"sbatch --wait -w {node.name} -o /dev/null --wrap 'srun true'")


@pytest.fixture(scope="class")
def site(tmp_path_factory):
    with running("pyxis", head=HEAD, a=NODE, b=NODE) as lab:
        by_hand.cluster(lab["head"], [lab["a"], lab["b"]])
        for name in ("head", "a", "b"):
            lab[name].write(STACK, SITES_STACK)
        prepare(lab, tmp_path_factory.mktemp("groups"), ["a", "b"])
        yield lab


class TestOnASitesCluster:
    def test_a_preview_and_the_list_of_needs_change_nothing(self, site):
        preview = roles(site, "pyxis", "--check").ok().of("a").listed("actions")
        assert preview[1:] == ["build Pyxis for Slurm 24.11", "create /run/pyxis", f"edit {STACK}"]
        assert preview[0].startswith("install gcc libc6-dev make libslurm-dev=24.11")
        (needs,) = roles(site, "pyxis", "--check", "-l", "a", __gpufleet_lists_needs=True).ok().listed("needs")
        assert needs["packages"] == ["gcc", "libc6-dev", "make", "libslurm-dev", site.offered["pyxis_source_url"]]
        assert site["a"].sh(f"cat {STACK}; ls /run/pyxis {PLUGIN} /usr/bin/gcc || true") == SITES_STACK.strip()

    def test_it_is_not_turned_on_while_a_node_would_run_containers_bare(self, site):
        (pending,) = roles(site, "pyxis", "-l", "head,a").ok().listed("pending")
        assert pending.startswith("turning Pyxis on, since b would run a container's job on the bare host.")
        assert {site[name].read(STACK) for name in ("head", "a")} == {SITES_STACK}

    def test_it_is_installed_under_a_job_with_no_restart(self, site):
        head, hosts = site["head"], [site[name] for name in ("head", "a", "b")]
        roles(site, "slurm_gpu", gpufleet_pyxis=True).ok()
        job, before = start_job(head, "-w", "a"), [host.sh(DAEMONS) for host in hosts]
        assert not roles(site, "pyxis").ok().listed("pending")
        assert [host.sh(DAEMONS) for host in hosts] == before
        assert {host.read(STACK) for host in hosts} == {f"{SITES_STACK}optional {PLUGIN}\n"}
        assert head.sh(f"squeue -h -j {job} -o %T; scancel {job}") == "RUNNING"
        assert list(findings(site["a"])) == ["pyxis.no_enroot"]
        assert attempt(head, f"srun -w a --container-image={IMAGE} {WHERE}").stdout == ""

    def test_a_job_runs_in_its_image_on_two_nodes(self, site):
        roles(site, "enroot", "-l", "a,b", gpufleet_pyxis=True).ok()
        flags = f"--container-image={IMAGE} --container-mounts=/srv/shared:/data"
        script = "sh -c 'test ! -e /etc/debian_version -a -e /data/probe.sqsh && echo $SLURM_PROCID $WORD'"
        said = as_user(site["head"], f"WORD=hello srun -N2 -n4 {flags} {script}")
        assert sorted(said.splitlines()) == [f"{rank} hello" for rank in range(4)]
        assert not findings(site["a"])

    def test_neither_role_changes_anything_the_second_time(self, site):
        assert not roles(site, "slurm_gpu pyxis", gpufleet_pyxis=True).ok().changed

    def test_a_task_whose_container_fails_does_not_run_on_the_host(self, site):
        result = attempt(site["head"], f"srun -w a --container-image=/no/such.sqsh {WHERE}")
        assert (result.returncode, result.stdout) == (1, "")
        assert "the container did not start" in result.stderr

    def test_an_argument_that_is_added_by_hand_stops_only_containers(self, site):
        site["a"].sh(f"sed -i '$s/$/ colour=red/' {STACK}")
        try:
            assert_plain_jobs_run(site["head"], site["a"])
            result = attempt(site["head"], f"srun -w a --container-image={IMAGE} {WHERE}")
            assert (result.returncode, result.stdout) == (1, "")
            assert "colour=red" in " ".join(findings(site["a"])["pyxis.broken"]["evidence"])
        finally:
            site["a"].sh(f"sed -i 's/ colour=red//' {STACK}")

    def test_an_argument_that_the_build_does_not_know_is_not_written(self, site):
        refused = roles(site, "pyxis", "-l", "head", pyxis_arguments={"colour": "red"})
        assert "unknown configuration option: colour=red" in refused.failure
        assert "colour" not in site["head"].read(STACK)

    def test_a_missing_build_stops_no_plain_job_and_is_named(self, site):
        head, node = site["head"], site["a"]
        for host in (head, node):
            host.sh(f"rm {PLUGIN}")
        node.sh("systemctl restart slurmd")
        assert_plain_jobs_run(head, node)
        assert "unrecognized option" in attempt(head, f"srun --container-image={IMAGE} true").stderr
        finding = findings(node)["pyxis.missing"]
        assert (finding["severity"], "runs on the bare host" in finding["summary"]) == ("warning", True)
        assert roles(site, "pyxis").ok().listed("actions") == ["build Pyxis for Slurm 24.11"] * 2

    def test_a_new_build_leaves_a_running_container_alone(self, site):
        head, done = site["head"], "/srv/shared/done"
        waiting = f"sh -c 'echo in; until test -e {done}; do sleep 1; done; echo out'"
        script = f"srun --container-image={IMAGE} --container-mounts=/srv/shared {waiting}"
        start_job(head, "-w", "a", "-o", "/tmp/said", script=script)
        wait_for(site["a"], "grep -qx in /tmp/said")
        site["a"].sh(
            f"cp {PLUGIN} /tmp/other; sed -i 's/gpufleet [0-9a-f]/gpufleet x/' /tmp/other; mv /tmp/other {PLUGIN}"
        )
        assert roles(site, "pyxis", "-l", "a").ok().listed("actions") == ["build Pyxis for Slurm 24.11"]
        removal = playbook(site, "playbooks/remove.yml").ok()
        assert any(line.startswith("removing Pyxis: the queue has jobs") for line in removal.of("b").listed("pending"))
        assert {PLUGIN in site[name].read(STACK) for name in ("head", "a", "b")} == {True}
        head.sh(f"touch {done}")
        wait_until_idle(head)
        assert site["a"].sh("cat /tmp/said") == "in\nout"

    def test_it_is_removed_once_the_queue_is_empty(self, site):
        assert not playbook(site, "playbooks/remove.yml").ok().listed("pending")
        for name in ("head", "a", "b"):
            assert site[name].read(STACK) == SITES_STACK
            site[name].sh("test ! -e /usr/local/lib/gpufleet-pyxis -a ! -e /var/lib/gpufleet/record.json")
        assert_plain_jobs_run(site["head"], site["a"])

    def test_a_sites_own_is_adopted_and_replaced_only_on_request(self, site):
        node, own = site["a"], "/etc/slurm/plugstack.conf.d/containers.conf"
        node.sh(f"mv {pyxis.install_by_hand(node)} /usr/local/lib/containers.so")
        node.write(own, line := "required /usr/local/lib/containers.so sbatch_support=0\n")
        adopted = roles(site, "pyxis").ok()
        assert not adopted.changed
        assert "containers.conf, line 1 is required" in adopted.output
        assert "since a has one of the site's own" in adopted.of("head").listed("pending")[0]
        roles(site, "pyxis", pyxis_take_over=True).ok()
        assert node.read(STACK) == f"{SITES_STACK}optional {PLUGIN} sbatch_support=0\n"
        assert node.read(own) == f"#gpufleet-took-over# {line}"
        assert not roles(site, "pyxis", pyxis_take_over=True).ok().changed
        node.sh("mv /usr/local/lib/containers.so /tmp")
        held = roles(site, "pyxis", "-l", "a", gpufleet_prune=True).ok()
        assert not held.changed
        assert "is missing" in held.listed("pending")[0]
        node.sh("mv /tmp/containers.so /usr/local/lib")
        roles(site, "pyxis", "-l", "a", gpufleet_prune=True).ok()
        assert (node.read(STACK), node.read(own)) == (SITES_STACK, line)
        node.write(own, "required /usr/local/lib/slurm/spank_pyxis.so\n")
        assert findings(node)["pyxis.missing"]["severity"] == "error"


@pytest.fixture(scope="class")
def configless(tmp_path_factory):
    config = f"{by_hand.HEAD}SlurmctldParameters=enable_configless\nMaxNodeCount=9\nNodeName=a NodeAddr={{a}} CPUs=2\n"
    with running("pyxis-sent", head=HEAD, a=NODE) as lab:
        head, node = lab["head"], lab["a"]
        slurm.set_up_by_hand(head, [node], f"{config}PartitionName=work Nodes=a Default=YES\n", configless=True)
        prepare(lab, tmp_path_factory.mktemp("groups"), ["a"])
        yield lab


class TestWithoutFilesOfItsOwn:
    def test_the_controller_sends_the_line_on_and_a_prune_takes_it_back(self, configless):
        lab, head, node = configless, configless["head"], configless["a"]
        job, arguments = start_job(head), {"container_scope": "job", "runtime_path": "/run/$(id);x"}
        assert "Run the role pyxis on head too" in roles(lab, "pyxis", "-l", "a").ok().listed("pending")[0]
        preview = roles(lab, "pyxis", "--check", pyxis_arguments=arguments).ok()
        real = roles(lab, "pyxis", pyxis_arguments=arguments).ok()
        assert (real.listed("pending"), preview.listed("pending")) == ([], [])
        assert preview.listed("actions") == real.listed("actions")
        assert (
            node.read("/run/slurm/conf/plugstack.conf")
            == f"{DEBIANS_STACK}optional {PLUGIN} container_scope=job runtime_path=/run/$(id);x\n"
        )
        node.sh("test -d '/run/$(id);x'; srun --help | grep -q container-image")
        assert node.read(STACK) == DEBIANS_STACK
        assert not roles(lab, "pyxis", pyxis_arguments=arguments).ok().changed
        assert head.sh(f"squeue -h -j {job} -o %T; scancel {job}") == "RUNNING"
        wait_until_idle(head)
        assert not playbook(lab, "site.yml", "--tags", "pyxis", gpufleet_prune=True).ok().listed("pending")
        for host in (head, node):
            host.sh(f"test ! -e {PLUGIN}")
        assert (head.read(STACK), node.read("/run/slurm/conf/plugstack.conf")) == (DEBIANS_STACK, DEBIANS_STACK)

    def test_a_dynamic_node_that_lacks_the_build_keeps_it_off(self, configless):
        head = configless["head"]
        head.sh("scontrol create NodeName=joined CPUs=1 State=CLOUD")
        try:
            (pending,) = roles(configless, "pyxis").ok().listed("pending")
        finally:
            head.sh("scontrol delete NodeName=joined")
        assert pending.startswith("turning Pyxis on, since joined would run a container's job on the bare host.")
        assert head.read(STACK) == DEBIANS_STACK

    def test_enroot_is_pruned_only_once_no_pyxis_is_listed(self, configless):
        lab, node, drop_in = configless, configless["a"], "/etc/enroot/enroot.conf.d/zz-gpufleet.conf"
        roles(lab, "enroot", "-l", "a").ok()
        roles(lab, "pyxis").ok()
        (pending,) = playbook(lab, "site.yml", "--tags", "enroot", gpufleet_prune=True).ok().listed("pending")
        assert "/run/slurm/conf/plugstack.conf, line 2 loads Pyxis" in pending
        both = ("site.yml", "--tags", "pyxis,enroot")
        preview = playbook(lab, *both, "--check", gpufleet_prune=True).ok()
        assert (f"remove {drop_in}" in preview.listed("actions"), preview.listed("pending")) == (True, [])
        assert not playbook(lab, *both, gpufleet_prune=True).ok().listed("pending")
        assert node.sh("find /etc/enroot /etc/tmpfiles.d -name '*gpufleet*' -o -name '*slurm-p*'") == ""

    def test_a_login_node_with_slurm_under_opt_is_built_for_that(self, configless):
        node, steps = configless["a"], [{"import_role": {"name": "gpufleet.core.pyxis"}}]
        node.sh(
            "systemctl disable --now slurmd; dpkg -r slurmd slurmctld; rm -rf /run/slurm; mkdir -p '/opt/our slurm/bin'"
        )
        node.sh("mv /usr/bin/{sinfo,sbatch,srun} '/opt/our slurm/bin'")
        node.write("/etc/slurm/slurm.conf", "ClusterName=site\nSlurmctldHost=head\nPlugStackConfig=/etc/spank.conf\n")

        def role(**variables):
            return tasks(configless.inventory, "a", steps, variables={**configless.offered, **variables})

        assert "set pyxis_slurm_prefix" in role().failure
        assert "/opt/our slurm/include/slurm lacks the headers" in role(pyxis_slurm_prefix="/opt/our slurm").failure
        node.sh("mkdir '/opt/our slurm/include'; mv /usr/include/slurm '/opt/our slurm/include'")
        role(pyxis_slurm_prefix="/opt/our slurm").ok()
        assert node.read("/etc/spank.conf") == f"optional {PLUGIN}\n"
        assert "--container-image" in node.sh("'/opt/our slurm/bin/srun' --help")


def test_after_an_upgrade_of_slurm_plain_jobs_run_and_the_next_run_builds_again(tmp_path):
    require_newer()
    with running("pyxis-stale", head=f"{NODE}+newer") as lab:
        head = lab["head"]
        by_hand.cluster(head, [])
        head.sh(
            "echo NodeName=head CPUs=1 >>/etc/slurm/slurm.conf; systemctl enable slurmd; systemctl restart slurm{ctl,}d"
        )
        prepare(lab, tmp_path, ["head"])
        from_testing(head, "")  # the newer headers are on offer, and must not be taken
        roles(lab, "enroot pyxis").ok()
        assert head.sh(f"cp {PLUGIN} /root/old.so; dpkg-query -W libslurm-dev; slurmd -V").count("24.11") == 2
        from_testing(head, "slurmd slurmctld slurm-client munge")
        before, release = head.sh(DAEMONS), head.sh("slurmd -V").split()[-1][:5]
        assert f"build Pyxis for Slurm {release}" in roles(lab, "pyxis").ok().listed("actions")
        assert head.sh(DAEMONS) == before  # which still run the old release
        head.sh(f"mv {PLUGIN} /root/new.so; cp /root/old.so {PLUGIN}; systemctl restart munge slurmctld slurmd")
        wait_for(head, "sinfo -h -t idle -o %n | grep -q head")
        assert_plain_jobs_run(head, head)
        assert "24.11" in json.dumps(findings(head)["pyxis.stale"]["evidence"])
        head.sh(f"mv /root/new.so {PLUGIN}")
        assert not findings(head)
        assert "--container-image" in head.sh("srun --help")


def test_an_image_gets_a_build_for_its_own_slurm(tmp_path):
    with running("pyxis-image", head="none") as lab:
        root = images.fresh(lab.name, "node")
        (source := root / "srv/pyxis.tar.gz").write_bytes(pyxis.archive())
        variables = {**pyxis.variables(f"file:///{source.relative_to(root)}"), **enroot.offer(lab)}
        variables |= {"gpufleet_image_slurm": True, "gpufleet_pyxis": True, "gpu_runtime_install_docker": False}
        imaging.build(lab, root, gpu="l4", slurm_gpu_config_server="head", **variables).ok()
        assert b"for Slurm 24.11;" in (root / PLUGIN[1:]).read_bytes()
        assert (root / STACK[1:]).read_text() == DEBIANS_STACK  # since the controller sends its own
        (root / "etc/slurm/slurm.conf").write_text("ClusterName=site\nSlurmctldHost=head\n")
        (root / "etc/default/slurmd").write_text("")  # so that slurmd reads that file
        imaging.build(lab, root, gpu="l4", **variables).ok()
        assert (root / STACK[1:]).read_text() == f"{DEBIANS_STACK}optional {PLUGIN}\n"
