"""The slurm_gpu role on clusters that someone else set up, each under a running job."""

import shlex

import pytest

from tests.lab import slurm
from tests.lab.client import running
from tests.lab.slurm import OPENS, as_user, start_job, wait_for, wait_until_idle
from tests.playing import module, site, tasks

OLD, HEAD, NODE = "debian12+with-slurm", "none+cluster+with-slurm", "l4+cluster+slurm+with-slurm+with-driver"
COMMON = """\
ClusterName=site
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
ProctrackType=proctrack/linuxproc
SelectTypeParameters=CR_CPU
Prolog=/etc/slurm/site-*
NodeName=a NodeAddr={a} CPUs=2
PartitionName=work Nodes=ALL Default=YES
"""
WITH_DATABASE = """\
# The site's own
ClusterName=site
SlurmUser=slurm
SlurmctldPidFile=/run/slurmctld/slurmctld.pid
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SelectType = select/cons_tres
SelectTypeParameters=CR_CPU
ProctrackType=proctrack/linuxproc
JobAcctGatherType=jobacct_gather/linux
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost={head}
Prolog=/etc/slurm/site-prolog
NodeName=old1 NodeAddr={old1} CPUs=2   # rack 4
PartitionName=work Nodes=old1 Default=YES
"""
CUTS_THE_CONNECTION = """\
#!/bin/sh
test "$1" = reconfigure || exec /usr/bin/scontrol "$@"
pid=$$
until grep -q ^sshd /proc/$pid/comm; do pid=$(ps -o ppid= -p $pid | tr -d ' '); done
kill -KILL $pid $PPID
"""
SLOW_WRAPPER = """\
[Service]
ExecStart=
ExecStart=/bin/sh -c "sleep 1; exec /usr/sbin/slurmd -D -s"
"""
MODE_OF_FIRST_GPU = "srun -w a --gres=gpu:1 --comment=gpumode=exclusive cat /run/lab/modes/1"


def role(lab, *arguments, **variables):
    steps = [{"import_role": {"name": "gpufleet.core.slurm_gpu"}}]
    return tasks(lab.inventory, "all", steps, *lab.groups, *arguments, variables=variables)


def files(node):
    return node.sh("cat /etc/slurm/*.conf")


def assert_undisturbed(lab):
    assert (lab["head"].sh(f"squeue -h -j {lab.job} -o %T"), lab["head"].sh("sinfo -h -R")) == ("RUNNING", "")


