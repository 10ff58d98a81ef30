"""From a node's GPUs to its records in gres.conf, and its Gres in slurm.conf."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from ..._base.data import is_exactly
from ..._base.errors import ContentError
from ..._editors import hostlist
from . import value_rules

Record = dict[str, str]
_GPU_FIELDS = {"type": str, "minor": int, "count": int, "socket": int, "cores": str, "links": list, "mig": list}
_MAX_GPUS = 256


class Gpu(NamedTuple):
    minor: int
    type: str = ""
    socket: int | None = None
    cores: str = ""
    links: Sequence[int] = ()  # the number of NVLinks to each GPU, in bus order
    mig: Sequence[Mapping[str, Any]] = ()  # each with its profile, and the minors of its two caps


class Geometry(NamedTuple):
    """As slurm.conf defines the node. Zero where it does not."""

    sockets: int = 0
    cores_per_socket: int = 0


class Sharing(NamedTuple):
    """For each GPU."""

    shards: int = 0
    mps: int = 0


def type_of(model: str) -> str:
    """Choose a part of the name that Slurm detects, as AutoDetect demands: h100 for NVIDIA H100 80GB HBM3."""
    name = re.sub(r"^(?:(?:nvidia|tesla|geforce|quadro)_)+", "", model.lower().replace(" ", "_"))
    match = re.match(r"[a-z_]*[0-9][a-z0-9]*|[a-z_]+", name)
    return match[0] if match else ""


def declared(gpus: Any, owner: str) -> list[Gpu]:
    """Read a count, a mapping with a count, or a list of mappings in bus order. Minors default to that order."""
    if isinstance(gpus, (int, str)):
        gpus = {"count": gpus}
    found: list[Gpu] = []
    for entry in gpus if isinstance(gpus, list) else [gpus]:
        fields = _fields(entry, owner)
        first = fields.pop("minor", len(found))
        count = fields.pop("count", 1)
        found += [Gpu(first + offset, **fields) for offset in range(count)]
    if len({gpu.minor for gpu in found}) < len(found):
        raise ContentError(f"two GPUs of {owner} have the same minor. Give each its own.")
    if len({bool(gpu.type) for gpu in found}) > 1:
        raise ContentError(
            f"only some GPUs of {owner} have a type, which Slurm does not take. Give a type to all or to none."
        )
    if any(gpu.links and (len(gpu.links) != len(found) or gpu.links[n] != -1) for n, gpu in enumerate(found)):
        raise ContentError(f"the links of each GPU of {owner} need a number for every GPU, and -1 for itself.")
    return found


def _fields(entry: Any, owner: str) -> dict[str, Any]:
    if not isinstance(entry, Mapping) or entry.keys() - _GPU_FIELDS.keys():
        raise ContentError(f"a GPU of {owner} is {entry!r}. Give a mapping with any of: {', '.join(_GPU_FIELDS)}.")
    fields = {name: value for name, value in entry.items() if value is not None}
    for name, value in fields.items():
        kind = _GPU_FIELDS[name]
        if kind is int and str(value).isascii() and str(value).isdigit() and int(value) <= _MAX_GPUS:
            fields[name] = int(value)
        elif kind is str and re.fullmatch(r"[\w.+-]*" if name == "type" else r"[\d,-]*", str(value), re.ASCII):
            fields[name] = str(value)
        elif kind is not list or not isinstance(value, list) or not all(map(_ITEM_CHECKS[name], value)):
            raise ContentError(f"{name} of a GPU of {owner} is {value!r}. See the documentation of slurm_gres.")
    return fields


def _is_instance(item: Any) -> bool:
    caps = item.get("caps") if isinstance(item, Mapping) else None
    has_caps = isinstance(caps, list) and len(caps) in (0, 2) and all(is_exactly(cap, int) for cap in caps)
    return has_caps and bool(re.fullmatch(r"[\w.+]+", str(item.get("profile", "")), re.ASCII))


_ITEM_CHECKS = {"links": lambda count: is_exactly(count, int) and count >= -1, "mig": _is_instance}


def geometry(values: Mapping[str, str]) -> Geometry:
    def number(name: str) -> int:
        return int(values[name]) if values.get(name, "").isdigit() else 0

    sockets = number("socketsperboard") * (number("boards") or 1) or number("sockets")
    derived = number("cpus") // sockets // (number("threadspercore") or 1) if sockets else 0
    return Geometry(sockets, number("corespersocket") or derived)


def records(gpus: Sequence[Gpu], shape: Geometry, owner: str) -> list[Record]:
    """Write the GPUs' records in bus order, so that Slurm numbers them as NVML and CUDA do."""
    has_mig = any(gpu.mig for gpu in gpus)
    singles: list[Record] = []
    for gpu in gpus:
        cores = _cores(gpu, shape, owner)
        file = f"/dev/nvidia{gpu.minor}"
        for instance, kind in zip(gpu.mig, _types(gpu)):
            if not instance["caps"]:
                raise ContentError(f"the caps of a MIG instance of {owner} are not known. Use AutoDetect, with nvml.")
            caps = (f"/dev/nvidia-caps/nvidia-cap{minor}" for minor in instance["caps"])
            singles.append(_gpu_record(Type=kind, MultipleFiles=",".join((file, *caps)), Cores=cores))
        if has_mig and not gpu.mig:  # Slurm wants a type for all or for none
            singles.append(_gpu_record(Type=gpu.type or "gpu", File=file, Cores=cores))
        elif not has_mig:
            singles.append(_gpu_record(Type=gpu.type, File=file, Cores=cores, Links=",".join(map(str, gpu.links))))
    joined = []
    for _unused, group in groupby(singles, key=lambda record: {**record, "File": ""}):
        first, *others = group
        if "File" in first:
            first["File"] = hostlist.fold(record["File"] for record in (first, *others))
        joined.append(first)
    return joined


