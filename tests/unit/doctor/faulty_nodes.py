"""For each finding, and each severity that it can have, a node on which the real judge gives it."""

from ansible_collections.gpufleet.core.plugins.module_utils._advisories.checks import Bulletins, Dcgm
from ansible_collections.gpufleet.core.plugins.module_utils._advisories.published_text import TABLE
from ansible_collections.gpufleet.core.plugins.module_utils._doctor.checks import ContainerTrial, CudaTrial
from ansible_collections.gpufleet.core.plugins.module_utils._driver import kernel_log_text
from ansible_collections.gpufleet.core.plugins.module_utils._driver.fabric_checks import Fabric
from ansible_collections.gpufleet.core.plugins.module_utils._engines.checks import Cgroups
from ansible_collections.gpufleet.core.plugins.module_utils._hardware import seen_rules as hardware
from ansible_collections.gpufleet.core.plugins.module_utils._hardware.log_checks import Traces
from ansible_collections.gpufleet.core.plugins.module_utils._logs import manager_text
from ansible_collections.gpufleet.core.plugins.module_utils._packages.checks import Sources
from ansible_collections.gpufleet.core.plugins.module_utils._pyxis.checks import Build, Pyxis
from ansible_collections.gpufleet.core.plugins.module_utils._rdma.seen_rules import KnownRail, Rdma, Sample
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.checks import SlurmNode
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.job_view.job_text import Job
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.job_view.view_rules import Inquiry, Process
from ansible_collections.gpufleet.core.plugins.module_utils._system.rdma_rules import Network, Port, Rail
from ansible_collections.gpufleet.core.plugins.module_utils._system.seen_rules import (
    Bus,
    Card,
    CriEngine,
    CriSettings,
    DockerEngine,
    DockerInfo,
    Module,
    Nvml,
    Programs,
    Request,
    Seen,
    Service,
)
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit.cdi_text import Spec
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit.checks import Cdi, SpecFile, Toolkit

from tests.machines import MIG, address, alike, links

UVM = "/dev/nvidia-uvm"
DRIVER = Module("595.71.05", "open")
CARDS = [Card(address(n), "2330", "hopper", "nvidia", minor=n) for n in range(4)]
FILE = {"major": 195, "may_open": True, "is_public": True}
FILES = dict.fromkeys(("/dev/nvidiactl", UVM, *(f"/dev/nvidia{n}" for n in range(4))), FILE)
CLOSED = dict.fromkeys(FILES, FILE | {"may_open": False})
RUNNING, FAILED = Service("a.service", "active", True, False), Service("a.service", "failed", False, True)
INFO = DockerInfo("/var/lib/docker", False, True, "runc", None, "systemd")
DOCKER = DockerEngine(RUNNING, "daemon.json", False, None, True, False, False, INFO, None)
TOOLKIT = Toolkit(True, False, "1.19.1", None, None, "auto", True, False, False, False, "", False, "", [])
CGROUPS = Cgroups("/", False, [], [], [], False, True)
MANAGER = Fabric("4 NVSwitches", is_installed=True, version=DRIVER.version, activity="failed", is_due_here=True)
SPEC = Spec("0.7.0", "nvidia.com/gpu", frozenset(f"GPU-{n}" for n in range(4)), frozenset(FILES), {})
JOB = Job("7", "7", "RUNNING", given={"n1": "gpu:1(IDX:0)"}, nodes="n1")


def node(*answers, request=None, **bus):
    """A sound node with four GPUs, but for these answers and these changes to its bus."""
    sound = Bus(CARDS, [], "6.12", DRIVER, DRIVER, DRIVER.version, device_files=FILES, log=kernel_log_text.parse(""))
    return Seen(request or Request(), sound._replace(**bus), gpus(), hardware.Hardware(), Traces(), TOOLKIT, *answers)


def gpus(**of_the_first):
    return Nvml([gpu | {"minor": gpu["index"]} for gpu in alike(4, of_the_first)])


def with_card(driver, generation="hopper"):
    return node(gpus=[*CARDS, Card(address(4), "2330", generation, driver)])


def logged(*lines):
    return node(Traces({address(0): [address(0)]}), log=kernel_log_text.parse("\n".join(lines)))


def manager_logged(line):
    return node(Traces(manager=manager_text.parse(line).events()))


def growing(sign, *, lasts):
    spells = {sign: hardware.Spell(1000, 2, 600, 100_000)}
    return node(hardware.Hardware(samples={"GPU-0": hardware.Sample(1000, {}, 0, spells, spells if lasts else {})}))


def narrow(width, **changes):
    paths = {address(0): [hardware.Port(address(0), width, 16)]}
    return node(hardware.Hardware(paths), gpus(**changes))


