"""Work that is easy to miss, runs that are cut short, and undo, on hand-made sites. Each class's tests go in order."""

import json
import re

import pytest

from tests.lab import by_hand, cuts, engines, slurm
from tests.lab.by_hand import DRIVER, NEXT_BRANCH, NVIDIAS_SOURCE, drained, loaded
from tests.lab.client import running
from tests.lab.slurm import as_user, start_job, wait_for, wait_until_idle
from tests.playing import in_background, play, site, tasks

BOOT = "cat /proc/sys/kernel/random/boot_id"
DAEMON_JSON, RECORD, STATE = (
    "/etc/docker/daemon.json",
    "/var/lib/gpufleet/record.json",
    "/var/lib/gpufleet/upgrade.json",
)
UNREACHABLE = 4
# Its script runs under dpkg's lock until our policy is there, and then starts its service.
SITES_PACKAGE = """
mkdir -p /root/agent/DEBIAN /root/agent/etc/systemd/system; cd /root/agent
printf 'Package: agent\\nVersion: 1\\nArchitecture: all\\nMaintainer: site\\nDescription: agent\\n' >DEBIAN/control
printf '[Service]\\nExecStart=sleep infinity\\n' >etc/systemd/system/agent.service
printf '#!/bin/sh\\nuntil test -x /usr/sbin/policy-rc.d; do sleep .2; done\\n' >DEBIAN/postinst
echo 'systemctl daemon-reload; deb-systemd-invoke start agent.service' >>DEBIAN/postinst
printf '[Install]\\nWantedBy=multi-user.target\\n' >>etc/systemd/system/agent.service
sed -i 's/^systemctl/systemctl enable agent; &/' DEBIAN/postinst
chmod +x DEBIAN/postinst; dpkg-deb -b . ../agent.deb; systemd-run -u site-install dpkg -i /root/agent.deb
"""


def run(lab, playbook, *arguments, **variables):
    return play(
        lab.inventory, f"playbooks/{playbook}.yml", *getattr(lab, "groups", ()), *arguments, variables=variables
    )


def role(node, name, **variables):
    return tasks(
        node.lab.inventory, node.name, [{"import_role": {"name": f"gpufleet.core.{name}"}}], variables=variables
    )


def line_of(played):
    return next(result["line"] for result in played.results if "line" in result)


@pytest.fixture(scope="class")
def node():
    with running("interruptions", box="l4") as lab:
        yield lab["box"]


