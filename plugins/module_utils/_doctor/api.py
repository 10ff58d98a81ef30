"""All that other features may import from this one."""

from . import catalogue, diagnosis, report_rules, report_text
from .report_rules import Report, ReportedFinding, errors
from .report_text import headline

__all__ = [
    "Report",
    "ReportedFinding",
    "catalogue",
    "diagnosis",
    "errors",
    "headline",
    "report_rules",
    "report_text",
]
