"""Undo gives the site's state back, whichever of our writes took."""

import json

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import (
    entry_rules,
    line_diff_rules,
    record,
    undo_rules,
)
from ansible_collections.gpufleet.core.plugins.module_utils._base.data import MISSING
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Activation, Run
from ansible_collections.gpufleet.core.plugins.module_utils._engines.docker.activation_rules import (
    without_interim_settings,
)
from ansible_collections.gpufleet.core.plugins.module_utils._remove import texts
from hypothesis import given
from hypothesis import strategies as st

from tests.editing import write

LINES = st.lists(st.sampled_from([f"{letter}\n" for letter in ("", "", "a", "b", "c", "d", "e")]), max_size=120)
FATES = st.sampled_from(["taken", "rejected", "cut"])  # the last is written, and not known to be


@given(LINES, LINES)
def test_the_edits_turn_one_text_into_the_other(old, new):
    result = list(old)
    for a, b, c, d in reversed(line_diff_rules.edits(old, new)):
        result[a:b] = new[c:d]
    assert result == new
    earlier, written = "".join(old), "".join(new)
    assert undo_rules.undo_text(earlier, written, written) == undo_rules.undo_text(earlier, written, earlier) == earlier


def test_a_node_that_the_site_has_put_among_many_that_we_have_edited():
    def text(tail, added=""):
        return "".join(f"NodeName=n{n}{tail}\n\n{added * (n == 1500)}" for n in range(3000))

    added = "NodeName=theirs\n\n"
    assert undo_rules.undo_text(text(""), text(" Gres=gpu:8"), text(" Gres=gpu:8", added)) == text("", added)


def after_runs(entry, present, runs):
    noted = None
    for wanted, fate in runs:
        if wanted == present:
            continue
        new = {**entry, "written": wanted, **({} if present is MISSING else {"earlier": present})}
        noted = entry_rules.updated(noted, new) if noted else new
        present = present if fate == "rejected" else wanted
        if fate == "taken":
            noted.pop("replaced", None)
    return noted, present


@given(st.sampled_from([3, MISSING]), st.lists(st.tuples(st.sampled_from([3, 10, -12, 12]), FATES), max_size=6))
def test_no_run_loses_the_sites_value(sites, runs):
    noted, present = after_runs({"kind": "setting", "name": "/f", "key": ["a"]}, sites, runs)
    assert (entry_rules.value_without(noted, present) if noted else present) is sites


@given(
    st.sampled_from(["a\nb\n", MISSING]), st.lists(st.tuples(st.sampled_from(["a\nB\n", "a\nb\nc\n", "x\n"]), FATES))
)
def test_no_run_loses_the_sites_text(sites, runs):
    noted, present = after_runs({"kind": "file", "name": "/f"}, sites, runs)
    if noted and present is not MISSING:
        assert entry_rules.text_without(noted, present) == (None if sites is MISSING else sites)


def test_an_earlier_value_of_ours_that_the_site_has_chosen_again_stays():
    noted, _ = after_runs({"kind": "setting", "name": "/f", "key": ["a"]}, 3, [(10, "taken"), (12, "taken")])
    assert entry_rules.value_without(noted, 10) == 10


@pytest.mark.parametrize(
    "entries",
    [
        [{}],
        [{"kind": "file"}],
        [{"kind": "setting", "name": "/f"}],
        [{"kind": "file", "name": "/f", "earlier": 1}],
        None,
    ],
)
def test_an_empty_or_incomplete_record_is_not_taken_for_none(tmp_path, entries):
    path = write(tmp_path / "record.json", json.dumps({"format": 1, "entries": entries}) if entries else "")
    with pytest.raises(GpufleetError, match="entry 1 is incomplete" if entries else "empty"):
        record.load(str(path))


@pytest.mark.parametrize("is_confirmed", [True, False])
def test_a_file_of_the_sites_where_one_of_ours_has_been(tmp_path, is_confirmed):
    path, noted = write(tmp_path / "custom.cfg", "theirs"), str(tmp_path / "record.json")
    entry = {"kind": "file", "name": str(path)}
    record.add([{**entry, "written": "ours"}, {**entry, "earlier": "ours"}], noted)
    record.confirm([entry] * is_confirmed, noted)
    results = [texts.restore_file(Run(), one) for one in record.load(noted)["entries"]]
    assert (results, path.read_text()) == ([False] * (not is_confirmed), "theirs")


def test_the_target_of_a_link_is_never_deleted(tmp_path):
    shared, link = write(tmp_path / "shared.json", '{"a": 1}'), tmp_path / "daemon.json"
    link.symlink_to(shared)
    assert not texts.restore_file(Run(), {"name": str(link), "written": '{"a": 1}'})
    texts.restore_settings(Run(), str(link), [{"key": ["a"], "written": 1}], is_ours=True, activation=Activation())
    assert json.loads(link.read_text()) == {}


@pytest.mark.parametrize(
    ("present", "result"),
    [
        ('{"a": 1, "live-restore": true}', '{"a": 1}'),
        ('{"a": 2, "live-restore": true}', '{"a": 2}'),
        ('{"a": 2}', '{"a": 2}'),
    ],
)
def test_a_loan_is_taken_back_and_the_sites_later_edit_stays(present, result):
    assert without_interim_settings(present, '{"a": 1}', ['{"a": 1, "live-restore": true}']) == result