class TestContainerHost:
    def test_a_driver_and_a_docker_that_a_reboot_left_half_installed(self, node):
        cuts.arm(node, at="^apt-get --yes install")
        assert site(node.lab, nvidia_driver_package_version=DRIVER).status == UNREACHABLE
        node.sh(f"cd /root; apt-get download libnvidia-ml1={DRIVER}-1; dpkg --unpack *.deb")
        node.reboot()
        node.write(DAEMON_JSON, '{"max-concurrent-downloads": 3}\n')
        cuts.arm(node, at="^apt-get --yes install.* docker.io")
        assert (site(node.lab, nvidia_driver_package_version=DRIVER).status, loaded(node)) == (UNREACHABLE, DRIVER)
        node.sh("cd /root; apt-get download docker.io; dpkg --unpack docker*.deb; rm /var/lib/gpufleet/installing-*")
        node.reboot()  # and with no note of it, as the first release left none
        assert [result["adopted"] for result in site(node.lab).ok().results if "adopted" in result] == [False]
        assert (loaded(node), node.sh("dpkg --audit")) == (DRIVER, "")
        node.import_probe_image()
        assert node.sh("docker run --rm --gpus all probe nvidia-smi -L").count("L4") == 2

    def test_a_reboot_while_live_restore_is_borrowed(self, node):
        node.sh("docker run -d --init --name work probe sleep 999")
        asked = {"gpu_runtime_docker_settings": {"log-driver": "local"}}
        cuts.arm(node, at="^systemctl restart")
        assert role(node, "gpu_runtime", **asked).status == UNREACHABLE
        node.sh(
            f"""grep live-restore {DAEMON_JSON}; docker rm -f work; sed -i '1s/{{/{{"debug": true, /' {DAEMON_JSON}"""
        )
        node.reboot()
        role(node, "gpu_runtime", **asked).ok()
        config, info = json.loads(node.read(DAEMON_JSON)), node.docker_info()
        assert ("live-restore" in config, info["LiveRestoreEnabled"], config["debug"]) == (False, False, True)
        assert node.sh("ls -A /etc/docker") == "daemon.json"

    def test_every_engines_containers_are_in_the_way(self, node):
        node.install("podman", "crun")
        engines.rootless_docker(node)
        node.write("/root/other.toml", 'version = 2\nroot = "/var/lib/containers/other"\nstate = "/srv/other"\n')
        ctr, podman = "ctr -a /srv/other.sock", "podman run -d --pids-limit=0 --network none --ulimit host"
        started = node.sh(
            "cd /tmp; busybox wget -q http://mirror.lab/probe.tar\n"
            "mkdir -p /root/tree; tar -xf probe.tar -C /root/tree\n"
            "systemd-run -q -u other containerd -c /root/other.toml -a /srv/other.sock\n"
            f"until test -S /srv/other.sock; do sleep .2; done\n"
            f"{ctr} run -d --cpu-shares 0 --rootfs /root/tree elsewhere /bin/sleep 999 </dev/null &>/dev/null\n"
            "echo elsewhere\n"
            f"{podman} --rootfs /root/tree /bin/sleep 999\n"
            "podman pod create --infra=false --share= own >/dev/null\n"
            f"{podman} --pod own --annotation io.kubernetes.cri-o.TTY=false --rootfs /root/tree /bin/sleep 999\n"
            f"{engines.as_admin('docker import probe.tar probe')} >/dev/null\n"
            f"{engines.as_admin('docker run -d --network none probe sleep 999')}"
        ).split()
        before, asked = node.sh(BOOT), {"gpu_upgrade_driver": 610, "gpu_upgrade_reboot": True}
        played = run(node.lab, "upgrade", gpufleet_drain_timeout=1, **asked)
        assert sorted(re.findall(r"container (\w+)", line_of(played))) == sorted(name[:12] for name in started)
        assert ("still has container" in played.failure, node.sh(BOOT), loaded(node)) == (True, before, DRIVER)
        node.sh(
            "pkill -KILL -f 'sleep 99[9]'; loginctl disable-linger admin; "
            + engines.as_admin("systemctl --user stop docker")
        )

    def test_another_schedulers_node_is_not_disturbed_unasked(self, node):
        node.sh("cp /usr/bin/sleep /usr/local/bin/pbs_mom; systemd-run -u pbs pbs_mom 999")
        refused = run(node.lab, "upgrade", gpu_upgrade_driver=610).failure
        asked = run(node.lab, "upgrade", "--check", gpu_upgrade_driver=610, gpufleet_drained_by_site=True).ok()
        node.sh("systemctl stop pbs")
        assert ("PBS (pbs_mom) schedules this node" in refused, loaded(node)) == (True, DRIVER)
        assert line_of(asked).endswith("In the way: nothing.")

    def test_a_grpc_error_is_not_an_empty_list(self, node):
        node.copy_in("plugins", "/root/library")
        ask = "from module_utils._engines.cri import cri_client as cri; cri.{}"
        node.sh("echo 'version = 2' >/etc/containerd/config.toml; systemctl restart containerd")
        wait_for(
            node, f"cd /root/library; python3 -c '{ask.format('ready_pods')}(\"/run/containerd/containerd.sock\")'"
        )
        call = ask.format('call("/run/containerd/containerd.sock", "PodSandboxStatus", b"")')
        assert re.search(
            "GpufleetError: .* gRPC status [25]", node.attempt(f"cd /root/library; python3 -c '{call}'").stderr
        )

    def test_another_programs_services_start_while_we_wait_for_its_lock(self, node):
        node.sh(SITES_PACKAGE)
        wait_for(node, "pgrep -f 'agent.postins[t]'")
        node.sh("systemctl disable --now nvidia-persistenced; mv /usr/bin/nvidia-modprobe /root")
        node.sh("sed -i '/^Package: nvidia-modprobe$/,/^$/d' /var/lib/dpkg/status")  # so that the role has work
        role(node, "nvidia_driver").ok()
        node.sh("systemctl is-active agent; test ! -e /usr/sbin/policy-rc.d")

    def test_what_would_stop_a_removal_stops_it_at_the_start(self, node):
        role(node, "gpu_runtime", gpu_runtime_default=False).ok()
        node.sh(f"""cp {DAEMON_JSON} /root/before.json; cp {RECORD} /root/record.json""")
        record = json.loads(node.read(RECORD))
        record["entries"] = [entry for entry in record["entries"] if entry.get("key") != ["default-runtime"]]
        node.write(RECORD, json.dumps(record))  # as where the default was never ours
        node.write(DAEMON_JSON, json.dumps({**json.loads(node.read(DAEMON_JSON)), "default-runtime": "nvidia"}))
        before = node.fingerprint()
        assert re.search("default-runtime.*left as it is", run(node.lab, "remove").failure)
        assert node.fingerprint() == before
        node.sh(f"cp /root/before.json {DAEMON_JSON}; : >{RECORD}")
        assert "record.json: empty" in run(node.lab, "remove").failure
        node.write(RECORD, '{"format": 1, "entries": [{"kind": "file"}]}')
        assert "record.json: entry 1 is incomplete" in run(node.lab, "remove").failure
        node.sh(f"cp /root/record.json {RECORD}")

    def test_a_rejected_run_loses_no_value_of_the_sites(self, node):
        for value in (10, -12, 12):
            played = role(node, "gpu_runtime", gpu_runtime_docker_settings={"max-concurrent-downloads": value})
            assert bool(played.failure) == (value < 0)
        run(node.lab, "remove").ok()
        assert json.loads(node.read(DAEMON_JSON)) == {"debug": True, "max-concurrent-downloads": 3}

    def test_a_removal_that_is_cut_before_containerds_restart(self, node):
        role(node, "gpu_runtime", gpu_runtime_engines=["containerd"]).ok()
        assert "nvidia" in engines.containerd_started_with(node)
        cuts.arm(node, at="^restart containerd")
        assert run(node.lab, "remove").status == UNREACHABLE
        run(node.lab, "remove").ok()
        assert "nvidia" not in engines.containerd_started_with(node)

    def test_a_file_of_ours_that_the_site_has_since_shared_is_not_deleted(self, node):
        node.sh(f"rm {DAEMON_JSON}; systemctl restart docker")
        role(node, "gpu_runtime").ok()
        node.sh(f"mv {DAEMON_JSON} /srv/shared/daemon.json; ln -s /srv/shared/daemon.json {DAEMON_JSON}")
        run(node.lab, "remove").ok()
        assert json.loads(node.read(DAEMON_JSON)) == {}


