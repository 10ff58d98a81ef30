"""`make site` with no inventory: provisions the lab, and shows the GPUs of a container and of a job."""

import json
import signal
import subprocess
import sys

from .client import CHECKOUT, TOOLS, Lab

NODES = {"gpu1": "hgx-h100", "gpu2": "hgx-h100", "cpu1": "none", "slurm1": "l4+slurm"}
GROUPS = {
    "slurm_controllers": {"hosts": {"cpu1": None}},
    "slurm_nodes": {"hosts": {"slurm1": {"gpu_runtime_install_docker": False}}},
}
JOB = "srun --gres=gpu:1 nvidia-smi -L"
COMMAND = "docker run --rm --gpus all probe nvidia-smi -L"


def show(lab, playbook_arguments):
    lab.up(NODES)
    (groups := lab.ssh_config.with_name("groups.json")).write_text(json.dumps(GROUPS))
    playbook = [TOOLS / "ansible-playbook", "-i", lab.inventory, "-i", groups, "site.yml", *playbook_arguments]
    if status := subprocess.run(playbook, cwd=CHECKOUT).returncode:
        raise subprocess.SubprocessError(f"ansible-playbook failed with status {status}.")
    if lab["gpu1"].attempt("command -v docker").returncode == 0:  # not after a first run with --check
        lab["gpu1"].import_probe_image()
        print(f"gpu1$ {COMMAND}\n{lab['gpu1'].sh(COMMAND)}\n")
    if lab["cpu1"].attempt("command -v srun").returncode == 0:
        print(f"cpu1$ {JOB}\n{lab['cpu1'].sh(JOB)}\n")
    print("These GPUs are SIMULATED, as are NVIDIA's packages. systemd, SSH, apt, Docker and Slurm are real.")
    print("The lab stays up until `python3 -m tests.lab down demo`.")
    print(f"Log in with: ssh -F {lab.ssh_config} gpu1")


if __name__ == "__main__":
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    demo = Lab("demo")
    try:
        show(demo, sys.argv[1:])
    except (KeyboardInterrupt, subprocess.SubprocessError, AssertionError) as error:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        demo.down()
        sys.exit(f"{str(error) or 'Interrupted.'}\nThe lab was stopped.")
