#!/usr/bin/python3
"""pbsnodes, qmgr, qselect, qstat and qdel, as OpenPBS's manual and source have them. The server is one JSON file.

Its `vnodes` and `jobs` hold attributes by their names in PBS. `is_operator` says whether root here may change any.
"""

import json
import os
import re
import sys
from getopt import getopt

_UNKNOWN_JOB, _REFUSED = 153, 159


def answer(server, program, *arguments):
    """Give the exit status, the output and the complaints."""
    if server.get("is_down"):
        return 1, "", f"Connection refused\n{program}: cannot connect to server head, error=15010\n"
    return {"pbsnodes": _pbsnodes, "qmgr": _qmgr, "qselect": _qselect, "qstat": _qstat, "qdel": _qdel}[program](
        server, list(arguments)
    )


def _pbsnodes(server, arguments):
    options, hosts = getopt(arguments, "avorC:")
    options = dict(options)
    if "-a" in options:
        return 0, "".join(_vnode(server, name) for name in server["vnodes"]), ""
    if not server["is_operator"]:
        return 1, "", f"Error marking node {hosts[0]} - Unauthorized Request \n"
    vnodes = [one for one in server["vnodes"].values() if hosts[0] in (one["Mom"], one["Mom"].partition(".")[0])]
    for vnode in vnodes:
        _change(vnode, "-o" in options, options["-C"][:79] if "-C" in options else vnode.get("comment"))
    return (0, "", "") if vnodes else (1, "", f"Error marking node {hosts[0]} - Unknown node \n")


def _vnode(server, name):
    """A job that is suspended holds no processors."""
    here = [job for job, one in server["jobs"].items() if f"({name}:" in one["exec_vnode"] and one["job_state"] in "RE"]
    values = {"Port": 15002, **server["vnodes"][name], "jobs": ", ".join(f"{job}/{n}" for job in here for n in (0, 1))}
    return f"{name}\n" + "".join(f"     {key} = {value}\n" for key, value in values.items() if value) + "\n"


def _change(vnode, is_offline, comment):
    states = [one for one in vnode["state"].split(",") if one not in ("free", "offline")] + ["offline"] * is_offline
    vnode["state"] = ",".join(states) or "free"
    vnode.pop("comment", None)
    vnode.update({"comment": comment} if comment else {})


def _qmgr(server, arguments):
    found = re.fullmatch(r"""set node (\S+) state ([+-])= offline, comment = (["'])((?:(?!\3).)*)\3""", arguments[1])
    if not found:
        return 1, "", "qmgr: Syntax error\n"
    if not server["is_operator"]:
        return _REFUSED, "", f"qmgr obj={found[1]} svr=default: Unauthorized Request \n"
    _change(server["vnodes"][found[1]], found[2] == "+", found[4])
    return 0, "", ""


def _qselect(server, arguments):
    """To this command, an array's subjob that is suspended still runs."""
    wanted = dict(getopt(arguments, "Ts:")[0])["-s"]
    states = {job: one["job_state"].replace("S", "R" if "[" in job else "S") for job, one in server["jobs"].items()}
    return 0, "".join(f"{job}\n" for job, state in states.items() if state in wanted), ""


def _qstat(server, arguments):
    shown = ""
    for job in filter(server["jobs"].get, arguments[1:]):
        lines = (f"    {key} = {value}" for key, value in server["jobs"][job].items())
        shown += f"Job Id: {job}\n" + "".join("\n\t".join(re.findall(".{1,78}", line)) + "\n" for line in lines) + "\n"
    unknown = _unknown(server, "qstat", arguments[1:])
    return _UNKNOWN_JOB * bool(unknown), shown, unknown


def _qdel(server, jobs):
    if not server["is_operator"]:
        return _REFUSED, "", f"qdel: Unauthorized Request  {jobs[0]}\n"
    unknown = _unknown(server, "qdel", jobs)
    server["jobs"] = {job: one for job, one in server["jobs"].items() if job not in jobs}
    return _UNKNOWN_JOB * bool(unknown), "", unknown


def _unknown(server, program, jobs):
    return "".join(f"{program}: Unknown Job Id {job}\n" for job in jobs if job not in server["jobs"])


if __name__ == "__main__":
    with open(os.environ.get("PBS_CONF_FILE", "/etc/pbs.conf")) as conf:
        home = re.search(r"^PBS_HOME=(.*)", conf.read(), re.M)[1]
    with open(f"{home}/server.json", "r+") as file:
        status, output, complaints = answer(state := json.load(file), os.path.basename(sys.argv[0]), *sys.argv[1:])
        file.seek(0)
        file.truncate(file.write(json.dumps(state)))
    sys.stdout.write(output)
    sys.stderr.write(complaints)
    sys.exit(status)