def rails(first=(), count=4, request=None, bus=(), **rdma):
    ports = [Port(f"mlx5_{n}", bus_id=f"0000:4{n}:00.0", rate=400) for n in range(count)]
    ports[0] = ports[0]._replace(**dict(first))
    network = Network(ports, [Rail(n, port, [address(n)]) for n, port in enumerate(ports)])
    return node(Rdma(network, 1000, **rdma), request=request, **dict(bus))


def flapping(*losses):
    return rails(
        counters={"mlx5_0:1": {"link_downed": 9}}, samples={"mlx5_0:1": Sample(1000, "link_downed", 9, losses)}
    )


def engine(name, version="99.0"):
    return Programs({name: {"version": version}})


def toolkit(*answers, **changes):
    return node(TOOLKIT._replace(**changes), *answers)


def specs(*answers, gone=(), files=("a",), unit="", **changes):
    found = [SpecFile("/etc/cdi", f"/etc/cdi/{name}.yaml", SPEC._replace(**changes), list(gone)) for name in files]
    return node(Cdi(found, {}, unit, "/etc/cdi/a.yaml", False), *answers)


def docker(**changes):
    return node(engine("docker"), DOCKER._replace(**changes))


def containerd(runtimes, pods=(), *, has_kubelet=True, **changes):
    return CriEngine(
        "containerd", "/s", RUNNING, CriSettings(runtimes, "runc", None, pods, True), has_kubelet, **changes
    )


def slurm(gres="gpu:4", **changes):
    sound = SlurmNode("n1", "slurm.conf", "24.11", values={"gres": gres}, autodetect="nvml", has_nvml=True)
    return node(sound._replace(constrains_devices=True, **changes))


def pyxis(*faults, is_required=False, **changes):
    return node(Pyxis([Build("line 1", False, is_required, fault) for fault in faults], True, **changes))


def in_job(job=JOB, files=FILES, **changes):
    process = Process("0", "7", "0", [0])._replace(**changes)
    known = SlurmNode("n1", "slurm.conf", "24.11", values={"gres": "gpu:4"})
    return node(known, Inquiry([job], [process], is_of_caller=True), device_files=files)


def installed(*answers, **bus):
    return node(Dcgm(None, None), *answers, **bus)


FATAL_ON_BUS = f"nvidia {address(0)}: PCIe Bus Error: severity=Uncorrected (Fatal), type=Transaction Layer"
NAMED = Request(rails=[f"mlx5_{n}" for n in range(4)])
NO_GPU = JOB._replace(given={"n1": ""})

