"""The commands that end in a verdict on a node or an image."""

from __future__ import annotations

import json
import os
import sys
import time
from argparse import Namespace
from functools import partial
from typing import TextIO

from .._base import files
from .._doctor import diagnosis, report_rules, report_text


def request_of(options: Namespace) -> diagnosis.Request:
    from . import site_policy

    severity = site_policy.severities() | dict(options.severity)
    policy = diagnosis.Request(severity=severity, bulletins=options.bulletins or site_policy.bulletins())
    expected = site_policy.number("--expected-rails") if options.expected_rails is None else options.expected_rails
    policy = policy._replace(rails=options.rail or site_policy.values_of("--rail"), expected_rails=expected or 0)
    gpus = site_policy.expected_gpus() if options.gpus is None else options.gpus
    return policy._replace(gpus=gpus, ignore=options.ignore, timeout=options.timeout)


def _doctor(options: Namespace) -> int:
    from . import job_doctor

    request = request_of(options)._replace(cuda=options.cuda, container=options.container, job=options.job)
    found = job_doctor.diagnose(
        request._replace(keeps_samples=options.keep_samples), writes_metrics=bool(options.metrics)
    )
    show(json.dumps(found, indent=1) if options.json else report_text.terminal(found))
    write_metrics(found, options.metrics)
    return int(bool(report_rules.errors(found)))


def _wait(options: Namespace) -> int:
    from .._health import readiness

    request = request_of(options)._replace(engine=options.engine, timeout=options.probe_timeout)
    if options.if_present and not options.gpus and readiness.has_no_gpus(request):
        show("This node has no GPU of its own.")
        return 0
    found = readiness.wait(request, options.timeout, partial(show, stream=sys.stderr), catch_up=options.catch_up)
    show(json.dumps(found, indent=1) if options.json else readiness.outcome(found))
    return int(bool(report_rules.errors(found)))


def _configure(options: Namespace) -> int:
    from .._bootstrap import container_host
    from .._bootstrap.request import Request
    from .._health import readiness

    found = container_host.configure(Request.from_flags(vars(options)), show)
    if found:
        show(readiness.outcome(found))
    return int(bool(found and report_rules.errors(found)))


def _apply(options: Namespace) -> int:
    from .._base import journal
    from .._base.run import Run
    from .._gpu_config import boot

    run = Run(log=journal.writer())
    boot.at_boot(run, options.timeout, show)
    show("\n".join([f"Done: {line}" for line in run.actions] + [f"PENDING: {line}" for line in run.pending]))
    return 0


def _check_image(options: Namespace) -> int:
    from .._image_check import contract_rules, inspection

    flags = {name: getattr(options, name) for name in inspection.Request._fields}
    verdict = inspection.check(inspection.Request(**flags)._replace(build_args=dict(options.build_args or ())))
    show(json.dumps(verdict, indent=1) if options.json else contract_rules.terminal(verdict))
    return int(not verdict["gets_gpu"])


def _check_gpu(options: Namespace) -> int:
    from .._doctor import hardware_check

    outcome = hardware_check.check(options.timeout)
    show("\n".join(outcome.lines), sys.stderr if options.save == "-" else None)
    if outcome.profile and options.save == "-":
        show(json.dumps(outcome.profile, indent=1))
    elif outcome.profile and options.save:
        write(options.save, json.dumps(outcome.profile, indent=1) + "\n")
        show(f"Saved the hardware profile as {options.save}.")
    return int(not outcome.passes)


def show(text: str, stream: TextIO | None = None) -> None:
    encoding = (stream or sys.stdout).encoding or "ascii"
    print(text.encode(encoding, "replace").decode(encoding), file=stream, flush=True)  # pylint: disable=ansible-bad-function


def write_metrics(found: report_rules.Report, path: str | None) -> None:
    if path:
        from .._doctor import metrics_text

        write(path, metrics_text.metrics(found, time.time()))


def write(path: str, text: str) -> None:
    real = files.resolve(path)
    files.make_directory(os.path.dirname(real))
    with files.locked(os.path.dirname(real)):
        files.replace(real, text.encode())


COMMANDS = {
    "doctor": _doctor,
    "wait": _wait,
    "apply": _apply,
    "configure": _configure,
    "check-image": _check_image,
    "check-gpu": _check_gpu,
}
