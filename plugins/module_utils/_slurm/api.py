"""All that other features may import from this one."""

from . import (
    client,
    copies,
    daemons,
    default_rules,
    identity,
    image,
    keys,
    release_rules,
    running_rules,
    scripts,
    trial,
)
from .cluster import controller, planning, reloading, state
from .cluster.draft_rules import Draft, listed
from .cluster.member_rules import Member
from .cluster.plan_rules import Activation, Findings, Plan, PlannedNode
from .cluster.recorded import entries, why_hooks_stay
from .conf import edit_rules, edited_files, value_rules
from .conf.document_text import Document
from .conf.slurm_text import name_of
from .default_rules import HOOKS, OUR_SCRIPTS, PYXIS_PLUGIN, SENT_HOOKS, SPANK_PLUGIN
from .job_mode import spank
from .running_rules import reason_of

__all__ = [
    "HOOKS",
    "OUR_SCRIPTS",
    "PYXIS_PLUGIN",
    "SENT_HOOKS",
    "SPANK_PLUGIN",
    "Activation",
    "Document",
    "Draft",
    "Findings",
    "Member",
    "Plan",
    "PlannedNode",
    "client",
    "controller",
    "copies",
    "daemons",
    "default_rules",
    "edit_rules",
    "edited_files",
    "entries",
    "identity",
    "image",
    "keys",
    "listed",
    "name_of",
    "planning",
    "reason_of",
    "release_rules",
    "reloading",
    "running_rules",
    "scripts",
    "spank",
    "state",
    "trial",
    "value_rules",
    "why_hooks_stay",
]
