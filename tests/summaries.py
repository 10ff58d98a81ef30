"""The account of a large fleet's preview, for the summary's tests and its benchmark."""

from ansible_collections.gpufleet.core.plugins.plugin_utils._summary import telling
from ansible_collections.gpufleet.core.plugins.plugin_utils._summary.account import Entry, Kind, Opening

_REBOOT = "reboot, because nouveau has the GPUs"
_FRESH = {
    "actions": [*(f"write /etc/file{number}" for number in range(25)), _REBOOT],
    "digest": {"interruptions": [_REBOOT], "headlines": ["install driver 595.71.05"]},
}
_RESTART = "restarting docker.service for features.cdi, which would interrupt work: it would stop"


def fleet_of(count):
    """A tenth each is fresh, drifted, busy, broken and dead. Gives what `report.make` takes."""
    hosts, entries, finishers = [f"gpu{number + 1:05}" for number in range(count)], [], []
    for number, host in enumerate(hosts):
        tenth = number * 10 // count
        results = {
            0: _FRESH,
            1: {"actions": ["edit /etc/docker/daemon.json"]},
            2: {"pending": [f"{_RESTART} job-{number:x}"]},
            3: {"failed": True, "msg": f"The GPUs are not usable.\nERROR nvml.lost: GPU {number % 8} is gone"},
        }
        entries += telling.entries(host, results.get(tenth, {}))
        if tenth == 4:
            entries.append(Entry(host, Kind.UNREACHABLE, f"ssh: connect to host {host}: No route to host"))
        if tenth not in (3, 4):
            finishers.append(host)
    return Opening("site", hosts, True, "", "error"), entries, finishers
