"""docs/findings.md, from the doctor's catalogue and its texts. Run as a module, it writes the page anew."""

from ansible_collections.gpufleet.core.plugins.module_utils._doctor import catalogue, meaning_text, meanings

from tests.lab.client import CHECKOUT

PAGE = CHECKOUT / "docs/findings.md"
_START = """\
<!-- `make docs` writes this page from plugins/module_utils/_doctor/meaning_text.py. -->
# The doctor's findings

This page lists all that [the doctor](doctor.md) can find, with causes before their effects. Fix the first error that it
reports, and run it again. On a node, `gpufleet finding cdi.stale_path` prints one entry, and `gpufleet finding cdi`
prints those of a check.

An **error** means that a GPU is unusable or unfit now, for jobs or for containers. Only an error fails a run. With the
role `gpu_health`, it can also [drain the node](health.md#draining-and-resuming) or hold [the gate](glossary.md#gate),
as each check says below. You can [change a severity](doctor.md#a-sites-own-severities) or ignore a finding.
"""


def text():
    return "\n".join([_START, *map(_section, catalogue.CHECKS), _of_any_check()])


def _section(check):
    page = meaning_text.TOPICS[check].page
    more = f" See [{page.partition('#')[0]}]({page})." if page else ""
    rows = ["| Finding | Meaning | Severity | Fix |", "|---|---|---|---|"]
    for fault in catalogue.CHECKS[check].faults:
        meaning = meanings.meaning_of(f"{check}.{fault}")
        cells = (f"`{check}.{fault}`", meaning.text, meaning.severity, meaning.fix)
        rows.append(f"| {' | '.join(cell.removesuffix('.') for cell in cells)} |")
    return "\n".join([f"## {check}", "", meanings.purpose(check) + more, "", *rows, ""])


def _of_any_check():
    lines = ["## Findings of any check", ""]
    for fault, (meaning, fix) in meaning_text.OF_ANY_CHECK.items():
        by_severity = {}
        for name, check in catalogue.CHECKS.items():
            severity = meanings.meaning_of(f"{name}.{fault}").severity
            if fault == "hung" and not check.probes:
                severity = "Never reported, since these checks only judge what others have seen"
            by_severity.setdefault(severity, []).append(f"`{name}.{fault}`")
        lines += [f"**{fault}**: {meaning} {fix}", ""]
        lines += [f"- {severity}: {', '.join(findings)}." for severity, findings in sorted(by_severity.items())]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(text())
