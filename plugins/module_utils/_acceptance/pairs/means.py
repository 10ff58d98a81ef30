"""What the node has for the tests in pairs. All of this only looks."""

from __future__ import annotations

from collections.abc import Sequence

from ..._base import commands, files, printable
from ..._base.errors import GpufleetError
from ..._system import gpu_rules, hardware, kernel, rdma, rdma_direct_rules, systemd
from ..._system.rdma_rules import ETHERNET, Port, Rail
from ..._system.settings import AcceptSettings, SharedSettings
from .. import child, pair_plan_rules
from ..pair_plan_rules import NCCL, RAILS, PairPlan
from . import address_rules, nccl_test, perftest_text
from .address_rules import Address, Gid
from .bout_rules import ALL_REDUCE, Offer, Part, rail_name
from .nccl_text import Side
from .perftest_text import End

_OTHERWISE = "or take {} out of gpufleet_accept_pairs"


def plan_of(settings: AcceptSettings) -> PairPlan:
    if not (plan := pair_plan_rules.make(settings)):
        raise GpufleetError("gpufleet_accept_pairs names no test. Set it to [rails], [nccl] or [rails, nccl].")
    return plan


def offer(shared: SharedSettings, settings: AcceptSettings, ansibles_address: str) -> dict[str, Offer]:
    """Describe the node for the pairing, and refuse what is sure not to run, before it is drained."""
    plan, network = plan_of(settings), rdma.network_in_time(shared.rails)
    if not (systemd.is_running() and commands.which("systemd-run")):
        raise GpufleetError(
            "The tests run as a unit of systemd, which is not running on this host. Test a node that systemd has "
            "booted."
        )
    rails = [rail for rail in network.rails if rail.port.is_active]
    place, models = _place(plan.address, ansibles_address), _gpu_models()
    parts = []
    if RAILS in plan.tests:
        if not rails:
            why = "none has a link" if network.rails else network.doubt or "it has no RDMA device that could be one"
            remedy = "Run doctor.yml to see why" if network.rails else "Name the rails in gpufleet_rails"
            raise GpufleetError(f"The node has no rail to test: {why}. {remedy}, {_OTHERWISE.format('rails')}.")
        usage = _usage()
        memories = ["GPU" if _end(rail, plan, usage).memory_options else "host" for rail in rails]
        parts += [_part(rail, memory, plan, models) for rail, memory in zip(rails, memories)]
    if NCCL in plan.tests:
        _require_nccl_tests(plan)
        layers = " ".join(sorted({rail.port.link_layer for rail in rails}))
        kind = f"{' '.join(models)} {' '.join(sorted(rail.port.model for rail in rails))} {plan.nccl_floor}"
        parts.append(Part(ALL_REDUCE, f"{plan.fabric} {layers} {len(models)}", kind, plan.nccl_floor))
    unlinked = [_part(rail, "", plan, models) for rail in network.rails if rail not in rails]
    return {"offer": Offer(place.address, plan.port, plan.seconds, plan.percent, parts, unlinked)}


def _part(rail: Rail, memory: str, plan: PairPlan, models: Sequence[str]) -> Part:
    """The link's rate is no part of its kind, since a lower one is just what is to be found."""
    kind = f"{' '.join(sorted(set(models)))} {rail.port.model} {memory} {plan.rail_floor}"
    device = rail.port.device if rail.port.number == 1 else rail.port.name
    return Part(rail_name(rail.number), f"{plan.fabric} {rail.port.link_layer}", kind, plan.rail_floor, device)


def _gpu_models() -> list[str]:
    return sorted(gpu["device_id"] for gpu in gpu_rules.gpus(hardware.nvidia_devices(), []))


def _place(named: str, ansibles: str = "") -> Address:
    if not commands.which("ip"):
        raise GpufleetError("The program ip is not installed. Install iproute2, which the RHEL family calls iproute.")
    found = address_rules.addresses(commands.output(["ip", "-o", "-4", "address", "show"]))
    return address_rules.chosen(found, commands.output(["ip", "-4", "route", "show"]), named, ansibles)


def _usage() -> str:
    if not commands.which(perftest_text.PROGRAM):
        raise GpufleetError(f"ib_write_bw is not installed. Install perftest, {_OTHERWISE.format('rails')}.")
    return commands.run([perftest_text.PROGRAM, "--help"]).stdout  # with the exit status 1


def end_of(part: str, plan: PairPlan, named: Sequence[str]) -> End:
    for rail in rdma.network_in_time(named).rails:
        if rail_name(rail.number) == part:
            return _end(rail, plan, _usage())
    raise GpufleetError(f"{part} is gone.")


def _end(rail: Rail, plan: PairPlan, usage: str) -> End:
    module = hardware.loaded_module()
    options = perftest_text.memory_options(
        usage,
        "".join(rail.gpus[:1]),
        plan.gpu_memory,
        has_peermem=any(map(kernel.is_loaded, rdma_direct_rules.PEER_MODULES)),
        is_dmabuf_fit=not rdma_direct_rules.dma_buf_obstacle(module["modules"] if module else "", kernel.running()),
    )
    return End(rail.port.device, rail.port.number, _gid_index(rail.port, plan.gid_index), options)


def _gid_index(port: Port, named: int) -> int | None:
    if port.link_layer != ETHERNET:
        return None
    folder = rdma.folder_of(port)
    gids = [
        Gid(int(name), files.peek(f"{folder}/gids/{name}"), files.peek(f"{folder}/gid_attrs/types/{name}"))
        for name in files.names_in(f"{folder}/gids")
        if named in (-1, int(name))
    ]
    if (index := address_rules.gid_index(gids)) is None:
        which = "no GID" if named < 0 else f"no GID with the index {named}, which gpufleet_accept_gid_index names"
        raise GpufleetError(f"{port.name} has {which}. See `ip address show {port.netdev}` and {folder}/gids.")
    return index


def _require_nccl_tests(plan: PairPlan) -> None:
    options, otherwise = nccl_test.as_user(plan), _OTHERWISE.format("nccl")
    for variable, name in (("mpirun", plan.mpirun), ("nccl_program", plan.program)):
        if not (path := commands.which(name)):
            raise GpufleetError(
                f"{name!r} is no program on this host. Give its path in gpufleet_accept_{variable}, {otherwise}."
            )
        if child.run(["test", "-x", path], 30, **options).status != 0:
            raise GpufleetError(
                f"The account {plan.user} may not run {path}. Allow that, or name another in gpufleet_accept_nccl_user."
            )
    said = child.run([plan.mpirun, "--version"], 60, **options).output
    if "(Open MPI)" not in said and "(OpenRTE)" not in said:
        raise GpufleetError(
            f"`{plan.mpirun} --version` does not name Open MPI: {printable.line(said, 200).rstrip('.')}. Give the "
            f"path of Open MPI's mpirun in gpufleet_accept_mpirun, {otherwise}."
        )


def side(plan: PairPlan, address: str) -> Side:
    return Side(_place(address), commands.which(plan.program) or plan.program, len(_gpu_models()))


def has_rdma(named: Sequence[str]) -> bool:
    """Say whether sockets would be a fall back."""
    network = rdma.network_in_time(named)
    return network.has_efa or any(rail.port.is_active for rail in network.rails)
