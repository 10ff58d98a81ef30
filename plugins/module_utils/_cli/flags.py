"""The flags and value types that several commands share."""

from __future__ import annotations

import argparse
import math
from typing import Any

OTHER_STATUSES = "2 for a command line that cannot be parsed, 3 for a wrong value or other failure."


def add_command(commands: Any, name: str, purpose: str, statuses: str) -> Any:
    description = f"{purpose[0].upper()}{purpose[1:]}."
    return commands.add_parser(
        name, help=purpose, description=description, epilog=f"Exit status: {statuses}, {OTHER_STATUSES}"
    )


def seconds(text: str) -> float:
    value = float(text)
    if not 0 <= value < math.inf:
        raise ValueError
    return value


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"write {text!r} as NAME=VALUE")
    return name, value


def add_expectations(command: Any) -> None:
    command.add_argument("--gpus", type=int, default=0, metavar="N", help="expect at least N GPUs on the PCI bus")
    add_ignoring(command)


def add_ignoring(command: Any) -> None:
    command.add_argument(
        "--ignore", action="append", default=[], metavar="ID", help="leave out a finding, or a whole check; repeatable"
    )


def add_severities(command: Any) -> None:
    command.add_argument(
        "--severity",
        type=assignment,
        action="append",
        default=[],
        metavar="ID=LEVEL",
        help="make a finding, a check or an Xid such as xid.63 an error or a warning; repeatable",
    )


def add_policy(command: Any) -> None:
    add_expectations(command)
    command.set_defaults(gpus=None)  # so that the site's number counts
    add_severities(command)
    command.add_argument("--bulletins", default="", metavar="FILE", help="a newer table of security bulletins")
    command.add_argument(
        "--rail", action="append", default=[], metavar="PORT", help="a rail, such as mlx5_0 or mlx5_0:1; repeatable"
    )
    command.add_argument("--expected-rails", type=int, metavar="N", help="expect at least N rails to be up")


def add_reporting(command: Any) -> None:
    command.add_argument(
        "--timeout", "--probe-timeout", type=seconds, default=20, metavar="S", help="for each probe (%(default)s s)"
    )
    command.add_argument("--metrics", metavar="FILE", help="also write Prometheus metrics there")