class TestRelease2205:
    @pytest.fixture(scope="class")
    @classmethod
    def lab(cls, tmp_path_factory):
        with running("old", head=f"none+{OLD}", a=f"l4+slurm+{OLD}", b=f"l4+slurm+{OLD}") as lab:
            own = "SelectType=select/cons_res\nGresTypes=gpu\nNodeName=b NodeAddr={b} CPUs=2 Gres=gpu:own:2\n"
            lab.groups = slurm.inventory(tmp_path_factory.mktemp("inventory"), "head", ["a", "b"])
            tasks(lab.inventory, "b", [{"import_role": {"name": "gpufleet.core.nvidia_driver"}}]).ok()
            lab["b"].write("/etc/slurm/gres.conf", "Name=gpu Type=own File=/dev/nvidia[0-1]\n")
            lab["b"].write("/etc/systemd/system/slurmd.service.d/site.conf", SLOW_WRAPPER)
            lab["b"].sh("systemctl daemon-reload")
            slurm.set_up_by_hand(lab["head"], [lab["a"], lab["b"]], COMMON + own)
            lab.job = start_job(lab["head"], "-w", "b", "--gres=gpu:1")
            lab.first = site(lab, *lab.groups)
            yield lab

    def test_the_daemons_restart_and_the_job_and_the_old_plugin_stay(self, lab):
        assert "restart slurmd.service, keeping its jobs" in lab.first.ok().listed("actions")
        assert_undisturbed(lab)
        assert "cons_res" in files(lab["head"])
        assert "CgroupAutomount" in files(lab["head"])
        assert not role(lab).ok().changed

    def test_a_nodes_own_gres_conf_goes_into_the_clusters(self, lab):
        assert "NodeName=b Name=gpu Type=own File=/dev/nvidia[0-1]" in files(lab["head"])
        assert files(lab["head"]) == files(lab["a"]) == files(lab["b"])

    def test_our_prolog_runs_the_sites(self, lab):
        assert as_user(lab["head"], MODE_OF_FIRST_GPU) == "3"
        assert len(lab["a"].read("/var/log/site-prolog").split()) == 1
        slurm.wait_for(lab["a"], "grep -q 0 /run/lab/modes/1")

    @pytest.mark.parametrize(
        ("variables", "message"),
        [
            ({"slurm_gpu_settings": {"NoSuchKey": 1}}, "Slurm rejects the planned /etc/slurm/slurm.conf"),
            ({"slurm_gpu_cgroup_settings": {"NoSuchKey": 1}}, "With the planned files, slurmd finds an error"),
            ({"slurm_gpu_settings": {"AccountingStorageTRES": "gres/gpu"}}, "and no slurmdbd"),
            ({"slurm_gpu_shards": 2}, "need SelectType=select/cons_tres"),
            ({"slurm_gpu_settings": {"SchedulerType": "sched/nonesuch"}}, "The earlier files were restored"),
        ],
    )
    def test_what_cannot_work_leaves_the_cluster_as_it_was(self, lab, variables, message):
        before = files(lab["head"])
        assert message in role(lab, **variables).failure
        assert [files(lab[name]) for name in ("head", "a", "b")] == [before] * 3
        slurm.wait_for(lab["head"], "scontrol ping | grep -q UP")
        assert_undisturbed(lab)

    def test_an_unsafe_setting_waits_for_an_empty_queue(self, lab):
        played = role(lab, slurm_gpu_settings={"SelectType": "select/cons_tres"}).ok()
        assert "setting SelectType=select/cons_tres. That change is unsafe" in played.listed("pending")[0]
        assert not played.changed

    def test_the_sites_own_unapplied_edit_is_not_brought_in(self, lab):
        lab["head"].sh("sed -i s,proctrack/linuxproc,proctrack/pgid, /etc/slurm/slurm.conf")
        assert "not in effect yet" in role(lab).failure
        lab["head"].sh("sed -i s,proctrack/pgid,proctrack/linuxproc, /etc/slurm/slurm.conf")

    def test_nor_is_an_unapplied_edit_of_a_busy_nodes_gpus(self, lab):
        lab["head"].sh("sed -i s/gpu:own:2/gpu:own:1/ /etc/slurm/slurm.conf")
        failure = role(lab).failure
        lab["head"].sh("sed -i s/gpu:own:1/gpu:own:2/ /etc/slurm/slurm.conf")
        assert "another number of GPUs" in failure
        assert_undisturbed(lab)

    def test_a_copy_that_the_site_has_edited_is_replaced_only_when_asked(self, lab):
        lab["a"].sh("echo SlurmdDebug=debug >> /etc/slurm/slurm.conf")
        assert "slurm.conf on a differs from the copy" in role(lab).failure
        role(lab, slurm_gpu_overwrite_node_files=True).ok()
        assert files(lab["a"]) == files(lab["head"])
        lab["a"].sh("grep -q SlurmdDebug /etc/slurm/slurm.conf.*~")
        assert_undisturbed(lab)


class TestConfigless:
    @pytest.fixture(scope="class")
    @classmethod
    def lab(cls, tmp_path_factory):
        with running("less", head=HEAD, a=NODE, mig="hgx-h100+mig+cluster+slurm") as lab:
            own = "SlurmctldPidFile=/run/slurmctld/slurmctld.pid\nSlurmctldParameters=enable_configless\n"
            slurm.set_up_by_hand(lab["head"], [lab["a"]], COMMON + own, configless=True)
            lab["mig"].write("/etc/slurm/site-prolog", slurm.SITE_PROLOG)
            lab["mig"].sh("chmod +x /etc/slurm/site-prolog")
            lab.groups = slurm.inventory(tmp_path_factory.mktemp("inventory"), "head", ["a", "mig"])
            lab.job = start_job(lab["head"])
            lab.first = site(lab, *lab.groups)
            yield lab

    def test_no_node_gets_copies_and_nothing_restarts(self, lab):
        assert not [action for action in lab.first.ok().listed("actions") if action.startswith("restart")]
        assert [lab[name].attempt("test -e /etc/slurm/slurm.conf").returncode for name in ("a", "mig")] == [1, 1]
        assert as_user(lab["head"], MODE_OF_FIRST_GPU) == "3"
        assert_undisturbed(lab)
        assert not role(lab).ok().changed

    def test_mig_instances_are_gpus_whose_mode_stays(self, lab):
        assert lab["head"].sh("sinfo -h -n mig -o %G") == "gpu:3g.40gb:2,gpu:h100:7"
        as_user(lab["head"], "srun --gres=gpu:3g.40gb:1 --comment=gpumode=exclusive true")
        assert lab["mig"].sh("ls /run/lab/modes") == ""
        job = "srun --gres=gpu:h100:1 --comment=gpumode=exclusive sh -c 'cd /run/lab/modes; grep -H 3 *'"
        assert as_user(lab["head"], job) == "3:3"

    def test_slurm_gres_discovers_the_same(self, lab):
        (result,) = module(lab["mig"], "slurm_gres", path="/tmp/gres.conf").ok().results
        assert result["nodes"] == {"mig": {"Gres": "gpu:3g.40gb:2,gpu:h100:7"}}
        assert lab["mig"].read("/tmp/gres.conf") in lab["head"].read("/etc/slurm/gres.conf")

    def test_what_was_set_with_scontrol_is_not_lost(self, lab):
        head, asked = lab["head"], {"slurm_gpu_settings": {"KillWait": 31}}
        head.sh("scontrol create PartitionName=course Nodes=a; scontrol update PartitionName=work MaxTime=77")
        failure = role(lab, **asked).failure
        head.sh("scontrol delete PartitionName=course")
        assert "forget that the partition course exists, which" in failure
        assert role(lab, **asked).ok().changed
        assert head.sh("sinfo -h -p work -o %l") == "1:17:00"

    def test_a_run_that_ended_before_the_controller_took_the_files_is_finished_by_the_next(self, lab):
        head, asked = lab["head"], {"slurm_gpu_settings": {"MinJobAge": 123}}
        head.write("/usr/local/bin/scontrol", CUTS_THE_CONNECTION)
        head.sh("chmod +x /usr/local/bin/scontrol")
        played = role(lab, **asked)
        assert any(result.get("unreachable") for result in played.results), played.failure
        head.sh("rm /usr/local/bin/scontrol; grep -q MinJobAge /etc/slurm/slurm.conf")
        assert "123" not in head.sh("scontrol show config | grep MinJobAge")
        role(lab, **asked).ok()
        assert "123" in head.sh("scontrol show config | grep MinJobAge")
        assert_undisturbed(lab)


