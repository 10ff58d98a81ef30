"""All that other features may import from this one."""

from . import catalogue, diagnosis, report_rules, report_text
from .report_rules import errors
from .report_text import headline

__all__ = ["catalogue", "diagnosis", "errors", "headline", "report_rules", "report_text"]
