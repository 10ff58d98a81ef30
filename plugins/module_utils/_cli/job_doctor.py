"""The doctor as a user runs it: about the node, and about the job or the shell that asks."""

from __future__ import annotations

import os

from .._base import printable
from .._base.errors import GpufleetError
from .._doctor import catalogue, diagnosis
from .._doctor.report_rules import Report
from .._doctor.report_text import JobReport
from .._slurm.job_view import caller
from .._system.seen_rules import Bus, Request, Seen


def diagnose(request: Request, *, writes_metrics: bool) -> Report:
    is_of_node_alone = writes_metrics or request.keeps_samples
    if request.job is not None and is_of_node_alone:
        raise GpufleetError(
            "--metrics and --keep-samples are about the node, and not a job. Leave them out, or leave out --job."
        )
    if request.job is None and (is_of_node_alone or not caller.has_question(os.environ)):
        return diagnosis.diagnose(request)
    from .._slurm.job_view import inquiry

    asked = inquiry.of_caller(os.environ) if request.job is None else inquiry.of_job(request.job, request.timeout)
    seen = Seen(request, asked)
    found = diagnosis.diagnose(request, (*catalogue.STANDARD, "job"), seen=seen)
    if "job" in request.ignore or not seen.get(Bus) or not (outcome := inquiry.outcome(seen)).summary:
        return found
    job = outcome.job
    with_job: JobReport = {
        **found,
        "job": {
            "id": job.name if job else None,
            "state": job.state if job else None,
            "gres": job.gres if job else None,
            "visible": outcome.visible,
            "summary": printable.line(outcome.summary),
        },
    }
    return with_job
