"""Rails that are missing, down, slow or flapping.

The bus does not show which NICs have a cable by design. So a rail that is not up is an error only if it is due: the
site has named or counted it, or it has worked.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from .._system.check_rules import ERROR, WARNING, Finding, Judgement, Severity, Unchecked, some
from .._system.rdma_rules import INFINIBAND, Rail
from .._system.seen_rules import Bus, Seen
from . import history_rules
from .seen_rules import KNOWN_RAILS, STILL_TRAINING, KnownRail, Rdma

TRAINING_SECONDS = 300
_ODD = 4  # one in so many, or fewer, is no design
_MILD_LOSSES, _GRAVE_LOSSES, _LASTING = 2, 4, 240
_IF_MEANT = "If that is by design, list the rails that are in use in gpufleet_rails."
_CABLE = "Reseat or replace the cable and its transceivers, and look at the switch's port."


def label(rail: Rail) -> str:
    return f"rail {rail.number} ({rail.port.device if rail.port.number == 1 else rail.port.name})"


def subject(rails: Sequence[Rail], verb: str, plural: str) -> str:
    if len(rails) == 1:
        return f"{label(rails[0])} {verb}"
    return f"rails {', '.join(str(rail.number) for rail in rails)} {plural}"


def described(rail: Rail) -> str:
    return f"rail {rail.number}, {_place(rail.port.name, rail.port.bus_id, rail.gpus)}"


def about(rails: Sequence[Rail], fault: str, severity: Severity, words: tuple[str, Sequence[str], str]) -> Finding:
    summary, evidence, fix = words
    gpus = sorted({gpu for rail in rails for gpu in rail.gpus})
    return Finding(f"rdma.{fault}", severity, summary, some(evidence), fix, gpus=gpus)


def _place(name: str, bus_id: str, gpus: Sequence[str]) -> str:
    return name + (f" at {bus_id}" if bus_id else "") + (f", for GPU {' and '.join(gpus)}" if gpus else "")


def judge(seen: Seen, rails: Sequence[Rail]) -> Judgement:
    """What may only be a link that is still training, or a driver that is still loading, waits for the boot's end."""
    found = seen[Rdma]
    is_early = found.uptime < TRAINING_SECONDS
    lacking = [*_missing(seen, rails), *_not_up(seen, rails)]
    if is_early and lacking:
        yield from _not_up(seen, [rail for rail in rails if rail.port.name in found.samples])
        yield Unchecked(f"{STILL_TRAINING} in the first {TRAINING_SECONDS} s after a boot")
    else:
        yield from lacking
    yield from _flapping(found, rails)
    yield from _slow(seen, rails)


def _known_and_gone(seen: Seen) -> list[KnownRail]:
    rails, own = history_rules.rails_with_known(seen[Rdma]), {card.bus_id for card in seen.cards}
    guests = {gpu.bus_id for gpu in seen[Bus].gpus} - own
    numbers, places = {rail.number for rail in rails}, {(rail.port.bus_id, rail.port.number) for rail in rails}
    return [
        known
        for known in (() if seen.request.rails else seen[Rdma].known)
        if known.number not in numbers and (known.bus_id, known.port) not in places and guests.isdisjoint(known.gpus)
    ]


def _most_rails(found: Rdma, rails: Sequence[Rail]) -> int:
    """Where the bus does not tell them all, any port that is up may be one, if it is like the others."""
    boards = {rail.port.board for rail in rails}
    others = [port for port in found.network.ports if port.may_be_rail and port.is_active and found.network.doubt]
    if not rails:
        return max(Counter((port.link_layer, port.model) for port in others).values(), default=0)
    return len({rail.port.name for rail in rails} | {port.name for port in others if port.board in boards})