ERRORS = {
    "pci.missing": node(request=Request(gpus=8)),
    "pci.other_driver": with_card("nouveau"),
    "module.not_installed": node(loaded=None, on_disk=None, library=None),
    "module.not_built": node(loaded=None, on_disk=None),
    "module.not_loaded": node(loaded=None),
    "module.rejected": node(loaded=None, secure_boot=True),
    "module.wrong_branch": node(gpus=[Card(address(0), "1db1", "volta", "nvidia")]),
    "module.wrong_flavour": node(gpus=[Card(address(0), "1db1", "volta", "nvidia")], loaded=Module("580.1", "open")),
    "versions.mismatch": node(library="580.1"),
    "versions.no_library": node(Nvml(error_code=12), library=None),
    "gpus.lost": node(gpus(refusal="lost")),
    "gpus.nvml_error": node(Nvml(error="Unknown Error")),
    "gpus.mig_empty": node(gpus(mig=MIG)),
    "gpus.ecc": node(gpus(remap_failed=True)),
    "gpus.xid": logged("NVRM: Xid (PCI:0000:18:00): 119, timeout"),
    "devices.missing": node(device_files={}),
    "devices.no_uvm": node(device_files={path: FILE for path in FILES if path != UVM}),
    "devices.wrong_number": node(uvm_major=510),
    "fabric.missing": node(Fabric("4 NVSwitches")),
    "fabric.version": node(MANAGER._replace(version="580.1")),
    "fabric.down": node(MANAGER),
    "fabric.not_ready": node(MANAGER._replace(runs=True), gpus(fabric=[2, 0])),
    "nvswitch.sxid": logged("SXid (PCI:0000:05:00.0): 20034, Fatal, Link 1"),
    "nvswitch.topology": manager_logged("detected number of NVSwitches don't match with any supported topology"),
    "aer.fatal": logged(FATAL_ON_BUS),
    "nvlink.down": node(gpus(nvlinks=links(16, 2))),
    "nvlink.errors": growing("link_replays", lasts=True),
    "nvlink.degraded": node(gpus(fabric_health=1)),
    "pcie.narrow": narrow(4),
    "pcie.replays": growing("pcie_replays", lasts=True),
    "clocks.slowdown": growing("heat", lasts=True),
    "rdma.missing": rails(request=Request(expected_rails=8)),
    "rdma.down": rails({"state": "DOWN"}, request=NAMED),
    "rdma.no_manager": rails({"state": "INIT"}, request=NAMED),
    "rdma.slow": rails({"rate": 200}, known=[KnownRail(0, "mlx5_0", 1, "0000:40:00.0", [address(0)], 400)]),
    "rdma.flapping": flapping((600, 2), (1000, 2)),
    "toolkit.missing": toolkit(engine("docker"), DOCKER, is_installed=False),
    "toolkit.rejected": toolkit(DOCKER, rejection="bad mode"),
    "toolkit.wrong_path": toolkit(root="/run/nvidia/driver"),
    "toolkit.wrong_mode": toolkit(DOCKER, mode="cdi"),
    "toolkit.ignores_request": toolkit(DOCKER, heeds_variable=False),
    "toolkit.unreadable": toolkit(config_fault="line 1"),
    "cdi.conflict": specs(files=["a", "b"]),
    "cdi.missing": specs(files=[], unit="nvidia-cdi-refresh.service"),
    "cdi.stale_path": specs(engine("podman"), gone=["/usr/lib/libcuda.so.580.1"]),
    "cdi.wrong_number": specs(engine("podman"), majors={UVM: 510}),
    "cdi.too_new": specs(engine("podman", "4.9")),
    "cdi.no_uvm": specs(engine("podman"), host_paths=frozenset()),
    "engines.missing": node(request=Request(engine="docker")),
    "engines.down": docker(service=FAILED),
    "engines.no_runtime": node(containerd(["runc"])),
    "engines.not_restarted": docker(predates_toolkit=True),
    "engines.not_default": node(containerd(["nvidia"], [("nvidia-device-plugin-a", "")])),
    "engines.other_daemon": docker(info=INFO._replace(is_other_daemon=True, has_runtime=False)),
    "engines.unreadable": docker(service=FAILED, config_fault="line 1"),
    "cgroups.revoked": node(CGROUPS._replace(exposed=["a"], revoked=["a"])),
    "cgroups.no_cgroups": toolkit(DOCKER, CGROUPS, no_cgroups=True),
    "slurm.gpu_count": slurm("gpu:8"),
    "slurm.gpu_type": slurm("gpu:a100:4"),
    "slurm.no_device": slurm(gone_files=["/dev/nvidia7"]),
    "slurm.no_nvml": slurm(has_nvml=False),
    "slurm.affinity": slurm(state={"State": "INVALID_REG", "Reason": "gres/gpu does not match socket boundaries"}),
    "slurm.invalid": slurm(state={"State": "INVALID_REG", "Reason": "Low RealMemory"}),
    "slurm.no_script": slurm(missing_scripts=[("Prolog", "/etc/slurm/prolog")]),
    "slurm.down": slurm(has_failed=True),
    **{f"pyxis.{fault}": pyxis(fault, is_required=True) for fault in ("missing", "stale", "broken")},
    "job.no_gpu": in_job(NO_GPU, CLOSED),
    "job.step_no_gpu": in_job(variable="", given=[]),
    "job.outside": in_job(step="", variable=""),
    "job.closed": in_job(files=CLOSED),
    "job.visible_devices": in_job(variable="7"),
    "cuda.failed": node(CudaTrial(100)),
    "container.failed": node(ContainerTrial(command="docker run")),
}

