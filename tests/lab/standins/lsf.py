#!/usr/bin/python3
"""bhosts, badmin, bjobs and bkill, as LSF's manuals describe them. The cluster is one JSON file.

A host has `is_closed`, a `comment` and a `status` apart from those. A job has `hosts`, `stat` and `time_left`.
"""

import json
import os
import sys

_FAILED = 255
_HOST = """\
HOST  {name}
STATUS           CPUF  JL/U    MAX  NJOBS    RUN  SSUSP  USUSP    RSV DISPATCH_WINDOW
{status:15} 60.00     -      8 {all:6} {RUN:6} {SSUSP:6} {USUSP:6}      0      -

 LOAD THRESHOLD USED FOR SCHEDULING:
           r15s   r1m  r15m   ut      pg    io   ls    it    tmp    swp    mem
 loadSched   -     -     -     -       -     -    -     -     -      -      -
 loadStop    -     -     -     -       -     -    -     -     -      -      -

"""


def answer(cluster, program, *arguments):
    """Give the exit status, the output and the complaints."""
    if cluster.get("is_down"):
        return _FAILED, "", "LSF is down. Please wait ...\n"
    if program in ("badmin", "bkill") and not cluster["root_is_admin"]:
        return _FAILED, "", "User permission denied\n"
    return {"bhosts": _bhosts, "badmin": _badmin, "bjobs": _bjobs, "bkill": _bkill}[program](cluster, arguments)


def _official(cluster, name):
    return next((one for one in cluster["hosts"] if one.partition(".")[0] == name.partition(".")[0]), None)


def _bhosts(cluster, arguments):
    names = [_official(cluster, name) for name in arguments[1:]] or list(cluster["hosts"])
    if None in names:
        return _FAILED, "", f"{arguments[1]}: Bad host name, host group name or cluster name\n"
    return 0, "".join(_host(cluster, name) for name in names), ""


def _host(cluster, name):
    host = cluster["hosts"][name]
    status = host.get("status", "ok")
    if host.get("is_closed") and status not in ("unavail", "unreach"):
        status = "closed_Adm"
    states = [job["stat"] for job in cluster["jobs"].values() if name in job["hosts"]]
    counts = {state: states.count(state) for state in ("RUN", "SSUSP", "USUSP")}
    comment = f' ADMIN ACTION COMMENT: "{host["comment"]}"\n\n' if host.get("comment") else ""
    return _HOST.format(name=name, status=status, all=len(states), **counts) + comment


def _badmin(cluster, arguments):
    is_closed = arguments[0] == "hclose"
    cluster["hosts"][arguments[-1]].update(is_closed=is_closed, comment=arguments[2] if "-C" in arguments else "")
    return 0, f"{'Close' if is_closed else 'Open'} <{arguments[-1]}> ...... done\n", ""


def _bjobs(cluster, arguments):
    host, shown = arguments[arguments.index("-m") + 1], ""
    *fields, delimiter = arguments[arguments.index("-o") + 1].split()
    for name, job in cluster["jobs"].items():
        if host in job["hosts"] and "all" in arguments and not job.get("is_hidden"):
            number, _, index = name.rstrip("]").partition("[")
            values = {"jobid": number, "jobindex": index or "0", "time_left": "-", **job}
            shown += delimiter[-2].join(values[field] for field in fields) + "\n"
    return (0, shown, "") if shown else (_FAILED, "", f"No unfinished job found on host/group <{host}>\n")


def _bkill(cluster, jobs):
    unknown = "".join(f"Job <{job}>: No matching job found\n" for job in jobs if job not in cluster["jobs"])
    ended = "".join(f"Job <{job}> is being terminated\n" for job in jobs if cluster["jobs"].pop(job, None))
    return _FAILED * bool(unknown), ended, unknown


if __name__ == "__main__":
    with open(f"{os.environ.get('LSF_ENVDIR', '/etc')}/cluster.json", "r+") as file:
        status, output, complaints = answer(state := json.load(file), os.path.basename(sys.argv[0]), *sys.argv[1:])
        file.seek(0)
        file.truncate(file.write(json.dumps(state)))
    sys.stdout.write(output)
    sys.stderr.write(complaints)
    sys.exit(status)