def _gpu_record(**values: str) -> Record:
    return {"Name": "gpu", **{key: value for key, value in values.items() if value}}


def node_gres(gpus: Sequence[Gpu], sharing: Sharing) -> str:
    """Write a node's Gres. Slurm spreads shards and MPS evenly, with no record in gres.conf."""
    untyped = "gpu" if any(gpu.mig for gpu in gpus) else ""
    counts = Counter(kind or untyped for gpu in gpus for kind in _types(gpu))
    devices = sum(counts.values())
    items = [f"gpu:{kind}:{count}" if kind else f"gpu:{count}" for kind, count in counts.items()]
    items += [f"{name}:{each * devices}" for name, each in zip(("shard", "mps"), sharing) if each and devices]
    return ",".join(items)


def gpu_count(gres: str) -> int:
    gpus = (item for item in value_rules.items(gres) if item.partition(":")[0] == "gpu")
    counts = (item.partition("(")[0].rpartition(":")[2] for item in gpus)
    return sum(int(count) if count.isdigit() else 1 for count in counts)


def gpu_types(gres: str) -> Counter[str]:
    """Count the GPUs of a Gres value that have a type, by that type in lower case."""
    counts: Counter[str] = Counter()
    for item in value_rules.items(gres):
        name, *parts = (part for part in item.partition("(")[0].lower().split(":") if part != "no_consume")
        if name == "gpu" and parts and (parts[1:] or not parts[0].isdigit()):
            counts[parts[0]] += gpu_count(item)
    return counts


def detected_names(model: str, profiles: Sequence[str]) -> list[str]:
    """Tell what AutoDetect calls a GPU, or each of its MIG instances. A type has to be a part of that."""
    name = model.lower().replace(" ", "_")
    return [f"{name}_{profile}" for profile in profiles] or [name]


def numbers(text: str) -> list[int]:
    return [int(name) for name in hostlist.expand(f"[{text}]")]


def socket_of(numbered: Sequence[int], shape: Geometry) -> int | None:
    """Find the one socket of these cores or threads. Linux numbers second threads after all the first ones."""
    total = shape.sockets * shape.cores_per_socket
    sockets = {number % total // shape.cores_per_socket for number in numbered} if total else set()
    return sockets.pop() if len(sockets) == 1 else None


def _types(gpu: Gpu) -> list[str]:
    return [str(instance["profile"]) for instance in gpu.mig] or [gpu.type]


def _cores(gpu: Gpu, shape: Geometry, owner: str) -> str:
    """Write a GPU's Cores as whole sockets, without which Slurm rejects the node from 24.11 on."""
    size = shape.cores_per_socket
    total = shape.sockets * size
    if not total:
        if gpu.socket is not None:
            raise ContentError(
                f"slurm.conf gives {owner} no Sockets and CoresPerSocket, so a GPU cannot name a socket. Add them, or "
                "leave the socket out."
            )
        return gpu.cores
    if gpu.cores:
        asked = numbers(gpu.cores)
    elif gpu.socket is not None:
        asked = [gpu.socket * size]
    else:
        return ""
    if max(asked) >= total:
        raise ContentError(
            f"core {max(asked)} is beyond the {total} cores of {owner}. Slurm counts cores from 0, and not threads."
        )
    if len(set(asked)) == total:
        return gpu.cores
    first = asked[0] // size * size
    if gpu.cores and sorted(asked) != list(range(first, first + size)):
        raise ContentError(f"cores {gpu.cores} of {owner} are not one whole socket. Use {first}-{first + size - 1}.")
    return f"{first}-{first + size - 1}" if size > 1 else str(first)
