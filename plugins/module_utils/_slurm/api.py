"""All that other features may import from this one."""

from . import client, copies, daemons, default_rules, identity, image, keys, running_rules, scripts, trial
from .cluster.member_rules import Member
from .cluster.plan_rules import Plan, PlannedNode
from .cluster.recorded import entries, why_hooks_stay
from .conf import edit_rules, edited_files, value_rules
from .conf.document_text import Document
from .conf.slurm_text import name_of
from .default_rules import HOOKS, OUR_SCRIPTS, SENT_HOOKS, SPANK_PLUGIN
from .running_rules import reason_of

__all__ = [
    "HOOKS",
    "OUR_SCRIPTS",
    "SENT_HOOKS",
    "SPANK_PLUGIN",
    "Document",
    "Member",
    "Plan",
    "PlannedNode",
    "client",
    "copies",
    "daemons",
    "default_rules",
    "edit_rules",
    "edited_files",
    "entries",
    "identity",
    "image",
    "keys",
    "name_of",
    "reason_of",
    "running_rules",
    "scripts",
    "trial",
    "value_rules",
    "why_hooks_stay",
]
