"""The editors on generated documents. The seed is fixed, so each run sees the same ones."""

import json
import re

import tomllib
from ansible_collections.gpufleet.core.plugins.module_utils._base import data
from ansible_collections.gpufleet.core.plugins.module_utils._editors import json_text, toml_text
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tests import documents

FORMATS = {"json": (json_text, json.loads), "toml": (toml_text, tomllib.loads)}
DOCUMENTS = st.one_of(documents.json_documents(), documents.toml_documents())


def seeded(test):
    return seed(2026)(settings(max_examples=500, deadline=None, database=None)(given(DOCUMENTS, st.data())(test)))


def rewritten(document, text, new):
    """Judged by the standard library's parser, and a repeat changes nothing."""
    editor, loads = FORMATS[document.format]
    result = editor.rewrite(text, editor.parse(text), new)
    assert exactly(loads(result)) == exactly(new)
    assert editor.rewrite(result, editor.parse(result), new) == result
    return result


def exactly(value):
    """Tells true from 1, and 1 from 1.0."""
    return json.dumps(value, sort_keys=True, default=repr)


def paths(value, path=()):
    yield path, value
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, child in children:
        yield from paths(child, (*path, step))


def put(table, path, value):
    copy = table.copy()
    copy[path[0]] = put(table[path[0]], path[1:], value) if path[1:] else value
    return copy


def is_within(small, large):
    remaining = iter(large)
    return all(part in remaining for part in small)


def comments(text):
    return re.findall(r"# note \d+", text)


def addition(document, draw):
    where = draw(st.sampled_from([path for path, value in paths(document.data) if isinstance(value, dict)]))
    key = draw(documents.KEYS.filter(lambda key: key not in data.lookup(document.data, where)))
    return put(document.data, (*where, key), draw(documents.VALUES[document.format]))


@seeded
def test_adding_keeps_every_character_and_removing_restores_the_data(document, choices):
    added = rewritten(document, document.text, addition(document, choices.draw))
    assert is_within(document.text, added)
    assert comments(rewritten(document, added, document.data)) == comments(document.text)


@seeded
def test_a_new_line_never_parts_a_comment_from_its_statement(document, choices):
    added = rewritten(document, document.text, addition(document, choices.draw))
    for comment, start in document.described:
        assert re.search(rf"{comment}\r?\n[ \t]*{re.escape(start)}", added)


@seeded
def test_changing_a_value_touches_only_its_own_text(document, choices):
    marked = [path for path, value in paths(document.data) if value == documents.MARK]
    result = document.text
    if marked:
        result = rewritten(document, result, put(document.data, choices.draw(st.sampled_from(marked)), 1234567))
    assert result.count("1234567") == document.text.count("1234567") + bool(marked)
    assert result.replace("1234567", str(documents.MARK)) == document.text.replace("1234567", str(documents.MARK))


@seeded
def test_removing_leaves_the_comments_on_lines_of_their_own(document, choices):
    keys = [path for path, _ in paths(document.data) if path]
    new = data.without(document.data, choices.draw(st.sampled_from(keys))) if keys else document.data
    result = rewritten(document, document.text, new)
    assert is_within([comment for comment, _ in document.described], comments(result))


@seeded
def test_any_value_can_take_the_place_of_any_other(document, choices):
    path = choices.draw(st.sampled_from([path for path, _ in paths(document.data) if path] or [("a",)]))
    rewritten(document, document.text, put(document.data, path, choices.draw(documents.VALUES[document.format])))
