"""The findings' texts are whole and true to the judges, and the page and the command show them."""

import ast
import re
from pathlib import Path

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._cli.main import main
from ansible_collections.gpufleet.core.plugins.module_utils._doctor import (
    catalogue,
    meaning_text,
    meanings,
    report_rules,
)
from ansible_collections.gpufleet.core.plugins.module_utils._doctor.report_rules import Trouble, TroubleKind
from ansible_collections.gpufleet.core.plugins.module_utils._health import slurm_health
from ansible_collections.gpufleet.core.plugins.module_utils._system.check_rules import Finding
from ansible_collections.gpufleet.core.plugins.plugin_utils import _sources, _tool_archive

from tests.release import findings, surface
from tests.reports import finding, node_report

from . import faulty_nodes

NODES = {"error": faulty_nodes.ERRORS, "warning": faulty_nodes.WARNINGS}
CASES = [(name, severity) for severity, nodes in NODES.items() for name in nodes]
ROLES = "|".join(line.split()[1] for line in surface.listed() if line.startswith("role "))


def stated(name):
    meaning = meanings.meaning_of(name)
    return {meaning.worst.value, "warning"} if meaning.mild_if else {meaning.worst.value}


def judged(name, severity):
    remarks = catalogue.CHECKS[name.partition(".")[0]].judge(NODES[severity][name])
    return [one for one in remarks if isinstance(one, Finding)]


def test_the_page_is_what_the_generator_writes():
    assert findings.PAGE.read_text() == findings.text(), "Run `make docs`."


def test_the_page_names_every_id_in_full_and_in_the_checks_order():
    page = findings.PAGE.read_text()
    assert [name for name in catalogue.IDS if f"`{name}`" not in page] == []
    assert re.findall(r"^## (\w+)$", page, re.M) == list(catalogue.CHECKS)
    assert {row.count("|") for row in page.splitlines() if row.startswith("|")} == {5}


def test_every_id_has_a_text_and_every_text_an_id():
    faults = {name: [*topic.faults, *meaning_text.OF_ANY_CHECK] for name, topic in meaning_text.TOPICS.items()}
    assert {f"{name}.{fault}" for name, own in faults.items() for fault in own} == catalogue.IDS


@pytest.mark.parametrize(("name", "severity"), CASES)
def test_the_judge_gives_the_finding_at_that_severity(name, severity):
    assert (name, severity) in [(one.id, one.severity.value) for one in judged(name, severity)]


@pytest.mark.parametrize("check", catalogue.CHECKS.values(), ids=catalogue.CHECKS)
def test_the_stated_severities_are_those_that_the_judges_give(check):
    given = {case for case in CASES if case[0].startswith(f"{check.name}.")}
    for kind in (TroubleKind.HUNG, TroubleKind.UNREADABLE):
        troubled = report_rules._troubled(check, Trouble(kind, "no answer"))
        given.add((troubled.id, troubled.severity.value))
    names = [name for name in catalogue.IDS if name.startswith(f"{check.name}.")]
    assert {(name, severity) for name in names for severity in stated(name)} == given


def test_no_judge_spells_out_a_severity_that_is_not_stated():
    """That covers the branches which none of the faulty nodes takes."""
    written = set()
    for path in Path(catalogue.__file__).parents[1].rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text())):
            is_finding = isinstance(call, ast.Call) and getattr(call.func, "id", "") == "Finding"
            if is_finding and (name := getattr(call.args[0], "value", None)) in catalogue.IDS:
                written |= {(name, word.lower()) for word in re.findall("ERROR|WARNING", ast.unparse(call.args[1]))}
    assert len(written) > 80
    assert [(name, severity) for name, severity in written if severity not in stated(name)] == []


@pytest.mark.parametrize("check", catalogue.STANDARD)
def test_a_check_is_said_to_drain_where_the_health_check_does(check):
    report, said = node_report(finding(f"{check}.hung", "error")), meanings.purpose(check)
    by_timer, at_gate = (bool(slurm_health.errors_to_drain_for(report, as_the_gate=one)) for one in (False, True))
    assert said.endswith(("and drains the node.", "drains the node, but does not hold the gate.")) == by_timer
    assert said.endswith("only there.") == (at_gate and not by_timer)
    assert bool(re.search(r"error holds the gate", said)) == (check in catalogue.AT_THE_GATE)


@pytest.mark.parametrize("check", ["job", "cuda", "container"])
def test_a_check_that_the_health_check_never_makes_is_not_said_to_drain(check):
    assert meanings.purpose(check).endswith("neither drains the node nor holds the gate.")


def test_every_variable_in_a_text_or_in_a_judges_fix_exists():
    fixes = " ".join(one.fix for case in CASES for one in judged(*case))
    known = {line.split()[1] for line in surface.listed()}
    for text in (findings.text(), fixes):
        named = set(re.findall(rf"\b(?:gpufleet|{ROLES})_\w+", text))
        assert len(named) > 15
        assert named - known == set()


def test_the_fix_for_a_drained_node_can_be_pasted():
    assert "`scontrol update NodeName=n1 State=RESUME`" in judged("slurm.drained", "warning")[0].fix


def test_cuda_is_not_blamed_on_the_variable_that_its_trial_unsets():
    [found] = judged("cuda.failed", "error")
    assert found.evidence == ["cuInit returns 100"]
    assert "nvidia-smi -L" in found.fix
    assert "CUDA_VISIBLE_DEVICES" not in found.fix


def test_only_the_whole_node_tool_carries_the_texts():
    def has_texts(*starts, **how):
        return any("meaning_text" in name for name in _sources.needed_by(starts, **how))

    assert has_texts(_sources.TOOL)
    assert not has_texts(_sources.TOOL, *_tool_archive.FOR_CONFIGURE, with_late_imports=False)
    assert not has_texts("_doctor.api", "_doctor.verdict", "_cli.job_doctor")


def test_the_command_prints_one_finding(capsys):
    assert main(["finding", "cdi.stale_path"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "cdi.stale_path: The spec names files that are gone, as after a driver upgrade."
    assert lines[1].startswith("  Severity: Error, but a warning if no engine is installed")
    assert lines[2].startswith("  Fix: Restart the unit")
    assert lines[4].endswith("drains the node only there. The manual has more in docs/toolkit.md#the-cdi-spec.")


@pytest.mark.parametrize(("name", "shown"), [("pcie", ["pcie.narrow", "pcie.replays"]), ("slurm.hung", ["slurm.hung"])])
def test_the_command_takes_a_check_or_a_finding_of_any_check(capsys, name, shown):
    assert main(["finding", name]) == 0
    assert re.findall(r"^(\w+\.\w+): ", capsys.readouterr().out, re.M) == shown


@pytest.mark.parametrize(
    ("name", "hint"),
    [("cdi.stalepath", "The nearest is cdi.stale_path."), ("xid.79", "as gpus.xid"), ("", "The checks are: pci, ")],
)
def test_an_unknown_name_gets_a_hint(capsys, name, hint):
    assert main(["finding", name]) == 3
    said = capsys.readouterr()
    assert (said.out, hint in said.err) == ("", True)
