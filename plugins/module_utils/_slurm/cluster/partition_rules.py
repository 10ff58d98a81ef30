"""Plans the partitions: which ones a new node joins, and their OverSubscribe."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..._editors import hostlist
from ..conf import edit_rules, value_rules
from ..conf.document_text import Document
from ..variable_rules import Oversubscribe, contradiction
from .draft_rules import Draft, listed
from .host_rules import Host

_NEW_PARTITION = "gpu"


def plan(draft: Draft, new: Mapping[str, Host], oversubscribe: Sequence[Oversubscribe]) -> None:
    """Put the nodes in `new`, which have their records already, into partitions, and set OverSubscribe."""
    present = draft.main.partitions
    default = default_of(draft.main) if present else _NEW_PARTITION
    joiners: dict[str, list[str]] = {}
    homeless = []
    for name in hostlist.in_order(new):
        host, covered = new[name], draft.partitions_of(name)
        wanted = draft.partitions_of(host.settings.like) if host.settings.like else []
        if host.settings.partition or not host.settings.like:
            wanted = [*wanted, host.settings.partition or default]
        for partition in dict.fromkeys(filter(None, wanted)):
            if partition not in covered:
                joiners.setdefault(partition, []).append(name)
        if not any(wanted) and not covered:
            homeless.append(name)
    if homeless:
        draft.pending.append(
            f"putting {listed(homeless)} into a partition. Slurm has no default partition, so add the nodes to a "
            "PartitionName line of slurm.conf yourself."
        )
    values = {partition: {"Nodes": hostlist.fold(names)} for partition, names in joiners.items()}
    if not present and values:
        default = default if default in values else next(iter(values))
        values[default]["Default"] = "YES"
    for partition, value in _oversubscribed(oversubscribe, default).items():
        if partition in present or partition in values:
            values.setdefault(partition, {})["OverSubscribe"] = value
        else:
            named = f"partition {partition}" if partition else "default partition"
            draft.pending.append(
                f"setting OverSubscribe. Slurm has no {named}. Name an existing partition in slurm_gpu_partition."
            )
    draft.main = edit_rules.apply(draft.main, partitions=values)


def default_of(main: Document) -> str:
    named = [name for name, record in main.partitions.items() if value_rules.is_true(record.values.get("default", ""))]
    return named[-1] if named else ""


def _oversubscribed(asked: Sequence[Oversubscribe], default: str) -> dict[str, str]:
    first: dict[str, tuple[str, str]] = {}
    for one in asked:
        partition, said = one.partition or default, (one.host, one.value)
        if first.setdefault(partition, said)[1].upper() != one.value.upper():
            variable = f"slurm_gpu_oversubscribe of the partition {partition}"
            raise contradiction(variable, first[partition], said)
    return {partition: value for partition, (_unused, value) in first.items()}
