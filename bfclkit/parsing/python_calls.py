"""Calls written as Python: `[f(a=1), g(b="x")]`."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

from bfclkit.core.messages import ToolCall
from bfclkit.parsing.expressions import Evaluator, parse_expression
from bfclkit.parsing.scanner import Undecodable


def parse_python_calls(text: str, constants: Mapping[str, Any] | None = None) -> list[ToolCall]:
    """Parse as BFCL does: positional arguments are dropped, and a bare name is text.

    `constants` gives values to some bare names instead.
    """
    reader = _Reader(constants or {})
    return [reader.call(node) for node in call_nodes(text)]


def call_nodes(text: str) -> list[Any]:
    tree = parse_expression(text.strip().strip("'"))
    if isinstance(tree, ast.Call):
        return [tree]
    if isinstance(tree, ast.List | ast.Tuple | ast.Set):
        return tree.elts
    raise Undecodable("it is not a list of calls")


class _Reader:
    def __init__(self, constants: Mapping[str, Any]) -> None:
        self._constants = constants
        self._arithmetic = Evaluator()

    def call(self, node: ast.expr) -> ToolCall:
        if not isinstance(node, ast.Call):
            raise Undecodable("an item of the list is not a call")
        parts: list[str] = []
        target = node.func
        while isinstance(target, ast.Attribute):
            parts.append(target.attr)
            target = target.value
        if isinstance(target, ast.Name):
            parts.append(target.id)
        arguments = {keyword.arg: self._value(keyword.value) for keyword in node.keywords}
        return ToolCall(".".join(reversed(parts)), arguments)

    def _value(self, node: ast.expr | None) -> Any:
        match node:
            case ast.Constant(value=value):
                return "..." if value is ... else value
            case ast.List(elts=items):
                return [self._value(item) for item in items]
            case ast.Tuple(elts=items):
                return tuple(self._value(item) for item in items)
            case ast.Dict(keys=keys, values=values):
                return {self._value(k): self._value(v) for k, v in zip(keys, values, strict=True)}
            case ast.Name(id=name):
                return self._constants.get(name, name)
            case ast.UnaryOp(operand=ast.Constant(value=int() | float() | complex() as number)):
                return -number  # BFCL reads every sign as a minus.
            case ast.BinOp():
                return self._arithmetic.value(node)
            case ast.Call(keywords=[]):
                return ast.unparse(node)
            case ast.Call():
                inner = self.call(node)
                return {inner.name: inner.arguments}
            case ast.Subscript(value=container, slice=index):
                return f"{ast.unparse(container)}[{ast.unparse(index)}]"
        raise Undecodable(f"an argument is a Python {type(node).__name__}, which is not a value")