def test_the_sites_cluster_is_adopted_under_a_job_and_then_grows(tmp_path):
    with running("adopted", head=HEAD, old1=NODE, new1="l4+cluster+slurm", aged="none+debian12") as lab:
        head, node = lab["head"], lab["old1"]
        slurm.set_up_by_hand(head, [node], WITH_DATABASE, database=True)
        before, job = head.read("/etc/slurm/slurm.conf"), start_job(head)
        inventory = slurm.inventory(tmp_path, "head", ["old1"], slurm_gpu_allow_unsafe_changes=True)

        played = site(lab, *inventory, "--limit", "head,old1").ok()
        assert "ConstrainDevices=yes" in " ".join(played.listed("pending"))
        after = head.read("/etc/slurm/slurm.conf")
        assert [line for line in before.splitlines() if line not in after] == [before.splitlines()[-2]]
        assert "# rack 4" in after
        assert as_user(head, "srun --gres=gpu:1 --comment=gpumode=exclusive cat /run/lab/modes/1") == "3"
        wait_for(head, "sacct -n -X -o AllocTRES%80 | grep -q gres/gpu=1")
        assert node.read("/var/log/site-prolog").split() == [job, str(int(job) + 1)]
        assert not site(lab, *inventory, "--limit", "head,old1").ok().changed

        inventory, untouched = slurm.inventory(tmp_path, "head", ["old1", "aged"]), head.fingerprint()
        for mode in (["--check"], []):
            failure = site(lab, *inventory, "--limit", "aged", *mode).failure
            assert "would get Slurm 22.05.8, which cannot talk to Slurm 24.11" in failure
        lab["aged"].sh("test ! -e /etc/slurm; test ! -e /etc/munge")
        assert [line for line in head.fingerprint() if line not in untouched and line.startswith("/etc")] == []

        inventory = slurm.inventory(tmp_path, "head", ["old1", "new1"])
        lab["new1"].write("/etc/slurm/site-prolog", slurm.SITE_PROLOG)
        lab["new1"].sh("chmod +x /etc/slurm/site-prolog")
        site(lab, *inventory, "--limit", "new1").ok()
        assert len({lab[name].sh("cat /etc/slurm/{slurm,gres,cgroup}.conf") for name in ("head", "old1", "new1")}) == 1
        assert as_user(head, "srun -N2 --gres=gpu:2 hostname").split() in (["new1", "old1"], ["old1", "new1"])
        assert head.sh(f"squeue -h -j {job} -o %T") == "RUNNING"

        head.sh(f"scancel {job}")
        wait_until_idle(head)
        site(lab, *inventory, slurm_gpu_allow_unsafe_changes=True).ok()
        assert as_user(head, f"srun -w old1 --gres=gpu:1 sh -c {shlex.quote(OPENS)}") == "1"
