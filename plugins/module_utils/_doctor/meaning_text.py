"""What each check looks at, and each finding's meaning and fix, for `gpufleet finding` and docs/findings.md.

Nothing else imports this, so the doctor and the clouds' bootstrap do not carry it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .._system.check_rules import ERROR, WARNING, Severity


class Meaning(NamedTuple):
    worst: Severity
    text: str
    fix: str
    mild_if: str = ""  # when an error is only a warning

    @property
    def severity(self) -> str:
        return f"Error, but a warning if {self.mild_if}" if self.mild_if else self.worst.value.capitalize()


class Topic(NamedTuple):
    looks_at: str
    faults: Mapping[str, Meaning]
    page: str = ""  # of the manual, with the check's thresholds and rules


def _error(text: str, fix: str, *, mild_if: str = "") -> Meaning:
    return Meaning(ERROR, text, fix, mild_if)


def _warning(text: str, fix: str) -> Meaning:
    return Meaning(WARNING, text, fix)


_RESET_ALL = "Once the node is idle, reset all GPUs, or reboot."
_RESEAT = "Once the node is idle, power-cycle it. If the fault stays, have the GPU reseated, with any riser or cable."
_CABLE = "Reseat or replace the cable and its transceivers, and look at the switch's port."
_NOT_LASTING = "the growth is slow or has not lasted"
_NOT_DUE = "nothing shows that the rail should be up"
_REGENERATE = "Restart the unit that writes the spec. Without one, run `nvidia-ctk cdi generate --output=FILE`."
_SPEC_UNUSED = "no engine is installed, or another spec is used in its place"
_REWRITE = "Run `site.yml`, which writes the node's real GPUs into Slurm's files. Then resume the node."
_REBUILD = "Run `site.yml` with `gpufleet_pyxis: true`. Rebuild a Pyxis of your own, or set `pyxis_take_over: true`."
_OPTIONAL = "its line in plugstack.conf is `optional`"
_REINSTALL = "Remove the driver with `nvidia_driver_package_state: absent`. Then unset that, and run `site.yml`."
_SEES_ONE = "CUDA still sees a GPU"

OF_ANY_CHECK = {
    "hung": (
        "A driver, daemon or mount did not answer the check within `gpufleet_doctor_timeout`.",
        "Look for a process in state D with `ps -eo stat,wchan,args`. A hung driver needs a reboot.",
    ),
    "unreadable": (
        "A file or an answer that the check needs is garbled, or could not be read.",
        "Correct what the evidence names, and run the doctor again.",
    ),
}
# The judges that rate a garbled file of settings themselves, as an error, and when it stays a warning.
UNREADABLE_IS_MILD_IF = {
    "toolkit": "the fault is not in config.toml",
    "engines": "the engine runs or is not meant to, or the fault is not in its settings",
}

TOPICS = {
    "pci": Topic(
        "the GPUs on the PCI bus, and the kernel driver that holds each",
        {
            "missing": _error(
                "The bus has fewer GPUs than `gpufleet_expected_gpus` or `--gpus` asks for.",
                "If the node should have fewer, correct that number. Otherwise power-cycle it, and count them with "
                "`lspci -d 10de:`. In a cloud, check the machine type.",
            ),
            "other_driver": _error(
                "Another driver, usually nouveau, holds a GPU, so NVIDIA's cannot take it.",
                "Blacklist that driver, rebuild the initramfs and reboot. `site.yml` does the first two for nouveau.",
            ),
            "passthrough": _warning(
                "GPUs are set aside for virtual machines. The other checks leave them out.",
                "If the host should have them, take their ids out of vfio-pci's options and reboot.",
            ),
            "unused": _warning(
                "The driver leaves a card of another generation unused. The other checks leave it out.",
                "Nothing, if it is a display card.",
            ),
        },
    ),
    "module": Topic(
        "NVIDIA's kernel module, on disk and loaded",
        {
            "not_installed": _error("The node has no NVIDIA driver.", "Run `site.yml`, or the role `nvidia_driver`."),
            "not_built": _error(
                "A driver is installed, but it has no module for the running kernel, as after a kernel update.",
                "With DKMS, install the kernel's headers and run `dkms autoinstall`; `site.yml` does both. "
                "Otherwise install the module's package for this kernel.",
            ),
            "not_loaded": _error(
                "The module is on disk, but is not loaded.",
                "Run `modprobe nvidia`. If that fails, `dmesg` has the reason.",
            ),
            "rejected": _error(
                "The kernel enforces signatures, as under Secure Boot, and does not trust the module's.",
                "Enrol the key with `mokutil --import`, use the distribution's signed modules, or turn Secure Boot "
                "off.",
            ),
            "wrong_branch": _error("The driver's branch is too old or too new for the GPUs.", _REINSTALL),
            "wrong_flavour": _error(
                "The GPUs need the open modules and have the proprietary ones, or the reverse.", _REINSTALL
            ),
            "next_kernel": _warning(
                "The next boot starts a kernel that has no NVIDIA module.",
                "Before you reboot, install that kernel's headers and run `dkms autoinstall -k KERNEL`.",
            ),
        },
        "driver.md",
    ),
    "versions": Topic(
        "the versions of the loaded module, the module on disk and the driver's libraries",
        {
            "mismatch": _error(
                "The libraries and the loaded module differ in version, as after an update without a reboot.",
                "If the module on disk matches the libraries, reboot. Otherwise first install both at one version. "
                "`nvidia_driver_hold` keeps updates from doing this.",
            ),
            "no_library": _error(
                "The module is loaded, but libnvidia-ml.so.1 is missing.",
                "Install the libraries of the loaded version, and run `ldconfig`.",
            ),
            "reboot_pending": _warning(
                "The next boot loads another version of the module, or loads it with other options.",
                "See that the module on disk and the libraries have one version, and reboot once the jobs have ended.",
            ),
        },
    ),
    "gpus": Topic(
        "each GPU's answer to NVML, its memory, its MIG mode and its Xids in the kernel's log",
        {
            "lost": _error(
                "A GPU is on the bus but does not answer. It has fallen off, or the driver could not start it.",
                "Power-cycle the node. If it recurs, have the card repaired.",
            ),
            "nvml_error": _error(
                "NVML, the library behind `nvidia-smi`, does not start.", "Look for the reason in `dmesg`, and reboot."
            ),
            "mig_empty": _error(
                "A GPU is in MIG mode and has no instances, so nothing can run on it. A reboot removes instances.",
                "Declare instances in `gpu_config_mig`, or create them with `nvidia-smi mig -cgi PROFILE -C`, "
                "or turn MIG off.",
                mild_if="`gpu_config_mig` asks for no instances",
            ),
            "ecc": _error(
                "A GPU has had uncorrected memory errors, or has faulty memory to set aside.",
                "For the error, have the card replaced. For the warning, reset the idle GPU with `nvidia-smi -r`.",
                mild_if="row remapping has not failed",
            ),
            "xid": _error(
                "The driver has logged a fault of a GPU, or asks for its recovery. An application's own Xids do not "
                "count.",
                "The finding says whether to reset the GPU or to reboot. If it recurs, send the file from "
                "`gpufleet report` to the vendor.",
                mild_if="the GPU needs no reset or reboot, or may have had it",
            ),
        },
        "logs.md#xids",
    ),
    "devices": Topic(
        "the GPUs' files under /dev",
        {
            "missing": _error(
                "/dev/nvidiactl or a GPU's device file does not exist, since nothing has made it in this boot.",
                "Run `nvidia-smi -L` as root. The role `nvidia_driver` makes the files at each boot.",
            ),
            "no_uvm": _error(
                "/dev/nvidia-uvm is missing, so CUDA fails in unprivileged containers.",
                "Run `nvidia-modprobe -u -c 0`. The role `nvidia_driver` does that at each boot.",
            ),
            "wrong_number": _error(
                "/dev/nvidia-uvm has the device number of an earlier load of its module.",
                "Remove the file, and run `nvidia-modprobe -u -c 0`.",
            ),
            "restricted": _warning(
                "The device files' permissions keep some users out.",
                "Put the users into the files' group, or run `chmod 666` on the files. If the mode comes back at a "
                "boot, set `NVreg_DeviceFileMode` to 0666 in "
                "`nvidia_driver_module_params`.",
            ),
        },
    ),
    "fabric": Topic(
        "Fabric Manager, which a node with NVSwitches needs, and whether each GPU has joined the NVLink fabric",
        {
            "missing": _error(
                "Fabric Manager is not installed, so CUDA fails with error 802.",
                "Install it at the driver's exact version, and enable nvidia-fabricmanager.",
            ),
            "version": _error(
                "Fabric Manager does not run, since its version is not the driver's.",
                "Install it at the driver's exact version, hold it, and restart nvidia-fabricmanager.",
            ),
            "down": _error(
                "Fabric Manager is installed, but does not run.",
                "See `journalctl -u nvidia-fabricmanager`, and start it. If the GPUs had already joined the fabric, "
                "first reset them all, or reboot.",
            ),
            "not_ready": _error(
                "Some GPUs have not joined the fabric.",
                "Wait a minute or two after a boot. After that, see `journalctl -u nvidia-fabricmanager`.",
            ),
        },
        "hardware.md#fabric-manager",
    ),
    "nvswitch": Topic(
        "what the kernel and Fabric Manager have logged about the NVSwitches",
        {
            "sxid": _error(
                "An NVSwitch has logged an error, which NVIDIA calls an SXid.",
                "After a fatal one, reboot the idle node. If it recurs, send the file from `gpufleet report` to the "
                "vendor.",
                mild_if="it is not fatal, or Fabric Manager has started again since",
            ),
            "topology": _error(
                "Fabric Manager finds a number of NVSwitches that no board has.",
                "Count them with `lspci -d 10de:`, and power-cycle the node. A virtual machine needs all or none.",
            ),
            "multicast": _warning(
                "A GPU that Fabric Manager does not know has asked for NVLink multicast, so NCCL may fail to start.",
                "If jobs fail, reset the idle GPUs and restart nvidia-fabricmanager.",
            ),
        },
        "logs.md#nvswitches",
    ),
    "aer": Topic(
        "the PCIe errors of GPUs, NVSwitches, RDMA adapters and the ports on the way to them",
        {
            "fatal": _error(
                "One of these devices has had a fatal PCIe error in this boot.",
                "For the error, reboot the idle node. If it recurs, have the card reseated, and its riser and slot "
                "checked.",
                mild_if="the link may have recovered",
            ),
        },
        "logs.md#pcie-errors",
    ),
    "cable": Topic(
        "what the kernel has logged about the cables of Mellanox adapters",
        {
            "overheated": _warning(
                "A cable's module has overheated.",
                "Check the airflow at the adapter, and plug the cable in again. If it recurs, replace the cable.",
            ),
        },
        "logs.md#cables",
    ),
    "nvlink": Topic(
        "the state and the error counters of each GPU's NVLinks",
        {
            "down": _error(
                "A GPU on a baseboard has fewer links up than its model has.",
                f"{_RESET_ALL} If the links stay down, have the GPU reseated. If all GPUs lack links, suspect an "
                "NVSwitch.",
            ),
            "errors": _error(
                "The error counters of a GPU's links are growing.",
                f"{_RESET_ALL} If it recurs, have the GPU or its bridge reseated or replaced.",
                mild_if=_NOT_LASTING,
            ),
            "degraded": _error(
                "NVML says that the fabric is not healthy at a GPU.",
                "See Fabric in `nvidia-smi -q`, and the switches' logs. If it stays, reset the idle GPU.",
                mild_if="NVML reports only a recovery in progress",
            ),
        },
        "hardware.md#nvlinks",
    ),
    "pcie": Topic(
        "the PCIe links on the way to each GPU",
        {
            "narrow": _error(
                "A link runs with fewer lanes than both of its ends have.",
                _RESEAT,
                mild_if="the card is for desktops, or half the lanes are left (except on a baseboard GPU's own link)",
            ),
            "replays": _error("A GPU's link keeps having to send packets again.", _RESEAT, mild_if=_NOT_LASTING),
        },
        "hardware.md#pcie-width",
    ),
    "clocks": Topic(
        "why each GPU's clocks are held down",
        {
            "slowdown": _error(
                "The hardware slows a GPU down, for heat or by the power brake.",
                "Check the cooling, the power supplies and the BMC's log. After the repair, reboot to end the finding.",
                mild_if="the slowdown is brief or has not lasted",
            ),
        },
        "hardware.md#counters",
    ),
    "firmware": Topic(
        "each GPU's ECC mode, VBIOS and InfoROM",
        {
            "ecc_off": _warning(
                "ECC is off on a GPU that comes with it on, so memory errors go unnoticed.",
                "Set `ecc: true` in `gpu_config_settings`, run `site.yml` and reboot. If you want it off, set "
                "`ecc: false`.",
            ),
            "vbios": _warning(
                "GPUs of one model in the node have different VBIOS versions, as after a replacement.",
                "Apply the vendor's firmware bundle to all GPUs.",
            ),
            "inforom": _warning(
                "A GPU's InfoROM, which holds its record of memory errors, is corrupt.",
                "Power-cycle the idle node. If the fault stays, have the vendor repair or replace the GPU.",
            ),
        },
        "hardware.md",
    ),
    "rdma": Topic(
        "the rails, and what GPUDirect RDMA needs",
        {
            "missing": _error(
                "A rail has no device, or the node has fewer rails than `gpufleet_expected_rails`.",
                "If `lspci` shows the NIC, see `dmesg` for its driver. If not, power-cycle the node, and then reseat "
                "the NIC.",
                mild_if="the only sign is that a few GPUs have no NIC",
            ),
            "down": _error(
                "A rail has no link.",
                f"{_CABLE} If the port is unused by design, list the others in `gpufleet_rails`.",
                mild_if=_NOT_DUE,
            ),
            "no_manager": _error(
                "A rail has a link, but no subnet manager has set it up.",
                "Start opensm, UFM or the switch's own manager. `sminfo` shows whether one answers.",
                mild_if=_NOT_DUE,
            ),
            "slow": _error(
                "A rail is slower than the node's others, or all are slower than they were.",
                f"{_CABLE} If all are slow, look at the switches' settings.",
                mild_if="the rate may be by design",
            ),
            "flapping": _error("A rail keeps losing its link.", _CABLE, mild_if="the losses are few, or one burst"),
            "no_gpudirect": _warning(
                "Neither DMA-BUF nor nvidia-peermem is at hand, so data between nodes goes through the host's memory.",
                "Use the open modules on Linux 5.12 or newer, or load nvidia-peermem, as the role `gpu_fabric` does.",
            ),
            "acs": _warning(
                "PCIe's Access Control Services send the traffic between a GPU and its NIC through the processor.",
                "Turn ACS off in the BIOS. If Linux turns it on again, turn the IOMMU off too.",
            ),
            "memlock": _warning(
                "slurmd, or the job that runs the doctor, may lock too little memory for RDMA's buffers.",
                "For slurmd, run the role `gpu_fabric`. For a job, set `PropagateResourceLimitsExcept=MEMLOCK` in "
                "slurm.conf, or give Docker `--ulimit memlock=-1`.",
            ),
        },
        "rails.md#findings",
    ),
    "toolkit": Topic(
        "the NVIDIA Container Toolkit and its config.toml",
        {
            "missing": _error(
                "Docker or Podman is installed and the toolkit is not, so their containers get no GPU.",
                "Run `site.yml`, or run the role `nvidia_container_toolkit` and restart the engine.",
                mild_if="no Docker runs",
            ),
            "rejected": _error(
                "NVIDIA's runtime rejects config.toml, and so starts no container, with or without GPUs.",
                "Correct the setting in the file, or in `nvidia_container_toolkit_settings`.",
                mild_if="no running engine relies on that runtime or on NVIDIA's hook",
            ),
            "wrong_path": _error(
                "In config.toml, `root` names a folder without the driver's libraries. Or, in the legacy mode, "
                "`ldconfig` names a script or a missing file.",
                "Correct the path in the file, or in `nvidia_container_toolkit_settings`.",
            ),
            "wrong_mode": _error(
                "`docker run --gpus` goes through NVIDIA's hook, which refuses the `mode` in config.toml.",
                "Set the mode to `auto`, or run `site.yml` with `gpu_runtime_default: true`.",
            ),
            "ignores_request": _error(
                "config.toml makes the toolkit ignore `docker run --gpus` for unprivileged containers.",
                "Set `accept-nvidia-visible-devices-envvar-when-unprivileged` to true. If containers are to use only "
                "CDI, ignore the finding.",
                mild_if="GPUs are handed over as mounts, as under Kubernetes",
            ),
            "old": _warning(
                "The toolkit's version has known container escapes.",
                "Run `site.yml` with `nvidia_container_toolkit_version: latest`.",
            ),
        },
        "toolkit.md#modes",
    ),
    "cdi": Topic(
        "the CDI specs in /etc/cdi and /var/run/cdi, which tell an engine what to put into a GPU container",
        {
            "conflict": _error("Two specs in one folder define the same GPUs.", "Remove all but one."),
            "missing": _error(
                "There is no spec for the GPUs, so `--device nvidia.com/gpu=all` fails.",
                _REGENERATE,
                mild_if="no unit should write one and the toolkit's mode is not `cdi`",
            ),
            "stale_path": _error(
                "The spec names files that are gone, as after a driver upgrade.", _REGENERATE, mild_if=_SPEC_UNUSED
            ),
            "wrong_number": _error(
                "The spec has the device numbers of an earlier boot.", _REGENERATE, mild_if=_SPEC_UNUSED
            ),
            "too_new": _error(
                "An installed engine is too old to read the spec's version of CDI.",
                "Run `site.yml`, or the role `nvidia_container_toolkit`, which writes a spec that the engine can read.",
                mild_if="Podman is not the only such engine",
            ),
            "no_uvm": _error(
                "The spec was written before /dev/nvidia-uvm existed, so CUDA fails in the containers that use it.",
                _REGENERATE,
                mild_if="no engine is installed",
            ),
            "incomplete": _warning("The spec's devices are not the node's GPUs and MIG instances.", _REGENERATE),
        },
        "toolkit.md#the-cdi-spec",
    ),
    "engines": Topic(
        "the settings that Docker and the kubelet's engine have on disk, and those that they have loaded",
        {
            "missing": _error("The engine named in `gpufleet wait --engine` is not installed.", "Install it."),
            "down": _error(
                "An engine that should run has failed, or has not started yet.",
                "Start its unit. If that fails, see `journalctl -u UNIT`.",
            ),
            "no_runtime": _error(
                "The kubelet's engine or the Docker snap has no nvidia runtime, or an engine's nvidia runtime names a "
                "missing program.",
                "Run `site.yml`. For the snap, first run `snap refresh docker`. For a missing program, correct its "
                "path or install the toolkit.",
                mild_if="the kubelet's engine lacks the runtime, and can give GPUs through CDI",
            ),
            "not_restarted": _error(
                "The engine started before its GPU settings were written, or before the toolkit was installed.",
                "Restart the engine, or run `site.yml`, which spares running containers.",
                mild_if="it is a containerd that no kubelet uses",
            ),
            "not_default": _error(
                "Pods get the nvidia runtime only through a RuntimeClass, and no running pod asks for it.",
                "Run `site.yml` with `gpu_runtime_default: true`, or give the device plugin and GPU pods "
                "`runtimeClassName: nvidia`.",
                mild_if="NVIDIA's device plugin does not run on the node",
            ),
            "other_daemon": _error(
                "The `docker` command reaches the snap in place of the packaged Docker, or reaches Docker Desktop.",
                "Run `snap remove docker`, and restart docker.socket and docker.service. For Docker Desktop, run "
                "`docker context use default` and unset `DOCKER_HOST`.",
                mild_if="the snap has an nvidia runtime, or it is Docker Desktop",
            ),
        },
        "engines.md",
    ),
    "cgroups": Topic(
        "the cgroups that stand between a container or a login and the GPUs",
        {
            "revoked": _error(
                "Running containers have lost their GPUs to a `systemctl daemon-reload`.",
                "Recreate them with `--device nvidia.com/gpu=all`. Run `site.yml`, which links the devices under "
                "/dev/char.",
            ),
            "no_cgroups": _error(
                "config.toml has `no-cgroups = true` in the legacy mode, so containers of root's Docker are denied "
                "their GPUs.",
                "Run `site.yml` with `nvidia_container_toolkit_no_cgroups: false`. Beside a rootless Docker, use "
                "`--device nvidia.com/gpu=all` instead.",
                mild_if="a rootless Docker needs that setting",
            ),
            "hidden": _warning(
                "A cgroup hides GPUs from this login, as many sites do so that only jobs get them.",
                "Nothing. To check those GPUs too, run `sudo systemd-run --pipe --wait gpufleet doctor`.",
            ),
            "reload_hazard": _warning(
                "The next `systemctl daemon-reload` can take the GPUs from running containers.",
                "Start containers with `--device nvidia.com/gpu=all`. Run `site.yml`, which links the devices under "
                "/dev/char.",
            ),
        },
    ),
    "sources": Topic(
        "apt's entries for NVIDIA's repositories",
        {
            "duplicate": _warning(
                "One repository is listed with two different keys, which can make apt refuse all work.",
                "Remove the older entry. `site.yml` comments it out.",
            ),
        },
    ),
    "slurm": Topic(
        "what Slurm's files and Slurm's controller say of this node and its GPUs",
        {
            "gpu_count": _error(
                "slurmd finds fewer GPUs than slurm.conf gives the node, or Slurm's controller rejects its GPUs.",
                f"{_REWRITE} `slurmd -G` shows what slurmd finds.",
            ),
            "gpu_type": _error("slurm.conf names a type of GPU of which slurmd finds too few, or none.", _REWRITE),
            "no_device": _error("gres.conf names device files that do not exist, so slurmd does not start.", _REWRITE),
            "no_nvml": _error(
                "gres.conf has `AutoDetect=nvml`, but this Slurm lacks its NVML plugin, and so finds no GPU.",
                'Install the plugin, or run `site.yml` with `slurm_gpu_autodetect: "off"`. Then resume the node.',
            ),
            "affinity": _error(
                "The cores that go with a GPU are not whole sockets, which Slurm requires from 24.11 on.",
                "Give whole sockets in gres.conf's `Cores`, or leave it out. With AutoDetect, set "
                "`SlurmdParameters` to `numa_node_as_socket` or `l3cache_as_socket`. Then resume the node.",
            ),
            "no_gres": _warning("The node has GPUs, but slurm.conf gives it none.", _REWRITE),
            "unconstrained": _warning(
                "Slurm does not keep a job from the GPUs of other jobs.",
                "While no job runs, set `ConstrainDevices=yes` and `TaskPlugin=task/cgroup`. `site.yml` does that with "
                "`slurm_gpu_allow_unsafe_changes: true`.",
            ),
            "drained": _warning(
                "Slurm drained the node for a fault of its GPUs, which is gone.",
                "Run `scontrol update NodeName=NAME State=RESUME`.",
            ),
            "invalid": _error(
                "Slurm's controller rejects the node for something other than GPUs, such as its CPUs or memory.",
                "Make the node's line in slurm.conf agree with `slurmd -C`, restart slurmd, and resume the node.",
            ),
            "no_script": _error(
                "slurm.conf names a prolog, an epilog or a health program that the node lacks.",
                "Copy your own scripts to the node, and make them executable. `site.yml` brings the collection's.",
                mild_if="only the health program is missing, or the node is new and still drained",
            ),
            "no_switch": _warning(
                "Slurm's topology has the node on no switch and in no block, so it may never get a job.",
                "Set `slurm_gpu_switch` or `slurm_gpu_like` for the node, and run `site.yml`.",
            ),
            "down": _error("slurmd has failed.", "See `journalctl -u slurmd`, and run `systemctl start slurmd`."),
            "left_drained": _warning(
                "A playbook drained the node and has not finished with it, or the node is idle and awaits its upgrade.",
                "Unless that playbook is still running, run it again. The drain's reason says which work is left.",
            ),
        },
        "slurm.md",
    ),
    "pyxis": Topic(
        "whether Slurm can load each Pyxis in plugstack.conf, and whether Pyxis can start a container",
        {
            "missing": _error("plugstack.conf lists a Pyxis that is not installed.", _REBUILD, mild_if=_OPTIONAL),
            "stale": _error("Pyxis was built for another release of Slurm.", _REBUILD, mild_if=_OPTIONAL),
            "broken": _error(
                "Pyxis does not load for another reason, such as a wrong argument.", _REBUILD, mild_if=_OPTIONAL
            ),
            "twice": _warning(
                "Two lines of plugstack.conf load Pyxis.",
                "Remove all but one, or run the role `pyxis` with `pyxis_take_over: true`.",
            ),
            "unguarded": _warning(
                "Your own Pyxis is `optional`, so a task whose container does not start runs on the bare host.",
                "Make its line `required`, or run the role `pyxis` with `pyxis_take_over: true`.",
            ),
            "no_enroot": _warning(
                "The node has Pyxis but no Enroot, so every container fails.",
                "Run `site.yml` with `gpufleet_enroot: true`.",
            ),
            "no_folder": _warning(
                "The folder in Pyxis's `runtime_path` does not exist, so containers fail.",
                "Create it. slurmd does so when it starts, if the folder above exists.",
            ),
        },
        "pyxis.md",
    ),
    "job": Topic(
        "the job or shell in which `gpufleet doctor` runs, or the job named with `--job`",
        {
            "no_gpu": _error(
                "The job asked for no GPU, shard or MPS share.",
                "Submit it with `--gres=gpu:1` or `--gpus=1`. `#SBATCH` lines count only above the script's first "
                "command.",
                mild_if=f"{_SEES_ONE}, or the job is exclusive and has not started",
            ),
            "step_no_gpu": _error(
                "The job has GPUs, but this step, node or part of a heterogeneous job has none.",
                "Give `srun` a `--gres` of its own, ask for GPUs on each node, or use `--het-group`.",
                mild_if=_SEES_ONE,
            ),
            "outside": _error(
                "The shell is not in the job. The shell of `salloc` usually stays on the login node.",
                "Use `srun PROGRAM` or `srun --pty bash`.",
                mild_if=_SEES_ONE,
            ),
            "closed": _error(
                "Slurm has given the job GPUs, but the job cannot open any.",
                "In a container, pass them in, as with `apptainer --nv`. Otherwise have the administrator check "
                "gres.conf and the device files' permissions.",
            ),
            "visible_devices": _error(
                "`CUDA_VISIBLE_DEVICES` hides every GPU, or shows fewer than it names.",
                "In a job, leave the variable to Slurm. Elsewhere unset it, or list numbers or UUIDs from "
                "`nvidia-smi -L`.",
                mild_if=_SEES_ONE,
            ),
            "foreign_gpu": _warning(
                "The node lets every job open every GPU, and `CUDA_VISIBLE_DEVICES` is unset or names a GPU that is "
                "not the job's.",
                "Leave the variable to Slurm. If it is unset, as after `ssh` to the node, set it as the finding says.",
            ),
        },
        "jobs.md",
    ),
    "bulletins": Topic(
        "your own table of security bulletins, if `gpufleet_doctor_bulletins` names one",
        {
            "missing": _warning(
                "The table is not on the node, so only the built-in one applies.",
                "Copy it to the node, or unset the variable.",
            ),
            "outdated": _warning(
                "The table is older than the built-in one, which applies in its place.",
                "Update its rows and its date, or unset the variable.",
            ),
        },
        "bulletins.md#your-own-table",
    ),
    "advisories": Topic(
        "the installed versions, against NVIDIA's security bulletins",
        {
            "driver": _warning(
                "The loaded driver has a published vulnerability.",
                "Set `gpu_upgrade_driver` to the fixed version, and run `upgrade.yml`. If that version is already "
                "installed, reboot.",
            ),
            "old_branch": _warning(
                "The newest bulletin lists no fix for the driver's branch, which may be affected too.",
                "Move to a branch that it lists, with `gpu_upgrade_driver` and `upgrade.yml`.",
            ),
            "toolkit": _warning(
                "The container toolkit has a published vulnerability.",
                "Set `gpu_upgrade_toolkit` to the fixed version, and run `upgrade.yml`.",
            ),
            "dcgm": _warning("DCGM has a published vulnerability.", "Upgrade its packages, and restart nvidia-dcgm."),
            "dcgm_exporter": _warning(
                "DCGM's exporter has a published vulnerability.", "Upgrade it, and restart nvidia-dcgm-exporter."
            ),
        },
        "bulletins.md#findings",
    ),
    "cuda": Topic(
        "whether CUDA starts, if you ask for that with `--cuda` or `gpufleet_doctor_cuda` and the node has no error",
        {
            "failed": _error(
                "`cuInit` fails. The evidence has its error code.",
                "For 802, see Fabric Manager. For 803, take cuda/compat off the library path. Otherwise see `dmesg`, "
                "and reload the module nvidia_uvm.",
            ),
        },
    ),
    "container": Topic(
        "a real container, if you name an image with `--container` or `gpufleet_doctor_container` and the node has "
        "no error",
        {
            "failed": _error(
                "The container did not start, or `nvidia-smi -L` in it lists fewer GPUs than the node has.",
                "The evidence has the command and its output. Run that command yourself, and correct what it reports.",
            ),
        },
    ),
}
