"""The doctor: runs the probes, each in a process of its own under a time limit, and has their answers judged."""

from __future__ import annotations

import socket
from collections.abc import Collection
from functools import partial
from typing import Any

from .._base import shapes, time_limit
from .._base.errors import GpufleetError
from .._driver.checks import BUS
from .._driver.gpu_checks import missing_files
from .._system.check_rules import Probe
from .._system.denial import is_denial
from .._system.seen_rules import Request, Seen, sites_request
from . import catalogue, report_rules
from .report_rules import Report, Trouble, TroubleKind

__all__ = ["Request", "diagnose", "sites_request"]

_PROOF_TIME_FACTOR = 3


def diagnose(
    request: Request, checks: Collection[str] = catalogue.STANDARD, *, is_poll: bool = False, seen: Seen | None = None
) -> Report:
    """Make the checks, and the proofs that are requested. A poll stops at an error that shows without any daemon.

    With `seen` the caller brings answers of its own, and gets the probes'.
    """
    catalogue.check_request(request)
    if request.timeout <= 0 or request.gpus < 0:
        raise GpufleetError(
            "The time limit must be above 0, and the number of GPUs at least 0. Correct gpufleet_doctor_timeout "
            "(--timeout) or gpufleet_expected_gpus (--gpus)."
        )
    survey = _Survey(seen or Seen(request))
    survey.run([BUS], request.timeout)  # first and alone, since asking NVML creates device files
    if is_poll:
        early = survey.report(catalogue.ENDING_A_POLL)
        if survey.troubles or report_rules.errors(early):
            return early
    if survey.troubles:
        return survey.report(checks)
    applying = [name for name in checks if survey.seen.cards or not catalogue.CHECKS[name].needs_gpus]
    survey.run(_probes_of(applying), request.timeout)
    if request.keeps_samples:
        for keep in filter(None, (catalogue.CHECKS[name].keep_samples for name in applying)):
            keep(survey.seen)
    proofs = [name for name, check in catalogue.CHECKS.items() if check.proof_if and check.proof_if(request)]
    if not proofs:
        return survey.report(checks)
    of_node = survey.report([name for name in checks if catalogue.CHECKS[name].is_of_node])
    if of_node["usable"] and not missing_files(survey.seen):
        survey.run(_probes_of(proofs), request.timeout * _PROOF_TIME_FACTOR)
    else:
        not_tried = Trouble(TroubleKind.NOT_TRIED, "it is tried only on a node with no error")
        survey.troubles |= dict.fromkeys(_probes_of(proofs), not_tried)
    return survey.report([*checks, *proofs])


def _probes_of(checks: Collection[str]) -> list[Probe]:
    return [probe for name in checks for probe in catalogue.CHECKS[name].probes if probe is not BUS]


class _Survey:
    def __init__(self, seen: Seen) -> None:
        self.seen = seen
        self.troubles: dict[Probe, Trouble] = {}

    def run(self, probes: Collection[Probe], limit: float) -> None:
        """Run the probes side by side, each once."""
        calls = {probe: time_limit.Call(partial(_look, probe, self.seen), limit) for probe in dict.fromkeys(probes)}
        for probe, call in calls.items():
            try:
                answer, trouble = call.result()
            except TimeoutError:
                self.troubles[probe] = Trouble(TroubleKind.HUNG, f"{probe.subject} gave no answer within {limit:g} s")
            except GpufleetError as error:
                self.troubles[probe] = Trouble(TroubleKind.UNREADABLE, f"{probe.subject}: {error}")
            else:
                if trouble:
                    self.troubles[probe] = shapes.load(Trouble, trouble)
                elif answer is not None:
                    self.seen.add(shapes.load(probe.answer_type, answer))

    def report(self, names: Collection[str]) -> Report:
        checks = [check for name, check in catalogue.CHECKS.items() if name in names]
        return report_rules.build(socket.gethostname(), self.seen, self.troubles, checks)


def _look(probe: Probe, seen: Seen) -> tuple[Any, Any]:
    """In the child: give the probe's answer, or else its trouble, as JSON's values."""
    try:
        return shapes.as_data(probe.look(seen)), None
    except TimeoutError as error:
        trouble = Trouble(TroubleKind.HUNG, str(error))
    except (GpufleetError, OSError) as error:
        trouble = Trouble(TroubleKind.UNREADABLE, str(error))
        if is_denial(error):
            trouble = Trouble(TroubleKind.NOT_TRIED, f"it needs root: {error}")
    return None, shapes.as_data(trouble)