def _missing(seen: Seen, rails: Sequence[Rail]) -> Judgement:
    found, request = seen[Rdma], seen.request
    gone = {number: f"rail {number}, {name}, is in gpufleet_rails" for number, name in found.network.missing}
    gpus: list[str] = []
    for known in _known_and_gone(seen):
        place = _place(f"{known.device}:{known.port}", known.bus_id, known.gpus)
        gone[known.number] = f"rail {known.number}, {place}, has worked before"
        gpus += known.gpus
    served = {gpu for rail in rails for gpu in rail.gpus}
    bare = [card.bus_id for card in seen.cards if card.bus_id not in served] if rails and not request.rails else []
    is_odd = 0 < _ODD * len(bare) <= len(seen.cards) and not found.network.doubt
    without = [f"GPU {gpu} has no rail on its PCIe switch, unlike most others" for gpu in bare if is_odd]
    count = _most_rails(found, rails)
    if gone:
        summary = f"rail {min(gone)} is missing" if len(gone) == 1 else f"{len(gone)} rails are missing"
        severity, evidence = ERROR, list(gone.values())
    elif count < request.expected_rails:
        summary = f"the node has {count} of the {request.expected_rails} rails that it should have"
        severity, evidence, gpus = ERROR, without, bare if is_odd else []
    elif is_odd and not request.expected_rails and any(rail.port.is_active for rail in rails):
        summary = f"{len(bare)} of {len(seen.cards)} GPUs have no rail"
        severity, evidence, gpus = WARNING, without, bare
    else:
        return
    if found.lends_devices:
        yield Unchecked("missing rails, since RDMA devices that containers hold do not show in exclusive mode")
        return
    devices = ", ".join(some(dict.fromkeys(port.device for port in found.network.ports), 16)) or "no device"
    fix = (
        f"If `lspci` shows the NIC, see `dmesg` for its driver; if not, power-cycle the node, then reseat the NIC. "
        f"{_IF_MEANT}"
        if found.network.ports
        else "See `dmesg` and `dkms status` for the NICs' driver. The role gpu_fabric installs one. If the node is to "
        f"have no rails, unset gpufleet_rails and gpufleet_expected_rails, and remove {KNOWN_RAILS}."
    )
    evidence = [*some(evidence), f"/sys/class/infiniband has {devices}"]
    yield Finding("rdma.missing", severity, summary, evidence, fix, gpus=sorted(set(gpus)))


def _why_due(seen: Seen, rail: Rail) -> str:
    found = seen[Rdma]
    if seen.request.rails:
        return "gpufleet_rails names it"
    if rail.port.name in found.samples or any(known.number == rail.number for known in found.known):
        return "it has worked before"
    if found.counters.get(rail.port.name, {}).get("port_rcv_packets"):
        return "it has carried packets since the boot"
    return ""


def _not_up(seen: Seen, rails: Sequence[Rail]) -> Iterator[Finding]:
    everyone, expected = history_rules.rails_with_known(seen[Rdma]), seen.request.expected_rails
    up = sum(rail.port.is_active for rail in everyone)
    reasons = {rail.number: _why_due(seen, rail) for rail in rails if not rail.port.is_active}
    explained = sum(map(bool, reasons.values())) + len(_known_and_gone(seen))
    if up + explained < expected:
        shortfall = f"{up} rails are up, and gpufleet_expected_rails is {expected}"
        reasons = {number: reason or shortfall for number, reason in reasons.items()}
    is_odd = not expected and _ODD * (len(everyone) - up) <= len(everyone)
    failing: dict[tuple[str, Severity], list[Rail]] = {}
    for rail in (rail for rail in rails if rail.number in reasons):
        fault = "no_manager" if rail.port.has_link else "down"
        if reasons[rail.number] or is_odd or (rail.port.has_link and not expected):
            failing.setdefault((fault, ERROR if reasons[rail.number] else WARNING), []).append(rail)
    for (fault, severity), own in failing.items():
        evidence = [
            f"{described(rail)}, is {rail.port.state or 'unreadable'} ({rail.port.physical_state}); "
            + (reasons[rail.number] or "it has not been seen up")
            for rail in own
        ]
        if fault == "down":
            words = subject(own, "is down", "are down"), evidence, f"{_remedy(own[0])} {_IF_MEANT}"
        else:
            fix = "Start the subnet manager: opensm, UFM or the switch's own. `sminfo` shows whether one answers."
            words = f"{subject(own, 'has', 'have')} a link, but no subnet manager", evidence, fix
        yield about(own, fault, severity, words)


