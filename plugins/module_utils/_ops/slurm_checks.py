"""Asking Slurm's own programs about files that are not in place yet."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .._errors import GpufleetError
from .._formats.slurm_document import Document
from .._host import files, slurm
from .._rules import compute_modes, slurm_edit
from . import slurm_addresses, slurm_copies, slurm_host
from .run import Run


def check_syntax(main: Document) -> None:
    with _scratch({"slurm.conf": main}) as config:
        result = slurm.run(config, "scontrol", "show", "hostnames", "x")
    if not result.ok:
        raise GpufleetError(
            f"Slurm rejects the planned {main.path}, so none of its files was changed:\n{result.tail(5)}"
        )


def check_node(run: Run, options: Mapping[str, Any]) -> None:
    """slurmd exits 0 whatever it finds, so the devices are counted."""
    plan, config = options["plan"], slurm_host.config_path(options["cluster"], is_controller=False)
    node = plan["nodes"][options["host"]["name"]]
    if node["is_new"]:
        slurm_addresses.check_controller_is_known(node["name"], plan["controller"])
    if not slurm.program("slurmd"):  # in check mode
        return

    def read(path: str) -> Any:
        return plan["texts"].get(slurm_copies.name_of(path, config))

    main = Document(config, read)
    others = {
        name: Document(slurm_copies.path_of(name, config), read, main.get("ClusterName"))
        for name in ("gres.conf", "cgroup.conf")
    }
    if node["gpus"] and not node["is_checkable"]:
        del others["gres.conf"]  # slurmd waits for devices that are missing, and then fails
    # munge may not run yet, and the probe must not write to the real daemon's log.
    main = slurm_edit.apply(
        Document(config, lambda _: main.flattened()), {"AuthType": "auth/none", "SlurmdLogFile": None}
    )
    with _scratch({"slurm.conf": main, **others}) as copy:
        result = slurm.run(copy, "slurmd", "-G", "-v", "-f", copy, "-N", node["name"])
    found = len(compute_modes.gpu_devices(result.stderr))
    if not result.ok or (node["is_checkable"] and found != node["gpus"]):
        said = "\n".join([line for line in result.stderr.splitlines() if "error" in line or "fatal" in line][:10])
        raise GpufleetError(
            f"With the planned files, slurmd finds {found} of {node['gpus']} GPUs here, so none of Slurm's files was "
            f"changed. Check slurm_gpu_gpus, slurm_gpu_autodetect and what it says:\n{said or result.tail(5)}"
        )


@contextmanager
def _scratch(documents: Mapping[str, Document]) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="gpufleet-") as folder:
        for name, document in documents.items():
            files.replace(f"{folder}/{name}", document.flattened().encode(errors="surrogateescape"))
        yield f"{folder}/slurm.conf"
