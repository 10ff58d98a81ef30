"""The ways to switch off a part of one function."""

import ast
import copy
import inspect
import re
from typing import NamedTuple

_GUARD_CALL = re.compile(r"(?:\w+\.)*_?(?:(?:require|refuse)_\w+|planned)$")


class Mutant(NamedTuple):
    name: str
    code: object


def of(function, only_calls):
    """The first is the function as it is, which the tests have to pass."""
    source = ast.parse(inspect.getsource(inspect.getmodule(function)))
    first_line = function.__code__.co_firstlineno
    definition = next(
        node
        for node in ast.walk(source)
        if isinstance(node, ast.FunctionDef) and min(n.lineno for n in (node, *node.decorator_list)) == first_line
    )
    yield Mutant(f"{function.__qualname__}, unchanged", _compiled(definition, function))
    for place, node in enumerate(ast.walk(definition)):
        for label, change in _changes(node, only_calls):
            changed = copy.deepcopy(definition)
            change(list(ast.walk(changed))[place])
            yield Mutant(f"{function.__qualname__}: {label}", _compiled(changed, function))


def _changes(node, only_calls):
    is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    if is_call and _GUARD_CALL.match(ast.unparse(node.value.func)):
        yield f"without {ast.unparse(node)}", lambda own: setattr(own, "value", ast.Constant(None))
    if only_calls:
        return
    for truth in (True, False):
        if isinstance(node, (ast.If, ast.IfExp)):
            yield (
                f"{ast.unparse(node.test)} is {truth}",
                lambda own, t=truth: setattr(own, "test", _forced(own.test, t)),
            )
        if isinstance(node, ast.comprehension) and node.ifs:
            yield (
                f"{ast.unparse(node.ifs[0])} is {truth}",
                lambda own, t=truth: own.ifs.append(_forced(own.ifs.pop(0), t)),
            )
    for index, operand in enumerate(node.values if isinstance(node, ast.BoolOp) else ()):
        neutral = isinstance(node.op, ast.And)
        label = f"without {'and' if neutral else 'or'} {ast.unparse(operand)}"
        yield label, lambda own, i=index, t=neutral: own.values.__setitem__(i, _forced(own.values[i], t))


def _forced(test, truth):
    """It is still worked out, since it may bind a name."""
    return ast.Subscript(ast.Tuple([test, ast.Constant(truth)], ast.Load()), ast.Constant(1), ast.Load())


def _compiled(definition, function):
    module = ast.Module([*ast.parse("from __future__ import annotations").body, definition], [])
    whole = compile(ast.unparse(ast.fix_missing_locations(module)), function.__code__.co_filename, "exec")
    return next(code for code in whole.co_consts if inspect.iscode(code) and code.co_name == definition.name)