def _remedy(rail: Rail) -> str:
    port = rail.port
    if port.link_layer != INFINIBAND and port.netdev:
        return f"See whether `ip link show {port.netdev}` has the interface up. If so: {_CABLE}"
    if port.physical_state == "Disabled":
        return f"`mlxlink -d {port.device}` says whether the port is switched off or lacks a cable. {_CABLE}"
    return _CABLE


def _slow(seen: Seen, rails: Sequence[Rail]) -> Iterator[Finding]:
    """A like NIC may serve storage or management, so it takes the site's word or an earlier rate to make an error."""
    request, up = seen.request, [rail for rail in rails if rail.port.is_active and rail.port.rate]
    if not up:
        return
    best = max((rail.port for rail in up), key=lambda port: port.rate)
    slow = [rail for rail in up if rail.port.rate < best.rate and rail.port.link_layer == best.link_layer]
    before = {} if request.rails else {known.number: known.rate for known in seen[Rdma].known}
    are_all_due = bool(request.rails) or request.expected_rails >= len(up)
    graded: dict[Severity, list[Rail]] = {}
    for rail in slow:
        port = rail.port
        # Half of the rails may hang on switches of the generation before, by design.
        is_odd = port.model == best.model and (_ODD * len(slow) <= len(up) or 2 * port.rate < best.rate)
        if before.get(rail.number, 0) > port.rate or (are_all_due and is_odd):
            graded.setdefault(ERROR, []).append(rail)
        elif are_all_due or not port.is_for_management:
            graded.setdefault(WARNING, []).append(rail)
    fix = f"{_CABLE} If that is by design, add rdma.slow to gpufleet_doctor_ignore."
    for severity, own in graded.items():
        yield _slower(own, severity, best.rate, f"{best.name} runs at {best.rate:g} Gb/s ({best.lanes})", fix)
    if not slow and (earlier := min(before.get(rail.number, 0) for rail in up)) > best.rate:
        fix = f"Look at the switches' settings. If that is by design, remove {KNOWN_RAILS}."
        yield _slower(up, WARNING, earlier, f"each has run at {earlier:g} Gb/s before", fix)


def _slower(rails: Sequence[Rail], severity: Severity, due: float, reason: str, fix: str) -> Finding:
    summary = f"{subject(rails, 'runs', 'run')} at {min(rail.port.rate for rail in rails):g} Gb/s, not {due:g}"
    evidence = [f"{described(rail)}, runs at {rail.port.rate:g} Gb/s ({rail.port.lanes})" for rail in rails]
    return about(rails, "slow", severity, (summary, [*evidence, reason], fix))


def _flapping(found: Rdma, rails: Sequence[Rail]) -> Judgement:
    """One burst, however large, can be a switch's restart or someone at the rack."""
    samples = history_rules.samples_now(found)
    graded: dict[Severity, list[tuple[Rail, str]]] = {}
    for rail in (rail for rail in rails if rail.port.name in samples):
        losses = samples[rail.port.name].losses
        total = sum(count for _end, count in losses)
        if total >= _MILD_LOSSES:
            lasts = total >= _GRAVE_LOSSES and losses[-1][0] - losses[0][0] >= _LASTING
            evidence = f"{described(rail)}, has lost its link {total:.0f} times within an hour"
            graded.setdefault(ERROR if lasts else WARNING, []).append((rail, evidence))
        if not samples[rail.port.name].counter and "link_downed" in found.counters.get(rail.port.name, {}):
            yield Unchecked(
                f"flapping of {label(rail)}, whose link_downed has stopped at {history_rules.SATURATED}. "
                f"`perfquery -R -C {rail.port.device} -P {rail.port.number}` clears it"
            )
    for severity, pairs in graded.items():
        own = [rail for rail, _evidence in pairs]
        summary = subject(own, "keeps losing its link", "keep losing their links")
        yield about(own, "flapping", severity, (summary, [evidence for _rail, evidence in pairs], _CABLE))
