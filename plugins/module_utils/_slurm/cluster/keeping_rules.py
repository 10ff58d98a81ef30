"""Plans the topology that slurm_gpu_topology asks for: whether the file is ours to write, and what may change now."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..._base.errors import GpufleetError, about
from ..._editors import hostlist, yaml_text
from .. import default_rules, name_rules
from ..conf import edit_rules, topology_text
from ..conf.slurm_text import name_of
from ..conf.topology_text import BLOCK, OTHER, TREE, Topology
from ..variable_rules import Cluster
from . import arrangement_rules, topology_rules
from .arrangement_rules import NO_BLOCKS, NO_TREE
from .draft_rules import Draft, listed, partition_members
from .topology_rules import Units

_PLUGIN = "TopologyPlugin"


@dataclass(frozen=True)
class Found:
    """What this run has learnt, by Slurm's names for the nodes."""

    tree: Topology = NO_TREE  # from the cabling and the inventory
    domains: Mapping[str, str] = field(default_factory=dict)
    problems: Sequence[str] = ()  # with any, the tree is not to be trusted
    models: Mapping[str, str] = field(default_factory=dict)  # from slurm_gpu_like


class Keeper:
    def __init__(self, draft: Draft, cluster: Cluster, path: str) -> None:
        """`path` is the file that Slurm reads: topology.yaml if there is one, or else topology.conf."""
        self.draft, self.cluster, self.path = draft, cluster, path
        self.notices: list[str] = []
        self.ours = topology_text.parse(draft.read(path), path)
        self.plugin = topology_rules.plugin_of(draft.original.main)
        is_on = self.ours and (topology_text.is_yaml(path) or self.plugin == self.ours.kind)
        self.present = self.ours if is_on else None
        records = [*draft.main.nodes.values(), *draft.main.partitions.values()]
        self.naming = next((record.entry for record in records if record.values.get("topology")), None)
        has_own_file = not self.ours and bool((draft.read(path) or "").strip())
        self.is_sites = bool(has_own_file or self.naming or self.plugin not in ("", TREE, BLOCK))
        self.is_in_use = bool(self.plugin) or topology_text.is_yaml(path)
        self.has_dynamic_nodes = bool(draft.dynamic_nodes) or _leaves_room(draft)
        self.nodes = {*draft.main.nodes, *draft.dynamic_nodes}
        if self.ours and self.has_dynamic_nodes:  # one that has been deleted may come back
            self.nodes |= self.ours.places.keys()

    def earlier(self, kind: str) -> Topology:
        return self.ours if self.ours and self.ours.kind == kind else {TREE: NO_TREE, BLOCK: NO_BLOCKS}[kind]

    def plan(self, found: Found) -> bool:
        """Edit the draft, and say whether the topology is ours. If not, it stays as it is."""
        if any(name_of(key) == name_of(_PLUGIN) for key in self.cluster.settings):
            raise GpufleetError(
                f"slurm_gpu_settings has {_PLUGIN}, which slurm_gpu_topology sets by itself, so no file of Slurm's was "
                f"changed. Remove {_PLUGIN} from slurm_gpu_settings, or set slurm_gpu_topology to keep."
            )
        blocks = self._blocks(found)
        tree = self._tree(found, is_needed=not blocks)
        wanted = blocks or tree
        if self.is_sites and (self.naming or not self.cluster.overwrite_topology):
            return False
        if not (self.present or (wanted and self._may_turn_on())):
            return False
        if wanted and not self._may_have(wanted):
            if tree and not self._needs_empty_queue(tree):  # it serves until the blocks can
                wanted = tree
            else:
                wanted = self._grown(wanted) if self.present else None
        elif not wanted:
            wanted = self._grown(arrangement_rules.whole_tree(NO_TREE, self.earlier(TREE), self.nodes, found.models))
        if wanted:
            self._write(wanted)
        return bool(wanted)

    def _blocks(self, found: Found) -> Topology | None:
        if self.cluster.topology != "discover" or not self.cluster.topology_blocks:
            return None
        is_lenient = self.draft.version >= default_rules.FIRST_WITH_SHORT_BLOCKS
        blocks = arrangement_rules.blocks(found.domains, self.earlier(BLOCK), self.nodes, may_be_short=is_lenient)
        if not arrangement_rules.has_domain(blocks):
            return None
        if self.draft.version < default_rules.FIRST_WITH_BLOCK_SIZES:
            lack = "blocks need Slurm 24.05 on every host"
        elif self.has_dynamic_nodes and not is_lenient:  # a block that loses one stops slurmctld
            lack = "blocks with dynamic nodes need Slurm 25.05 on every host"
        else:
            return arrangement_rules.within_reach(blocks, partition_members(self.draft.main).values())
        self.notices.append(
            f"The NVLink domains are not made blocks, because {lack}. Upgrade Slurm, or set slurm_gpu_topology_blocks "
            "to false."
        )
        return None

    def _tree(self, found: Found, *, is_needed: bool) -> Topology | None:
        if not found.problems and found.tree.places:
            return arrangement_rules.whole_tree(found.tree, self.earlier(TREE), self.nodes, found.models)
        if not is_needed:
            self.notices += [f"The cabling was not checked. {problem}" for problem in found.problems]
            return None
        cause = "No node has slurm_gpu_switch. Set it to each node's leaf switch."
        if self.cluster.topology == "discover":
            cause = "No node that answers is on an InfiniBand switch. On Ethernet, set slurm_gpu_switch for each node."
        self.draft.pending.append(
            f"updating Slurm's topology, which stays as it is. {' '.join(found.problems) or cause}"
        )
        return None

    def _may_turn_on(self) -> bool:
        draft = self.draft
        if draft.main.get("SelectType").lower().endswith("linear"):
            draft.pending.append(
                "turning on Slurm's topology, which needs SelectType=select/cons_tres. Set that in slurm_gpu_settings "
                "first."
            )
            return False
        if self.has_dynamic_nodes and not (self.is_in_use or self.cluster.topology_with_dynamic_nodes):
            draft.pending.append(
                "turning on Slurm's topology. With a topology, a dynamic node that registers later would get no job "
                "until the next run. To accept that, set slurm_gpu_topology_with_dynamic_nodes to true."
            )
            return False
        return True

    def _may_have(self, wanted: Topology) -> bool:
        if not self._needs_empty_queue(wanted):
            return True
        change = (
            "giving Slurm the NVLink domains as blocks" if wanted.kind == BLOCK else "giving Slurm the tree of switches"
        )
        if self.present and self.present.kind == wanted.kind:
            grown = self._grown(wanted)
            moved = [node for node, unit in wanted.places.items() if grown.places.get(node) != unit]
            changes = [f"a new place for {listed(moved)}"] if moved else []
            changes += [f"BlockSizes={wanted.block_size}"] if wanted.block_size != grown.block_size else []
            change = f"writing {' and '.join(changes) or 'new switches'} into {self.path}"
        return self.draft.may(change, is_asked=True)

    def _needs_empty_queue(self, wanted: Topology) -> bool:
        """A tree with one root takes nothing from any job. Blocks do, and they and ranks put the nodes in an order."""
        is_plain = topology_rules.is_plain_tree
        if is_plain(self.draft.original.main, self._kind_in_use()) and is_plain(self.draft.main, wanted.kind):
            return False
        return not self.present or self._text(wanted) != self._text(self._grown(wanted))

    def _kind_in_use(self) -> str:
        if not topology_text.is_yaml(self.path):
            return self.plugin
        return TREE if {*self._named_kinds().values()} <= {TREE, "flat"} else BLOCK

    def _named_kinds(self) -> dict[str, str]:
        with about(self.path):
            entries = yaml_text.mappings(self.draft.read(self.path) or "")
        return {
            str(entry.get("topology")): next((kind for kind in (TREE, BLOCK, "flat") if kind in entry), "")
            for entry in entries
        }

    def _grown(self, wanted: Topology) -> Topology:
        present = self.present or NO_TREE
        # Such a Slurm does not count a dynamic node for its block.
        is_strict = present.kind == BLOCK and self.draft.version < default_rules.FIRST_WITH_SHORT_BLOCKS
        return arrangement_rules.only_grown(present, wanted, self.draft.main.nodes if is_strict else self.nodes)

    def _text(self, topology: Topology) -> str:
        return topology_text.render(topology, self.path)

    def _write(self, topology: Topology) -> None:
        draft = self.draft
        is_same = self.ours and self._text(self.ours) == self._text(topology)
        draft.topology_texts = {self.path: (is_same and draft.read(self.path)) or self._text(topology)}
        draft.backs_up = self.is_sites
        if not topology_text.is_yaml(self.path) and topology_rules.plugin_of(draft.main) != topology.kind:
            draft.main = edit_rules.apply(draft.main, {_PLUGIN: f"topology/{topology.kind}"})
        draft.unplaced = {node: self.path.rpartition("/")[2] for node in self.nodes if node not in topology.places}
        groups = topology.nodes_by_unit()
        if OTHER in groups and not is_same:
            where = "in no NVLink domain" if topology.kind == BLOCK else "on no known switch"
            self.notices.append(
                f"{listed(groups[OTHER])} is {where}, so Slurm's topology lists it under the name {OTHER}. It still "
                "takes jobs."
            )
        largest = max((len(nodes) for unit, nodes in groups.items() if unit != OTHER), default=0)
        if 0 < topology.block_size < largest and not is_same:
            self.notices.append(
                f"BlockSizes is only {topology.block_size}, because one block is that small, or a partition has few "
                "nodes in each block. A larger job may be spread over several NVLink domains."
            )

    def compare(self, found: Found, named: Mapping[str, Units] | None) -> None:
        """Say how the site's own topology differs. `named` holds the topologies of topology.yaml."""
        draft = self.draft
        if self.naming:
            remedy = (
                "To have the topology replaced, first remove Topology= from every node and partition, as in "
                f"{self.naming.path}."
            )
        elif self.cluster.overwrite_topology:
            return  # what holds the replacement up is pending already
        else:
            remedy = (
                "Correct your topology, or set slurm_gpu_overwrite_topology to true, which replaces it and keeps a "
                "backup."
            )
        if not self.is_in_use:
            draft.pending.append(
                f"turning on Slurm's topology. {self.path} is the site's own, and no plugin reads it. {remedy}"
            )
            return
        if named is None:
            theirs = [(self.path, self.plugin, topology_rules.units_in(topology_rules.document_of(draft)))]
        else:
            theirs = [
                (f"{name} in {self.path}", kind, named.get(name, {})) for name, kind in self._named_kinds().items()
            ]
        blocks = arrangement_rules.blocks(found.domains, NO_BLOCKS, found.domains, may_be_short=True)
        ours = {
            TREE: {} if found.problems else found.tree.places,
            BLOCK: {node: unit for node, unit in blocks.places.items() if unit != OTHER},
        }
        compared = [(name, kind, units) for name, kind, units in theirs if ours.get(kind)]
        if not compared and any(ours.values()):
            draft.pending.append(
                "updating Slurm's topology. The site's own topology is of another kind (tree or block) than the one "
                f"that this run found. {remedy}"
            )
        for name, kind, units in compared:
            source = "the NVLink domains" if kind == BLOCK else "the switches that were found"
            if nodes := arrangement_rules.differing(self._places_in(units), ours[kind]):
                draft.pending.append(
                    f"updating Slurm's topology. {name} is the site's own, and groups {listed(nodes)} differently from "
                    f"{source}. {remedy}"
                )
            else:
                self.notices.append(f"{name} is the site's own, and groups the nodes as {source} do.")

    def _places_in(self, units: Units) -> dict[str, list[str]]:
        """Slurm takes a host name for its node here."""
        by_host = name_rules.by_host_name(self.draft.main)
        found: dict[str, list[str]] = {}
        for unit, names in units.items():
            for name in hostlist.expand(names):
                found.setdefault(name if name in self.nodes else by_host.get(name, name), []).append(unit)
        return found


def _leaves_room(draft: Draft) -> bool:
    """Say whether slurm.conf lets dynamic nodes register."""
    most = draft.main.get("MaxNodeCount")
    return bool(most) and (not most.isdigit() or int(most) > len(draft.main.nodes))
