"""Makes the user's loops ask before each turn, so that one can end early and the program go on.

`for x in ITEMS` becomes `for x in __ophunt__.turns(ITEMS, ...)`, and likewise for `while`. An `if`
that depends on a step's number reports to `__ophunt__` too, and so do comparisons of that number,
sizes that are computed from it, and random draws; see gates.py. Lines stay as they are.
"""

from __future__ import annotations

import ast
import itertools
import re
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any, Iterator

from ophunt import frames

_GATES = "__ophunt__"
# Of an imported module. Parsing all of a large project would be slow.
_MAY_DRIVE_A_MODEL = re.compile(
    rb"backward\(|\.step\(|no_grad|inference_mode|\.eval\(|\.generate\(|epoch|loader"
    rb"|random\.(choice|randint|randrange|uniform)",
    re.IGNORECASE,
)
_COMPILER = re.compile("jit|compile|script|vectorize|kernel")  # in a decorator
_PASSES = ("forward", "backward")  # loops in these are over layers
_COUNTER = re.compile(r"step|epoch|iter|update|(^|_)(i|it|idx|count|counter)$", re.IGNORECASE)
_LAST_STEP = re.compile(r"max|total|stop|limit", re.IGNORECASE)  # reaching it would end the loop
_STEP_NUMBER = re.compile(r"(^|_)(step|epoch|iter|iteration|it)(_|$)", re.IGNORECASE)
_SIZE = re.compile(r"size|len(gth)?($|_)|resolution|crop|width|height|(^|_)(bs|res|seq|side)$")
# What is in these cannot be read again: it may not have been evaluated, or have a scope of its own.
_LAZY = (ast.BoolOp, ast.IfExp, ast.Lambda, ast.NamedExpr, ast.comprehension)
_ORDERS = (ast.Eq, ast.Gt, ast.GtE, ast.Lt, ast.LtE)
_DRAWS = ("choice", "choices", "integers", "rand", "randint", "random", "randrange", "uniform")
# Calls that ask for no GPU memory worth a turn.
_ASIDE = re.compile("print|log|save|dump|write|flush|item|format|time|append|set_|^len$|^float$")


def _name(node: ast.AST) -> str:
    return (
        node.id
        if isinstance(node, ast.Name)
        else node.attr
        if isinstance(node, ast.Attribute)
        else ""
    )


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Those below `node`, outside inner functions and classes."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)):
            yield from _own_nodes(child)


def _within(statements: list[ast.stmt]) -> Iterator[ast.AST]:
    return _own_nodes(ast.Module(statements, []))


def _does_work(statements: list[ast.stmt]) -> bool:
    return any(
        (isinstance(node, ast.Call) and not _ASIDE.search(_name(node.func)))
        or isinstance(node, (ast.Assign, ast.AugAssign, ast.MatMult))
        for node in _within(statements)
    )


def _computes_with(node: ast.AST, variable: str) -> bool:
    if isinstance(node, ast.JoinedStr) or (
        isinstance(node, ast.Call) and _name(node.func) == "print"
    ):
        return False
    if isinstance(node, ast.Name):
        return node.id == variable and isinstance(node.ctx, ast.Load)
    return any(_computes_with(child, variable) for child in ast.iter_child_nodes(node))


