"""A notebook as top-level statements, and the few of them that one answer needs."""

import __future__

import ast
import dis
import linecache
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from types import CodeType

from IPython.core.inputtransformer2 import TransformerManager

_RUNS_ITS_BODY = re.compile(r"\A\s*%%(time|capture|prun)\b.*")


@dataclass(frozen=True)
class Statement:
    cell: int
    node: ast.stmt
    code: CodeType
    reads: set[str]  # global names, also from inside the functions that it defines
    binds: set[str]
    changes: set[str]  # as in `table[2] = 12.7` or `table.append(12.7)`

    @property
    def checks(self) -> set[str]:
        """The names that it passes to `teach.check`."""
        return {
            argument.id
            for call in ast.walk(self.node)
            if isinstance(call, ast.Call) and getattr(call.func, "attr", getattr(call.func, "id", "")) == "check"
            for argument in call.args
            if isinstance(argument, ast.Name) and not isinstance(self.node, ast.FunctionDef | ast.ClassDef)
        }

    @property
    def is_blank(self) -> bool:
        """Whether it is an exercise as the student copy leaves it."""
        if not isinstance(self.node, ast.FunctionDef):
            return False
        body = self.node.body[bool(ast.get_docstring(self.node)) :]
        return [ast.unparse(line) for line in body] == ["raise NotImplementedError"]


def parse(cells: Sequence[str]) -> tuple[list[Statement], dict[int, str]]:
    """The statements of the cells that are valid Python, and for each other cell its error."""
    statements, errors = [], {}
    for number, source in enumerate(cells):
        name = f"<code cell {number + 1}>"
        try:
            python = TransformerManager().transform_cell(_RUNS_ITS_BODY.sub("", source))
            statements += [_statement(number, node, name) for node in ast.parse(python, name).body]
        except Exception as error:  # IPython's tokeniser and the compiler each have several kinds
            errors[number] = f"{type(error).__name__}: {error}"
        else:
            linecache.cache[name] = (len(python), None, python.splitlines(keepends=True), name)  # for the hints
    return statements, errors


def needed_for(name: str, statements: Sequence[Statement], given: Collection[str]) -> list[Statement]:
    """The statements that define `name` and everything that it reads, in order. `given` names need no definition."""
    usable = [statement for statement in statements if not (statement.is_blank or statement.checks & {name, *given})]
    # A call such as `torch.save(…)` does not change `torch`.
    imported = {bound for s in usable if isinstance(s.node, ast.Import | ast.ImportFrom) for bound in s.binds}
    wanted = {name, "*"}
    while True:
        chosen = [s for s in usable if (s.binds | (s.changes - imported - {name})) & wanted]
        reads = {read for statement in chosen for read in statement.reads if read not in given}
        if reads <= wanted:
            return chosen
        wanted |= reads


def _statement(cell: int, node: ast.stmt, filename: str) -> Statement:
    # Annotations are left unevaluated, so no answer depends on them.
    code = compile(ast.Module([node], []), filename, "exec", __future__.annotations.compiler_flag)
    reads = {op.argval for op in _operations(code) if op.opname in ("LOAD_NAME", "LOAD_GLOBAL")}
    binds = {op.argval for op in dis.get_instructions(code) if op.opname in ("STORE_NAME", "STORE_GLOBAL")}
    if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
        binds.add("*")
    return Statement(cell, node, code, reads, binds, set(_changed(node)))


def _operations(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _operations(constant)


def _changed(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return
    target = None
    if isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
        target = node.value
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and isinstance(node.value.func, ast.Attribute):
        target = node.value.func.value
    if isinstance(target, ast.Name):
        yield target.id
    for child in ast.iter_child_nodes(node):
        yield from _changed(child)
