"""Has `--nv` bring the node's /etc/nccl.conf into a container.

Its list of files serves under --contain too, and passes over a file that is missing. A `bind path` in apptainer.conf
would stop every container then.
"""

from __future__ import annotations

from .._base import commands, files, leftovers, versions
from .._base.config_file import edit_text
from .._base.errors import GpufleetError
from .._base.run import Run
from .._editors import key_value, marked_block
from . import programs

NCCL_CONF = "/etc/nccl.conf"
_LIST = "nvliblist.conf"
_TITLE = "NCCL's settings"
_FIRST_WITH_FILES = (1, 4)
_BY_HAND = f"Jobs need --bind {NCCL_CONF}."


def add(run: Run) -> None:
    if not (program := programs.find()):
        return
    said = commands.run([program, "--version"]).stdout
    if not said.startswith("apptainer") or versions.parse(versions.find(said)) < _FIRST_WITH_FILES:
        run.digest.notices.append(
            f"{program} is not Apptainer 1.4 or newer, so its containers do not get NCCL's settings. {_BY_HAND}"
        )
        return
    path = f"{key_value.parse(commands.output([program, 'buildcfg']))['APPTAINER_CONFDIR']}/{_LIST}"
    text = files.read_text(path)
    if NCCL_CONF in map(str.strip, text.splitlines()):
        return
    if not text:  # a list of our one line would hide that the libraries' own is lost
        run.pending.append(
            f"adding {NCCL_CONF} to Apptainer's list, since {path} is missing or empty, so --nv cannot work. Install "
            "Apptainer again."
        )
        return
    try:
        files.check_writable(files.resolve(path))
    except GpufleetError as error:  # as where the nodes share one installation
        run.pending.append(f"adding {NCCL_CONF} to Apptainer's list: {error}")
        return
    edit_text(run, path, lambda present: marked_block.replaced(present, _TITLE, [NCCL_CONF]))


def add_to_new(run: Run) -> None:
    """Do so for a program that this run installs. A preview cannot ask it where its list is."""
    if run.check_mode and not programs.find():
        run.act(f"edit Apptainer's {_LIST}")
    else:
        add(run)


def drop(run: Run) -> None:
    for entry in leftovers.noted(run, "file"):
        if entry["name"].endswith(f"/{_LIST}"):
            leftovers.of_file(run, entry, f"{NCCL_CONF} in {entry['name']}")
