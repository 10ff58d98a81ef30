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
        print(f"gpufleet: {error}", file=sys.stderr)
        return CANNOT
    except KeyboardInterrupt:
        return 130


def _run(options: argparse.Namespace) -> int:
    command = options.step if options.command == "slurm" else options.command
    if command in ("prolog", "epilog"):
        return _hook(options)
    if command == "gres":
        return _gres(options)
    if command == "has":
        return _has(options)
    if command == "key":
        return _key()
    from . import checks

    return checks.COMMANDS[command](options)


def _hook(options: argparse.Namespace) -> int:
    from . import slurm_hooks

    if options.step == "epilog":
        return slurm_hooks.epilog(options.site, options.find_site)
    return slurm_hooks.prolog(options.site, [mode for mode in options.allow.split(",") if mode], options.find_site)


def _has(options: argparse.Namespace) -> int:
    from .._driver import hardware_fit

    if options.thing == "gpus":
        return int(not hardware_fit.has_gpus(options.generation))
    return int(not (hardware_fit.has_fabric() if options.thing == "fabric" else hardware_fit.has_driver()))


def _key() -> int:
    from .._slurm import munge_key

    munge_key.fetch()
    return 0


def _gres(options: argparse.Namespace) -> int:
    from .._base.run import Run
    from .._slurm.conf import gres_edit

    settings = {"path": options.path, "root": "/", "nodes": None, "autodetect": options.autodetect}
    for name, values in gres_edit.edit(Run(), {**settings, "shards": 0, "mps": 0})["nodes"].items():
        print(f"NodeName={name} Gres={values['Gres']}")
    return 0
