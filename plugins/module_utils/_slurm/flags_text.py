"""Parses the command lines of slurmd, slurmctld and munged."""

from __future__ import annotations

from collections.abc import Sequence

_WITH_VALUE = {
    "slurmd": "-d -f -L -n -N --authinfo --ca-cert-file --conf --conf-server --extra --instance-id --instance-type "
    "--parameters",
    "slurmctld": "-f -L -n",
    "munged": "-S --socket --key-file",
}


def parse(daemon: str, argv: Sequence[str]) -> dict[str, str]:
    """Give each flag's value, which is empty for a switch. Short ones may be run together, as in -DNgpu1."""
    with_value, found = _WITH_VALUE[daemon].split(), {}
    words = iter(argv[1:])
    for word in words:
        if word.startswith("--"):
            flag, equals, value = word.partition("=")
            found[flag] = next(words, "") if flag in with_value and not equals else value
        elif word.startswith("-"):
            for place, letter in enumerate(word[1:], 2):
                flag, rest = f"-{letter}", word[place:]
                if flag in with_value or flag == "-F":  # whose value may be left out
                    found[flag] = rest if rest or flag == "-F" else next(words, "")
                    break
                found[flag] = ""
    return found
