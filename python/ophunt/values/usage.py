"""Reads from the source what a program does with a number that it takes out of a tensor.

The number itself stays an ordinary float or int. It is followed by name through its function, and
through `return`; not into attributes or into the functions that it is passed to.
"""

from __future__ import annotations

import ast
import functools
import linecache
import sys
import warnings
from types import FrameType
from typing import Any, Iterator, NamedTuple

from ophunt.values.names import names

_READERS = frozenset(("bool", "float", "int", "item", "numpy", "tolist", "array", "asarray"))
_ROUNDINGS = frozenset(("ceil", "floor", "int", "round"))
_SIZE_TAKERS = names(
    "arange chunk empty expand eye full interpolate linspace narrow new_empty new_full new_ones "
    "new_zeros ones pad rand randn randperm range repeat reshape split tile topk view zeros"
)
# What these return does not depend on the number.
_BLIND = frozenset(("format", "hasattr", "isinstance", "len", "repr", "str", "type"))
_FINITE_CHECKS = frozenset(("isfinite", "isinf", "isnan"))
_EXITS = frozenset(("_exit", "exit", "quit"))
_SCOPES = (ast.AsyncFunctionDef, ast.FunctionDef, ast.Module)
_LOOPS = (ast.For, ast.While)


class Use(NamedTuple):
    what: str  # "branch" or "size"
    line: int
    ends_loop: bool = False  # a loop that nothing else may end


class Flow(NamedTuple):
    uses: tuple[Use, ...] = ()
    is_returned: bool = False
    is_truncated: bool = False  # by int(), at once


class Guard(NamedTuple):
    """A statement that tests a tensor."""

    carry_on: bool | None = None  # the outcome with which no work is skipped, if that is clear
    raises: bool = False
    ends_loop: bool = False
    is_sanity_check: bool = False
    returns: bool | None = None  # the outcome is returned: as it is (True), or negated


@functools.lru_cache(maxsize=None)
def _tree(file: str) -> ast.Module:
    source = "".join(linecache.getlines(file))
    command = getattr(sys, "orig_argv", [])
    if file == "<string>" and "-c" in command[:-1]:
        source = command[command.index("-c") + 1]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module(body=[], type_ignores=[])


def _inner_statements(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif not isinstance(child, ast.expr):
            yield from _inner_statements(child)


@functools.lru_cache(maxsize=None)
def _nesting(file: str, line: int) -> tuple[ast.AST, ...]:
    """From the module down to the statement at that line."""
    path: list[ast.AST] = [_tree(file)]
    while True:
        spanning = [
            inner
            for inner in _inner_statements(path[-1])
            if inner.lineno <= line <= (inner.end_lineno or inner.lineno)
        ]
        inner = max(spanning, key=lambda each: _calls_any(each, _READERS), default=None)
        tested = getattr(path[-1], "test", None)
        if inner is None or (tested is not None and line <= tested.end_lineno):
            return tuple(path)
        path.append(inner)


def _expressions(statement: ast.AST) -> Iterator[ast.AST]:
    """All that belong to the statement itself, and not to those inside it."""
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, (ast.expr, ast.withitem)):
            yield from ast.walk(child)


def _callee(node: ast.AST) -> str | None:
    if not isinstance(node, ast.Call):
        return None
    return getattr(node.func, "attr", None) or getattr(node.func, "id", None)


def _calls_any(statement: ast.AST, callees: frozenset[str]) -> bool:
    return any(_callee(node) in callees for node in _expressions(statement))


def _place(frame: FrameType) -> tuple[str, int]:
    return frame.f_code.co_filename, frame.f_lineno or 0


def is_explicit(frame: FrameType) -> bool:
    """Whether the statement asks for a number, with item() or the like."""
    return _is_explicit(*_place(frame))


@functools.lru_cache(maxsize=None)
def _is_explicit(file: str, line: int) -> bool:
    return _calls_any(_nesting(file, line)[-1], _READERS)


