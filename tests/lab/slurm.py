"""Slurm as a site would have set it up by hand, and using a cluster as its users would."""

import json
import shlex
import time

# Prints the minors that the device cgroup lets through.
OPENS = "for n in 0 1 2 3 4 5 6 7; do cat /dev/nvidia$n 2>&1 | grep -q 'No such device' && echo $n; done; true"
SITE_PROLOG = "#!/bin/sh\necho $SLURM_JOB_ID >> /var/log/site-prolog\n"
# What the lab's two cores and its cgroups need.
OF_THE_LAB = {
    "slurm_gpu_node_settings": {"CPUs": 16},
    "slurm_gpu_settings": {
        "SlurmdParameters": "config_overrides",
        "JobAcctGatherType": "jobacct_gather/linux",
        "TaskPlugin": "task/cgroup",
    },
    "slurm_gpu_cgroup_settings": {"ConstrainCores": False},
}
_DATABASE = """\
DbdHost=localhost
SlurmUser=slurm
PidFile=/run/slurmdbd/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageUser=slurm
StoragePass=lab
"""


def wait_for(node, script, seconds=60):
    deadline = time.monotonic() + seconds
    while (result := node.attempt(script)).returncode:
        assert time.monotonic() < deadline, f"{node.name}: {script}\n{result.stdout}{result.stderr}"
        time.sleep(0.2)


def as_user(node, script):
    return node.sh(f"runuser -l admin -c {shlex.quote(script)}")


def submit(head, *options, script="sleep 999"):
    return as_user(head, shlex.join(["sbatch", "--parsable", *options, "--wrap", script]))


def start_job(head, *options, **script):
    job = submit(head, *options, **script)
    wait_for(head, f"squeue -h -j {job} -t running | grep -q .")
    return job


def wait_until_idle(head):
    wait_for(head, 'test -z "$(squeue -h)"', 120)


def write_key(path, owner="munge"):
    return f"yes lab | head -c 999 >{path}; chown {owner} {path}; chmod 400 {path}"


def set_up_by_hand(head, nodes, config, database=False, configless=False):
    """The hosts have the trait with-slurm. `config` is all of slurm.conf but the controller, and may use each host's
    name in braces for its address."""
    addresses = json.loads(head.lab.inventory.with_name("addresses.json").read_text())
    config = f"SlurmctldHost={head.name}({addresses[head.name]})\n{config.format(**addresses)}"
    for host in (head, *nodes):
        host.sh(f"systemctl enable -q --no-reload munge {'slurmctld' * (host is head)} {'slurmd' * (host in nodes)}")
        host.write("/etc/slurm/site-prolog", SITE_PROLOG)
        host.sh(f"chmod +x /etc/slurm/site-prolog; {write_key('/etc/munge/munge.key')}; systemctl restart munge")
        if configless and host is not head:
            host.write("/etc/default/slurmd", f"SLURMD_OPTIONS=--conf-server={addresses[head.name]}\n")
        else:
            host.write("/etc/slurm/slurm.conf", config)
            host.write("/etc/slurm/cgroup.conf", "# the site's\nCgroupAutomount=yes\n")
    if database:
        head.install("mariadb-server", "slurmdbd")
        head.write("/etc/slurm/slurmdbd.conf", _DATABASE)
        head.sh(
            "chown slurm /etc/slurm/slurmdbd.conf; chmod 600 /etc/slurm/slurmdbd.conf; systemctl start mariadb; "
            "mariadb -e 'create database slurm_acct_db'; "
            "mariadb -e \"grant all on slurm_acct_db.* to slurm@localhost identified by 'lab'\"; "
            "systemctl restart slurmdbd"
        )
        wait_for(head, "sacctmgr -n list cluster")
    head.sh("systemctl restart slurmctld")
    for node in nodes:
        node.sh("systemctl restart slurmd")
        wait_for(head, f"sinfo -h -t idle -o %n | grep -qx {node.name}")


def inventory(folder, head, nodes, **variables):
    """Arguments for ansible-playbook."""
    stock = {"gpu_runtime_install_docker": False, "slurm_gpu_settings": {}, "slurm_gpu_cgroup_settings": {}}
    groups = {"slurm_controllers": {"hosts": {head: None}}, "slurm_nodes": {"hosts": dict.fromkeys(nodes)}}
    (path := folder / "slurm.json").write_text(json.dumps({**groups, "all": {"vars": {**stock, **variables}}}))
    return "-i", path


def job_state(node, job):
    """With the number of its restarts."""
    return node.sh(f"squeue -h -t all -j {job} -O state,restartcnt").split()


def until_draining(name):
    """A job's script that ends soon after its node has been drained."""
    return f"until sinfo -h -n {name} -t draining -o %n | grep -q .; do sleep 0.5; done; sleep 2"


def fingerprints(lab, names):
    """Without Slurm's own state, which changes by itself."""
    return [line for name in names for line in lab[name].fingerprint() if "/var/lib/slurm" not in line]
