import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import record, undo_rules
from ansible_collections.gpufleet.core.plugins.module_utils._base.data import MISSING


@pytest.mark.parametrize(
    ("present", "result"),
    [
        ("a\nB\nc\nd\nours\n", "a\nb\nc\nd\n"),
        ("A\nB\nc\nd\nours\nmine\n", "A\nb\nc\nd\nmine\n"),
        ("a\nX\nc\nd\nours\n", None),
    ],
)
def test_a_text_loses_our_lines_and_keeps_the_sites(present, result):
    assert undo_rules.undo_text("a\nb\nc\nd\n", "a\nB\nc\nd\nours\n", present) == result


@pytest.mark.parametrize(
    ("earlier", "written", "present", "result"),
    [
        (MISSING, {"nvidia": {"a": 1}}, {"nvidia": {"a": 1}, "kata": {}}, {"kata": {}}),
        (MISSING, {"path": 1}, {"path": 1, "args": 2}, {"path": 1, "args": 2}),
        (["d=a"], ["d=b"], ["d=b", "x=1"], ["d=a", "x=1"]),
        (["d=a"], ["d=b"], ["d=c"], ["d=c"]),
        ("crun", "nvidia", "runc", "runc"),
        ("crun", "nvidia", MISSING, MISSING),
    ],
)
def test_a_value_that_the_site_has_changed_since_stays(earlier, written, present, result):
    assert undo_rules.undo_value(earlier, written, present) == result


def test_an_edit_between_two_runs_is_the_sites(tmp_path):
    path, entry = str(tmp_path / "record.json"), {"kind": "file", "name": "/a"}
    record.add([{**entry, "earlier": "a\nb\n", "written": "a\nb\nours\n"}], path)
    record.add([{**entry, "earlier": "A\nb\nours\n", "written": "A\nb\nours\nmore\n"}], path)
    assert record.load(path)["entries"][0]["earlier"] == "A\nb\n"
    record.add([{**entry, "earlier": "A\nb\ntheirs\n", "written": "A\nb\nours\n"}], path)
    assert record.load(path)["entries"][0]["is_tangled"]