@pytest.fixture(scope="class")
def lab(tmp_path_factory):
    nodes = dict.fromkeys(("gpu1", "gpu2"), "l4+slurm+with-slurm+with-driver")
    with running("interrupted-slurm", head="none+with-slurm", **nodes) as lab:
        for name in nodes:
            by_hand.driver(lab[name])
        by_hand.cluster(lab["head"], [lab[name] for name in nodes])
        # The inventory names a Python that does not suit, as RHEL 8's own would not.
        pythons = {"slurm_nodes": {"vars": {"ansible_python_interpreter": "/usr/bin/python3.6"}}}
        (extra := tmp_path_factory.mktemp("cluster") / "python.json").write_text(json.dumps(pythons))
        lab.groups = (*slurm.inventory(extra.parent, "head", nodes), "-i", extra)
        yield lab


class TestCluster:
    def test_a_node_whose_connection_drops_in_mid_change_is_resumed_by_the_next_run(self, lab):
        cuts.arm(lab["gpu2"], at="^/etc/slurm/")
        assert "gpu2, which dropped out" in " ".join(site(lab, *lab.groups).listed("pending"))
        wait_for(lab["head"], "scontrol show node gpu2 | grep Reason=gres/")
        site(lab, *lab.groups, "-l", "gpu2").ok()
        assert (drained(lab["head"]), as_user(lab["head"], "srun -I60 -w gpu2 --gres=gpu:2 hostname")) == ("", "gpu2")

    def test_a_slurmd_with_its_files_elsewhere_or_gone(self, lab):
        node, asked = lab["gpu2"], {"gpu_upgrade_driver": 610}
        node.sh("cp -a /etc/slurm /opt/site; mv /etc/slurm/slurm.conf /root; systemctl stop slurmd")
        node.sh("systemd-run -u own slurmd -D -f /opt/site/slurm.conf")
        job = start_job(lab["head"], "-w", "gpu2")
        assert line_of(run(lab, "upgrade", "-l", "gpu2", "--check", **asked).ok()).endswith(f"job {job}.")
        reboots = {"nvidia_driver_skip_reboot": False, "nvidia_driver_module_params": "options nvidia NVreg_X=1"}
        assert (
            f"not done: the node is in use by job {job}" in role(node, "nvidia_driver", **reboots).listed("pending")[0]
        )
        node.sh("mv /opt/site/slurm.conf /opt/away")
        failure = run(lab, "upgrade", "-l", "gpu2", gpufleet_drain_timeout=1, **asked).failure
        node.sh("mv /opt/away /opt/site/slurm.conf; mv /root/slurm.conf /etc/slurm")
        assert "slurmd runs, and its file /opt/site/slurm.conf is not there" in failure
        assert lab["head"].sh(f"squeue -h -j {job} -o %T; scancel {job}") == "RUNNING"
        wait_until_idle(lab["head"])
        node.sh("systemctl stop own; systemctl start slurmd")

    def test_a_run_owns_its_node_and_can_be_called_off_after_ctrl_c(self, lab):
        head, job = lab["head"], start_job(lab["head"], "-w", "gpu1")
        with in_background(
            lab.inventory, "playbooks/upgrade.yml", *lab.groups, "-l", "gpu1", "-e", "gpu_upgrade_driver=610"
        ):
            wait_for(head, "sinfo -h -t drain -o %E | grep upgrade", 120)
            assert "locked by upgrade.yml, run by" in run(lab, "upgrade", "-l", "gpu1", gpu_upgrade_driver=610).failure
        lab["gpu1"].sh("echo '# worn' >>/usr/local/lib/gpufleet/prolog")
        for playbook in ("site", "node"):
            played = run(lab, playbook, "-l", "gpu1").ok()
            assert not played.changed
            assert "an upgrade has begun here, and has drained the node" in " ".join(played.output.split())
        assert "An upgrade has begun here" in run(lab, "remove", "-l", "gpu1").failure
        assert f"Called off: driver {DRIVER}" in run(lab, "upgrade", gpu_upgrade_cancel=True).ok().output
        assert (drained(head), head.sh(f"squeue -h -j {job} -o %T; scancel {job}")) == ("", "RUNNING")
        wait_until_idle(head)

    def test_a_reboot_in_mid_upgrade_with_the_cache_gone_and_the_files_of_the_first_release(self, lab):
        head, node, asked = lab["head"], lab["gpu1"], {"gpu_upgrade_driver": 610}
        cuts.arm(node, at="^dpkg --(remove|install)")
        assert run(lab, "upgrade", "-l", "gpu1", **asked).status == UNREACHABLE
        first_releases = ("format", "old", "new", "reboots", "known_errors", "has_begun", "found")
        state = json.loads(node.read(STATE))
        node.write(STATE, json.dumps({name: state[name] for name in first_releases}, indent=1))
        node.sh(f"rm -r /var/cache/gpufleet /var/lib/gpufleet/lock.json; mv {NVIDIAS_SOURCE} /root")
        assert "cannot be downloaded again" in run(lab, "upgrade", "-l", "gpu1", **asked).failure
        node.sh(f"dpkg -s libnvidia-ml1 | grep {DRIVER}; mv /root/nvidia.list {NVIDIAS_SOURCE}; dkms remove {DRIVER}")
        node.write("/etc/gpufleet/health.env", node.read("/etc/gpufleet/health.env").replace('S="20"', 'S="1"'))
        node.reboot()
        wait_for(node, "systemctl is-failed slurmd")
        assert f"Finished: driver {NEXT_BRANCH}" in run(lab, "upgrade", "-l", "gpu1").ok().output
        assert (loaded(node), as_user(head, "srun -I60 -w gpu1 --gres=gpu:2 hostname")) == (NEXT_BRANCH, "gpu1")

    def test_a_dead_slurmd_is_an_error_of_the_doctors(self, lab):
        lab["gpu2"].sh("systemctl kill -s KILL --kill-whom=main slurmd")
        wait_for(lab["gpu2"], "systemctl is-failed slurmd")
        said = lab["gpu2"].attempt("gpufleet doctor")
        lab["gpu2"].sh("systemctl start slurmd")
        assert (said.returncode, "slurm.down" in said.stdout) == (1, True)

    def test_a_removal_stops_at_a_fault_of_the_controllers(self, lab):
        head = lab["head"]
        head.sh(f"cp {RECORD} /root; echo '{{' >{RECORD}")
        played = run(lab, "remove")
        head.sh(f"cp /root/record.json {RECORD}")
        assert ("record.json, line" in played.failure, played.changed) == (True, False)
        head.sh("cp /etc/slurm/slurm.conf /root; echo SchedulerType=sched/backfil >>/etc/slurm/slurm.conf")
        played = run(lab, "remove")
        head.sh("cp /root/slurm.conf /etc/slurm")
        assert ("names sched/backfil, but slurmctld" in played.failure, played.changed) == (True, False)
        run(lab, "remove").ok()
        assert as_user(head, "! grep -i gres /etc/slurm/slurm.conf; srun -I60 -N2 hostname | sort").split() == [
            "gpu1",
            "gpu2",
        ]
