"""A reader searches a guide for the words on the screen, so the messages that it quotes have to be the product's."""

import ast
import functools
import re

import pytest

from tests.lab.client import CHECKOUT

GUIDES = sorted(CHECKOUT.glob("docs/guides/*.md"))
VARYING = re.compile(r"…|\.\.\.|\bgpu\d+\b|\d+(?:\.\d+)+")
OF_OTHER_PROGRAMS = {"unrecognized option '--container-image'"}


@functools.cache
def the_products_words():
    trees = [ast.parse(path.read_text()) for path in CHECKOUT.glob("plugins/**/*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = [str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    plays = [*CHECKOUT.glob("playbooks/**/*.yml"), *CHECKOUT.glob("roles/*/tasks/*.yml")]
    return "\n".join(texts + [" ".join(path.read_text().split()) for path in plays])


def symptoms(page):
    return re.findall(r"^\| (.*?) \|", page.read_text().partition("## What can go wrong")[2], re.M)


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_a_guide_quotes_only_messages_that_exist(page):
    assert symptoms(page), "a guide says what can go wrong"
    quotes = {quote for cell in symptoms(page) for quote in re.findall(r"`([^`]+)`", cell) if " " in quote}
    pieces = {piece for quote in quotes - OF_OTHER_PROGRAMS for piece in VARYING.split(quote)}
    wanted = {piece.removeprefix("pending: ").strip(" ,.") for piece in pieces}
    assert {words for words in wanted if words not in the_products_words()} == set()
