"""Reaches the hosts that keep the rollout's ledger and its lease.

They are the first two of the inventory that answer, the schedulers' controllers first, whatever --limit says. So all
runs meet on them, and one of the two may be dead or reboot.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ...module_utils._base import shapes
from ...module_utils._base.errors import GpufleetError
from ...module_utils._upgrade import ledger_rules
from ...module_utils._upgrade.ledger_rules import Ledger
from .. import _notes, _other_hosts, _run_identity
from .._step_action import Result, StepAction
from . import book
from .book import Book
from .planning import Standing

_GROUPS = ("slurm_controllers", "kubernetes_controllers", "slurm_nodes", "kubernetes_nodes", "all")
_WANTED, _MOST_TRIED = 2, 6
_LEASE_SECONDS = 7200  # for the previews and downloads, or for one turn without its wait


def ask(
    step: StepAction, pythons: Mapping[str, str], function: str, arguments: Mapping[str, Any] | None = None
) -> dict[str, Result]:
    """Call a function on hosts in or outside the play. Where that was not possible, the result has `unreached`."""

    def work(there: StepAction) -> Result:
        return there.call(function, arguments, keeps_record=False)

    others = {host: python or _notes.load(host).python for host, python in pythons.items() if host != step.host}
    results = _other_hosts.run(step, others, work)
    if step.host in pythons:
        results[step.host] = _on_own_host(step, work)
    return results


def _on_own_host(step: StepAction, work: Callable[[StepAction], Result]) -> Result:
    try:
        result = work(step) if step.notes.python else {}
    except AnsibleConnectionFailure as error:
        return {"unreached": str(error)}
    if "actions" not in result:
        return {"unreached": result.get("msg", "it has no Python 3.9 or newer")}
    return {**result, "python": step.notes.python}


def enter(step: StepAction, fleet: Book, hosts: Sequence[str]) -> None:
    """Find the keepers, and take the lease on each in turn, so that the first decides between two runs."""
    copies = []
    for host in _candidates(step.variables["groups"], hosts):
        result = _enter_one(step, host)
        if holder := result.get("holder"):
            fleet.other_run = holder["held_by"]
            if not step.check_mode:
                return
        if result.get("failed"):
            raise GpufleetError(
                f"The rollout's lock and state cannot be read on {host}, which keeps them. {result['msg']}"
            )
        if "unreached" not in result:
            fleet.keepers[host] = result["python"]
            copies.append(shapes.load(Ledger, result["ledger"]))
        if len(copies) == _WANTED:
            break
    fleet.ledger, fleet.lease_ends = ledger_rules.merged(reversed(copies)), time.time() + _LEASE_SECONDS


def _candidates(groups: Mapping[str, Sequence[str]], hosts: Sequence[str]) -> Iterator[str]:
    images = set(groups.get("gpufleet_images", ()))
    ordered = dict.fromkeys(host for name in _GROUPS for host in groups.get(name, ()) if host not in images)
    alive = (host for host in ordered if book.page(host).standing is not Standing.UNREACHABLE)
    first = list(islice(alive, _MOST_TRIED))
    yield from first
    yield from islice((host for host in hosts if host not in first and _notes.load(host).python), _WANTED)


def _enter_one(step: StepAction, host: str) -> Result:
    def is_void(holder: Mapping[str, Any]) -> bool:
        return step.shared.break_lock or _run_identity.is_over(holder)

    on_host = partial(ask, step, {host: ""})
    if step.check_mode:
        result = on_host("_upgrade.ledger.read")[host]
        return {**result, "holder": None} if result.get("holder") and is_void(result["holder"]) else result
    claim = {"owner": _run_identity.owner(), "seconds": _LEASE_SECONDS}
    result = on_host("_upgrade.ledger.enter", {"claim": claim})[host]
    if (holder := result.get("holder")) and is_void(holder):
        return on_host("_upgrade.ledger.enter", {"claim": {**claim, "displaced": holder["run"]}})[host]
    return result


def write(step: StepAction, fleet: Book, waiting: int = 0) -> None:
    """Store the ledger, and renew the lease for a turn that may wait so long. Raise unless the run still has it."""
    seconds = _LEASE_SECONDS + waiting
    claim = {"owner": _run_identity.owner(), "seconds": seconds, "is_late": time.time() > fleet.lease_ends}
    results = ask(step, fleet.keepers, "_upgrade.ledger.write", {"claim": claim, "ledger": fleet.ledger})
    _require_lease(results)
    fleet.lease_ends = time.time() + seconds


def _require_lease(results: Mapping[str, Result]) -> None:
    if taken := [result for result in results.values() if result.get("holder")]:
        raise GpufleetError(f"Another run has taken over the rollout, so this run stops. {taken[0]['msg']}")
    if not any("unreached" not in result and not result.get("failed") for result in results.values()):
        causes = " ".join(dict.fromkeys(result.get("unreached") or result["msg"] for result in results.values()))
        raise GpufleetError(
            f"The rollout's state cannot be saved on {' or '.join(results) or 'any host'}, so the run stops rather "
            f"than exceed gpu_upgrade_max_unavailable. Run again. {causes}"
        )


def leave(step: StepAction, fleet: Book) -> None:
    """Give the lease up. Where that fails, it runs out."""
    if not step.check_mode:
        ask(step, fleet.keepers, "_upgrade.ledger.leave", {"run_id": _run_identity.owner().run})
