"""What Grid Engine's commands print, and the name of the host group that marks a drain as ours."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable
from typing import NamedTuple
from xml.etree import ElementTree

from .scheduler_rules import Job

_TAKES_NO_JOBS = frozenset("dDsCuEco")  # an alarm, and subordination, pass with the load


class Queue(NamedTuple):
    """A queue instance."""

    name: str
    host: str
    state: str
    used_slots: int

    @property
    def is_disabled(self) -> bool:
        return "d" in self.state

    @property
    def is_out(self) -> bool:
        return not _TAKES_NO_JOBS.isdisjoint(self.state)


def hosts(shown: str) -> dict[str, list[Queue]]:
    """Read `qhost -q -xml`. A host without queues is left out, and so is one of whose queues a state is missing."""
    found = {}
    for host in root.iter("host") if (root := _parsed(shown)) is not None else ():
        name, queues = host.get("name", ""), []
        for queue in host.iter("queue"):
            values = {one.get("name"): (one.text or "").strip() for one in queue.iter("queuevalue")}
            if "state_string" in values and values.get("slots_used", "").isdigit():
                queues.append(Queue(queue.get("name", ""), name, values["state_string"], int(values["slots_used"])))
        if queues and len(queues) == len(host.findall("queue")):
            found[name] = queues
    return found


def jobs(shown: str, host: str) -> list[Job] | None:
    """Read a host's jobs from `qstat -f -xml -r -F h_rt`, or give None where it is something else."""
    if (root := _parsed(shown)) is None or root.find("queue_info") is None:
        return None
    found = {
        job.id: job
        for queue in root.iter("Queue-List")
        if queue.findtext("name", "").partition("@")[2] == host
        for job in (_job(one, queue.findtext("resource[@name='h_rt']", "")) for one in queue.iter("job_list"))
    }
    return list(found.values())


def _parsed(shown: str) -> ElementTree.Element | None:
    try:
        # A job's name may have control characters, which qstat does not escape.
        return ElementTree.fromstring(re.sub(r"[\x00-\x08\x0b-\x1f]", "", shown))
    except ElementTree.ParseError:
        return None


def _job(element: ElementTree.Element, queues_limit: str) -> Job:
    """Read a job. Its clock runs on while it is suspended."""
    name = ".".join(filter(None, (element.findtext("JB_job_number"), element.findtext("tasks"))))
    own_limit = element.findtext("hard_request[@name='h_rt']", "")
    limits = [limit for text in (own_limit, queues_limit) if (limit := _seconds(text)) is not None]
    start = re.match(r"(\d+)-(\d+)-(\d+)T(\d+):(\d+):(\d+)", element.findtext("JAT_start_time", ""))
    if not (start and limits):
        return Job(name, None)
    year, month, day, hour, minute, second = map(int, start.groups())
    return Job(name, int(time.mktime((year, month, day, hour, minute, second, 0, 0, -1))) + min(limits))


def _seconds(text: str) -> int | None:
    """Read seconds, or [days:]hours:minutes:seconds, of which any part may be empty."""
    if not re.fullmatch(r"\d+(?:\.\d*)?|(?:\d*:){2,3}\d*", text.strip()):
        return None
    parts = reversed(text.strip().partition(".")[0].split(":"))
    return sum(int(part or 0) * size for part, size in zip(parts, (1, 60, 3600, 86400)))


def mark(purpose: str, host: str) -> str:
    return f"@gpufleet.{purpose}.{host}"


def purposes(groups: Iterable[str]) -> dict[str, str]:
    """Give our purpose for each host that one of these host groups marks."""
    return {found[2]: found[1] for group in groups if (found := re.fullmatch(r"@gpufleet\.([\w-]+)\.(.+)", group))}


def only_ended(said: str) -> bool:
    """Say whether qdel has failed only for jobs that have ended meanwhile."""
    lines = said.strip().splitlines()
    return bool(lines) and all(re.search("does not exist|in deletion|has (?:registered|deleted)", one) for one in lines)