def _leaves(body: list[ast.stmt]) -> type | None:
    """The kind of statement with which a block gives up."""
    if not body:
        return None
    last = body[-1]
    if isinstance(last, ast.Expr) and _callee(last.value) in _EXITS:
        return ast.Raise
    return type(last) if isinstance(last, (ast.Break, ast.Continue, ast.Raise)) else None


def _ends_while(statement: ast.AST, around: tuple[ast.AST, ...]) -> bool:
    if isinstance(statement, ast.If) and ast.Break in map(
        _leaves, (statement.body, statement.orelse)
    ):
        statement = next((node for node in reversed(around) if isinstance(node, _LOOPS)), statement)
    return isinstance(statement, ast.While)


class _Follower:
    """Follows a number from one statement through the rest of its function."""

    def __init__(self, file: str, line: int, is_float: bool, is_returned: bool) -> None:
        nesting = _nesting(file, line)
        self.file, self.start = file, nesting[-1]
        self.scope = next(node for node in reversed(nesting) if isinstance(node, _SCOPES))
        self.sources = [
            node
            for node in _expressions(self.start)
            if _callee(node) in _READERS or (is_returned and _is_outermost_call(node, self.start))
        ]
        self.names: set[str] = set()
        self.lists: set[str] = set()  # whether these are empty does not depend on the number
        self.is_whole = not is_float

    def holds(self, node: ast.AST | None) -> bool:
        if node is None or isinstance(node, ast.JoinedStr) or _callee(node) in _BLIND:
            return False
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], (ast.Is, ast.IsNot)):
            return False
        if isinstance(node, ast.Attribute) and node.attr in ("ndim", "shape", "size"):
            return False
        if isinstance(node, ast.Name):
            return node.id in self.names or node.id in self.lists
        return node in self.sources or any(map(self.holds, ast.iter_child_nodes(node)))

    def decides(self, test: ast.AST) -> bool:
        literals = [node for node, _ in _literals(test, True)]
        return any(
            self.holds(node) and getattr(node, "id", "") not in self.lists for node in literals
        )

    def statements(self, node: ast.AST) -> Iterator[ast.stmt]:
        """In the order of the source, without those of inner functions."""
        for inner in _inner_statements(node):
            if not isinstance(inner, (*_SCOPES, ast.ClassDef)):
                yield inner
                yield from self.statements(inner)

    def flow(self) -> Flow:
        if isinstance(self.start, _SCOPES):
            return Flow()
        every: list[Any] = list(self.statements(self.scope))
        if self.start not in every:  # in a class's body
            return Flow()
        around = _nesting(self.file, getattr(self.start, "lineno", 0))
        again = [node for node in around if isinstance(node, ast.While) and node in every]
        uses: list[Use] = []
        is_returned = False
        for statement in (*every[every.index(self.start) :], *again):
            uses += self.uses_in(statement)
            self.assign(statement)
            is_returned |= isinstance(statement, ast.Return) and self.holds(statement.value)
        return Flow(
            uses=tuple(dict.fromkeys(uses)),
            is_returned=is_returned,
            is_truncated=_calls_any(self.start, frozenset(["int"])),
        )

    def uses_in(self, statement: ast.stmt) -> Iterator[Use]:
        if isinstance(statement, (ast.If, ast.While)) and self.decides(statement.test):
            around = _nesting(self.file, statement.lineno)
            yield Use("branch", statement.lineno, ends_loop=_ends_while(statement, around))
        for node in _expressions(statement):
            if _callee(node) in _ROUNDINGS and self.holds(node):
                self.is_whole = True
        for node in _expressions(statement):
            tests = [node.test] if isinstance(node, ast.IfExp) else getattr(node, "ifs", [])
            if any(map(self.decides, tests)):
                yield Use("branch", statement.lineno)
            elif self.is_whole and self.sizes(node):
                yield Use("size", statement.lineno)

    def sizes(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call) and _callee(node) in _SIZE_TAKERS:
            return any(map(self.holds, (*node.args, *node.keywords)))
        return isinstance(node, ast.Slice) and self.holds(node)

    def assign(self, statement: ast.stmt) -> None:
        value = getattr(statement, "value", None) or getattr(statement, "iter", None)
        if isinstance(statement, ast.Expr) and isinstance(value, ast.Call):
            owner = getattr(value.func, "value", None)
            is_added = _callee(value) in {"append", "extend"} and self.holds(value)
            if is_added and isinstance(owner, ast.Name):
                self.lists.add(owner.id)
        targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
        # What is made with the number as its size is not itself made up.
        is_held = self.holds(value) and not any(map(self.sizes, _expressions(statement)))
        for target in targets:
            for name in getattr(target, "elts", [target]):
                if isinstance(name, ast.Name) and is_held:
                    self.names.add(name.id)
                elif isinstance(name, ast.Name) and not isinstance(statement, ast.AugAssign):
                    self.names.discard(name.id)