WARNINGS = {
    "pci.passthrough": with_card("vfio-pci"),
    "pci.unused": with_card(None, "kepler"),
    "module.next_kernel": node(next_kernel_without_module="6.14"),
    "versions.reboot_pending": node(options_await_boot=True),
    "gpus.mig_empty": node(gpus(mig=MIG), declared_mig=[{"devices": "all", "mig-enabled": True}]),
    "gpus.ecc": node(gpus(uncorrected=1)),
    "gpus.xid": logged("NVRM: Xid (PCI:0000:18:00): 54, no power"),
    "devices.restricted": node(device_files=dict.fromkeys(FILES, FILE | {"is_public": False})),
    "nvswitch.sxid": logged("SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 1"),
    "nvswitch.multicast": manager_logged("failed to find the GPU handle 1 in the multicast team"),
    "aer.fatal": logged(FATAL_ON_BUS, "pcieport 0000:17:00.0: AER: device recovery successful"),
    "cable.overheated": logged("mlx5_core 0000:40:00.0: Port module event[error]: module 0, High Temperature"),
    "nvlink.errors": growing("link_replays", lasts=False),
    "nvlink.degraded": node(gpus(fabric_health=1 << 2)),
    "pcie.narrow": narrow(4, brand="geforce"),
    "pcie.replays": growing("pcie_replays", lasts=False),
    "clocks.slowdown": growing("heat", lasts=False),
    "firmware.ecc_off": node(gpus(ecc=False)),
    "firmware.vbios": node(gpus(vbios_version="96.02")),
    "firmware.inforom": node(gpus(inforom_is_corrupt=True)),
    "rdma.missing": rails(count=3),
    "rdma.down": rails({"state": "DOWN"}),
    "rdma.no_manager": rails({"state": "INIT"}),
    "rdma.slow": rails({"rate": 200}),
    "rdma.flapping": flapping((1000, 9)),
    "rdma.no_gpudirect": rails(bus={"kernel": "5.4"}),
    "rdma.acs": rails(redirecting={"mlx5_0:1": ["0000:17:00.0"]}),
    "rdma.memlock": rails(locked_memory={"slurmd": 65536}),
    "toolkit.missing": toolkit(engine("podman"), is_installed=False),
    "toolkit.rejected": toolkit(rejection="bad mode"),
    "toolkit.ignores_request": toolkit(DOCKER, heeds_variable=False, heeds_mounts=True),
    "toolkit.old": toolkit(version="1.14.0"),
    "cdi.missing": specs(engine("podman"), files=[]),
    "cdi.stale_path": specs(gone=["/usr/lib/libcuda.so.580.1"]),
    "cdi.wrong_number": specs(majors={UVM: 510}),
    "cdi.too_new": specs(engine("docker", "25.0")),
    "cdi.no_uvm": specs(host_paths=frozenset()),
    "cdi.incomplete": specs(engine("podman"), names=frozenset(["GPU-0"])),
    "cdi.unreadable": node(Cdi([], {"/etc/cdi/a.yaml": "line 1"}, "", "", False)),
    "engines.no_runtime": specs(containerd(["runc"])),
    "engines.not_restarted": node(containerd(["runc"], has_kubelet=False, file_has_runtime=True)),
    "engines.not_default": node(containerd(["nvidia"])),
    "engines.other_daemon": docker(client_target="DOCKER_CONTEXT names desktop-linux"),
    "engines.unreadable": docker(config_fault="line 1"),
    "cgroups.no_cgroups": toolkit(DOCKER, CGROUPS._replace(has_rootless_docker=True), no_cgroups=True),
    "cgroups.hidden": node(CGROUPS, device_files=CLOSED),
    "cgroups.reload_hazard": node(CGROUPS._replace(exposed=["a"])),
    "sources.duplicate": node(Sources({"https://nvidia.example/": {"a.gpg": "line 1", "b.gpg": "line 2"}})),
    "slurm.no_gres": slurm(""),
    "slurm.unconstrained": node(SlurmNode("n1", "slurm.conf", "24.11", values={"gres": "gpu:4"}, autodetect="nvidia")),
    "slurm.drained": slurm(state={"State": "IDLE+DRAIN", "Reason": "gres/gpu count reported lower"}),
    "slurm.no_script": slurm(missing_scripts=[("HealthCheckProgram", "/usr/sbin/nhc")]),
    "slurm.no_switch": slurm(is_unplaced=True),
    "slurm.left_drained": slurm(state={"State": "IDLE+DRAIN", "Reason": "gpufleet remove: the driver"}),
    **{f"pyxis.{fault}": pyxis(fault) for fault in ("missing", "stale", "broken")},
    "pyxis.twice": pyxis("", ""),
    "pyxis.unguarded": pyxis(""),
    "pyxis.no_enroot": pyxis("", lacks_enroot=True),
    "pyxis.no_folder": pyxis("", missing_folder="/run/pyxis"),
    "job.no_gpu": in_job(NO_GPU),
    "job.step_no_gpu": in_job(given=[]),
    "job.outside": in_job(step=""),
    "job.visible_devices": in_job(variable="0,7"),
    "job.foreign_gpu": in_job(variable="1"),
    "bulletins.missing": node(Bulletins("2026-08-18", is_missing=True), request=Request(bulletins="/t")),
    "bulletins.outdated": node(Bulletins("2026-08-18", older_date="2020-01-01"), request=Request(bulletins="/t")),
    "advisories.driver": installed(loaded=Module("535.54.03", "open")),
    "advisories.old_branch": installed(loaded=Module("550.163.01", "open")),
    "advisories.toolkit": installed(Bulletins("2030-01-01", f"{TABLE}9999 2026-08-18 toolkit 9.0.0")),
    "advisories.dcgm": installed(Dcgm("3.1.7", None)),
    "advisories.dcgm_exporter": installed(Dcgm(None, "4.0.0")),
}