def _gate(name: str, at: ast.AST, *arguments: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(_GATES, ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(function, list(arguments), []), at)


def _is_remainder(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod)


def _can_be_repeated(node: ast.AST) -> bool:
    plain = ast.Name, ast.Attribute, ast.Subscript, ast.Constant, ast.BinOp
    return all(isinstance(each, plain) for each in ast.walk(node) if isinstance(each, ast.expr))


def _has_name(node: ast.AST, pattern: re.Pattern[str]) -> bool:
    return any(pattern.search(_name(each)) for each in ast.walk(node))


def _is_over_range(loop: ast.For) -> bool:
    return any(_name(each) in ("range", "trange") for each in ast.walk(loop.iter))


class _Rewriter(ast.NodeTransformer):
    def __init__(self, file: str) -> None:
        self._file = file
        self._loops: dict[str, ast.For] = {}  # around this node, by their variable
        self._branch: ast.If | None = None  # whose test this node is in
        self._periodic = False
        self._may_advance = True  # false in a test that ends a loop, or leads to no work

    def _place(self, node: ast.stmt | ast.expr) -> ast.expr:
        return ast.Constant((self._file, node.lineno))

    def _exact_place(self, node: ast.expr) -> ast.expr:
        return ast.Constant((self._file, node.lineno, node.col_offset))

    def _visit_test(self, node: ast.If | ast.While | ast.Assert, may_advance: bool) -> None:
        self._may_advance = may_advance
        node.test = self.visit(node.test)
        self._may_advance = True

    def _visit_branches(self, node: ast.If | ast.While) -> None:
        node.body = [self.visit(each) for each in node.body]
        node.orelse = [self.visit(each) for each in node.orelse]

    def _counts(self, node: ast.AST) -> bool:
        names = map(_name, ast.walk(node))
        return any(name in self._loops or _COUNTER.search(name) for name in names)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        compiled = any(_COMPILER.search(ast.unparse(each)) for each in node.decorator_list)
        # Whoever reads a generator has a loop too, and expects it to last.
        generates = any(isinstance(each, (ast.Yield, ast.YieldFrom)) for each in _own_nodes(node))
        if not (compiled or generates or node.name in _PASSES):
            outer, self._loops = self._loops, {}
            self.generic_visit(node)
            self._loops = outer
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        for each in node.body:
            if isinstance(each, (ast.FunctionDef, ast.ClassDef)):
                self.visit(each)
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        variable = node.target.id if isinstance(node.target, ast.Name) else ""
        matters = any(_computes_with(statement, variable) for statement in node.body)
        outer, self._loops = self._loops, {**self._loops, **({variable: node} if variable else {})}
        self.generic_visit(node)
        self._loops = outer
        node.iter = _gate("turns", node.iter, node.iter, self._place(node), ast.Constant(matters))
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        self._visit_test(node, may_advance=False)
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        self._visit_test(node, may_advance=False)
        self._visit_branches(node)
        if node.orelse:
            return node
        leave = ast.If(ast.UnaryOp(ast.Not(), node.test), [ast.Break()], [])
        loop = ast.For(
            target=ast.Name("__ophunt_turn__", ast.Store()),
            iter=_gate("endless", node.test, self._place(node)),
            body=[ast.copy_location(leave, node.test), *node.body],
            orelse=[],
        )
        return ast.copy_location(loop, node)

    def visit_If(self, node: ast.If) -> ast.AST:
        comparisons = [each for each in ast.walk(node.test) if isinstance(each, ast.Compare)]
        counted = any(self._counts(each.left) for each in comparisons)
        leaves = isinstance(node.body[-1], (ast.Break, ast.Continue, ast.Return, ast.Raise))
        watched = _does_work(node.body) and not leaves
        self._branch, self._periodic = node if watched else None, False
        self._visit_test(node, may_advance=watched or _does_work(node.orelse))
        periodic, self._branch = self._periodic, None
        self._visit_branches(node)
        if watched and (periodic or counted):
            asked = _gate("asked", node.test, self._place(node), ast.Constant(periodic))
            node.test = ast.copy_location(ast.BoolOp(ast.And(), [asked, node.test]), node.test)
            taken = ast.Expr(_gate("taken", node.test, self._place(node)))
            node.body.insert(0, ast.copy_location(taken, node.test))
        return node

    def _or_due(self, node: ast.expr, branch: ast.If) -> ast.expr:
        self._periodic = True
        due = _gate("due", node, self._place(branch))
        return ast.copy_location(ast.BoolOp(ast.Or(), [due, node]), node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        """`not step % 100`"""
        if not isinstance(node.op, ast.Not):
            return self.generic_visit(node)
        if self._branch and _is_remainder(node.operand) and self._counts(node.operand):
            return self._or_due(node, self._branch)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if _name(node.func) in _DRAWS:
            node.func = _gate("drawing", node.func, node.func, self._exact_place(node))
        return node

    def _as_size(self, value: ast.expr) -> ast.expr:
        """`64 + step // 100` or `size_at(self.step)`. A loop over a range runs its last turn."""
        called = [each.func for each in ast.walk(value) if isinstance(each, ast.Call)]
        parts = [each for each in ast.walk(value) if each not in called]
        if any(isinstance(each, _LAZY) for each in parts):
            return value
        for each in parts:
            if not isinstance(each, ast.expr) or not _STEP_NUMBER.search(_name(each)):
                continue
            loop = self._loops.get(_name(each))
            if _can_be_repeated(each) and not (loop and _is_over_range(loop)):
                return _gate("sized", value, value, each, self._place(value))
        return value

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        names = [*node.targets, getattr(node.value, "func", node.targets[0])]
        is_size = any(_SIZE.search(_name(each)) for each in names)
        self.generic_visit(node)
        if is_size:
            node.value = self._as_size(node.value)
        return node

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        self.generic_visit(node)
        if _SIZE.search(node.arg or ""):
            node.value = self._as_size(node.value)
        return node

    def _as_counter(self, node: ast.expr, bound: ast.expr) -> ast.expr | None:
        """A loop over a range has milestones instead."""
        loops = [self._loops[name] for name in map(_name, ast.walk(node)) if name in self._loops]
        if _is_remainder(node) or any(map(_is_over_range, loops)):
            return None
        if not self._counts(node) or not _can_be_repeated(bound) or _has_name(bound, _LAST_STEP):
            return None
        return _gate("counter", node, node, bound, self._exact_place(node))

    def _with_milestones_around(self, chain: ast.Compare) -> ast.Compare:
        """`40 <= epoch < 60`"""
        low, middle, high = chain.left, *chain.comparators[:2]
        if isinstance(middle, ast.Name) and middle.id in self._loops:
            loop = self._place(self._loops[middle.id])
            chain.left = _gate("milestone", low, low, loop)
            chain.comparators[1] = _gate("milestone", high, high, loop)
        return chain

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """`step % 100 == 0`, `step >= warmup`, or `epoch in schedule`"""
        if len(node.ops) > 1:
            return self._with_milestones_around(node)
        if self._branch and _is_remainder(node.left) and isinstance(node.ops[0], ast.Eq):
            return self._or_due(node, self._branch) if self._counts(node.left) else node
        left, right = node.left, node.comparators[0]
        if self._may_advance and isinstance(node.ops[0], _ORDERS):
            if gate := self._as_counter(left, right):
                node.left = gate
                return node
            if not self._counts(left) and (gate := self._as_counter(right, left)):
                node.comparators[0] = gate
                return node
        if isinstance(left, ast.Call):  # random.random() < 0.1
            node.left = self.visit(left)
        if isinstance(left, ast.BinOp) and isinstance(left.op, ast.Add):  # step + 1
            left = left.left
        if isinstance(left, ast.Name) and left.id in self._loops:
            node.comparators[0] = _gate(
                "milestone", right, right, self._place(self._loops[left.id])
            )
        elif isinstance(right, ast.Name) and right.id in self._loops:
            node.left = _gate("milestone", node.left, node.left, self._place(self._loops[right.id]))
        return node


def _must_lead(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ImportFrom):
        return statement.module == "__future__"
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def compile_with_gates(source: bytes | str, file: str) -> CodeType:
    tree = _Rewriter(file).visit(ast.parse(source, file))
    first = len(list(itertools.takewhile(_must_lead, tree.body)))
    tree.body.insert(first, ast.Import([ast.alias("ophunt.gates", _GATES)]))
    code: CodeType = compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True)
    return code


def apply_to_imports() -> None:
    """The rewritten code never reaches a .pyc file."""
    get_code = SourceFileLoader.get_code

    def get_code_with_gates(loader: Any, name: str) -> CodeType | None:
        if frames.IS_USERS[loader.path]:
            source = loader.get_data(loader.path)
            if _MAY_DRIVE_A_MODEL.search(source):
                try:
                    return compile_with_gates(source, loader.path)
                except RecursionError:
                    pass
        return get_code(loader, name)

    loader_class: Any = SourceFileLoader
    loader_class.get_code = get_code_with_gates
