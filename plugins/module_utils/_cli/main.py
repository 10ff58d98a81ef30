"""The node tool. Each command imports its own work, so that a prolog starts quickly."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from .._base.errors import GpufleetError
from .arguments import CANNOT, parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        return _run(options)
    except (GpufleetError, OSError) as error:
        sys.stderr.write(f"gpufleet: {error}\n")
        return CANNOT
    except KeyboardInterrupt:
        return 130


def _run(options: argparse.Namespace) -> int:
    command = options.step if options.command == "slurm" else options.command
    own = {"prolog": _prolog, "epilog": _epilog, "gres": _gres, "has": _has, "key": _key, "health": _health}
    own |= {"explain": _explain, "report": _report, "bulletins": _bulletins, "accept": _accept, "topology": _topology}
    own |= {"rdma-refresh": _rdma_refresh, "finding": _finding}
    if command in own:
        return own[command](options)
    from . import checks

    return checks.COMMANDS[command](options)


def _prolog(options: argparse.Namespace) -> int:
    from . import slurm_hooks

    allowed = [mode for mode in options.allow.split(",") if mode]
    return slurm_hooks.prolog(options.site, allowed, finds_site=options.find_site)


def _epilog(options: argparse.Namespace) -> int:
    from . import slurm_hooks

    return slurm_hooks.epilog(options.site, finds_site=options.find_site)


def _health(options: argparse.Namespace) -> int:
    from . import health

    return health.run(options)


def _finding(options: argparse.Namespace) -> int:
    from . import finding

    return finding.run(options)


def _explain(options: argparse.Namespace) -> int:
    from . import explain

    return explain.run(options)


def _topology(options: argparse.Namespace) -> int:
    from . import topology

    return topology.run(options)


def _report(options: argparse.Namespace) -> int:
    from . import vendor_report

    return vendor_report.run(options)


def _bulletins(options: argparse.Namespace) -> int:
    from . import bulletins

    return bulletins.run(options)


def _accept(options: argparse.Namespace) -> int:
    from .._acceptance import worker

    return 0 if worker.run(options.plan) else 1


def _rdma_refresh(options: argparse.Namespace) -> int:
    from . import rdma_refresh

    return rdma_refresh.run(options)


def _has(options: argparse.Namespace) -> int:
    from .._driver import hardware_fit

    if options.thing == "gpus":
        has_it = hardware_fit.has_gpus(options.generation)
    elif options.thing == "fabric":
        has_it = hardware_fit.has_fabric()
    else:
        has_it = hardware_fit.has_driver()
    return 0 if has_it else 1


def _key(options: argparse.Namespace) -> int:
    from .._slurm import munge_key

    munge_key.fetch()
    return 0


def _gres(options: argparse.Namespace) -> int:
    from .._base.run import Run
    from .._slurm.conf import gres_edit

    result = gres_edit.edit(Run(), gres_edit.Request(options.path, autodetect=options.autodetect))
    for name, values in result["nodes"].items():
        sys.stdout.write(f"NodeName={name} Gres={values['Gres']}\n")
    return 0