def _is_outermost_call(node: ast.AST, statement: ast.AST) -> bool:
    calls = [call for call in _expressions(statement) if isinstance(call, ast.Call)]
    inner = {part for call in calls for part in ast.walk(call) if part is not call}
    return node in calls and node not in inner


def flow_from(frame: FrameType, is_float: bool, is_returned: bool) -> Flow:
    """`is_returned`: the number comes out of a call at this line, not out of a tensor."""
    is_inline = frame.f_code.co_name in ("<dictcomp>", "<genexpr>", "<listcomp>", "<setcomp>")
    return Flow(is_returned=True) if is_inline else _flow(*_place(frame), is_float, is_returned)


@functools.lru_cache(maxsize=None)
def _flow(file: str, line: int, is_float: bool, is_returned: bool) -> Flow:
    return _Follower(file, line, is_float, is_returned).flow()


def _literals(test: ast.AST, is_plain: bool) -> Iterator[tuple[ast.AST, bool]]:
    """The operands of `and`, `or` and `not`, and whether each counts as it is or negated."""
    if isinstance(test, ast.BoolOp):
        for operand in test.values:
            yield from _literals(operand, is_plain)
    elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _literals(test.operand, not is_plain)
    else:
        yield test, is_plain


def guard_at(frame: FrameType) -> Guard:
    is_inline = frame.f_code.co_name.startswith("<") and frame.f_code.co_name != "<module>"
    return Guard() if is_inline else _guard(*_place(frame))


def _sense(test: ast.AST) -> bool | None:
    """Whether the test follows the value that is read (True) or its opposite, if that is clear."""
    literals = list(_literals(test, True))
    senses = {is_plain for _, is_plain in literals}
    # Such as `done.item() == False`.
    compared = [node for node, _ in literals if isinstance(node, ast.Compare)]
    if any(_callee(part) in _READERS for node in compared for part in ast.walk(node)):
        return None
    return senses.pop() if len(senses) == 1 else None


@functools.lru_cache(maxsize=None)
def _guard(file: str, line: int) -> Guard:
    *around, statement = _nesting(file, line)
    checks_finite = _calls_any(statement, _FINITE_CHECKS)
    if isinstance(statement, ast.Return) and statement.value is not None:
        return Guard(is_sanity_check=checks_finite, returns=_sense(statement.value))
    if not isinstance(statement, (ast.Assert, ast.If, ast.While)):
        return Guard(is_sanity_check=checks_finite)
    if isinstance(statement, ast.If):
        leaving = _leaves(statement.body), _leaves(statement.orelse)
    else:
        leaving = None, ast.Raise if isinstance(statement, ast.Assert) else ast.Break
    raises = ast.Raise in leaving
    sense = _sense(statement.test)
    is_clear = sense is not None and leaving.count(None) == 1
    return Guard(
        carry_on=(leaving[0] is None) == sense if is_clear else None,
        raises=raises,
        ends_loop=_ends_while(statement, tuple(around)),
        is_sanity_check=raises or checks_finite,
    )
