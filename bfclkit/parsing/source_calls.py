"""Calls written as Java or JavaScript, `f(a=1)`. Every argument stays source text."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

from bfclkit.core.messages import ToolCall
from bfclkit.parsing.scanner import NoCallFound, NotEvaluated, Undecodable

# Recovering from syntax errors can take tree-sitter more than linear time.
MAX_SOURCE_CHARACTERS = 50_000

Node = Any
_JAVA_VERBATIM = {
    "identifier",
    "class_literal",
    "type_identifier",
    "method_invocation",
    "string_literal",
    "character_literal",
}


def parse_java_call(source: str) -> list[ToolCall]:
    """Return the first call in `source`."""

    def text(node: Node) -> str:
        # BFCL cuts characters at byte offsets, which garbles what follows non-ASCII text.
        return source[node.start_byte : node.end_byte]

    def respelled(node: Node) -> str:
        if node.type in _JAVA_VERBATIM or not node.child_count:
            return text(node)
        field = node.child_by_field_name
        if node.type == "array_creation_expression":
            if field("value") is None:
                raise Undecodable("an array is created without its items")
            return f"new {respelled(field('type'))}[]{respelled(field('value'))}"
        if node.type == "object_creation_expression":
            parts = [part for part in field("arguments").children if part.type not in "(,)"]
            return f"new {respelled(field('type'))}({', '.join(map(respelled, parts))})"
        return "".join(map(respelled, node.children))

    def value(node: Node) -> str:
        quoted = node.type in ("string_literal", "character_literal")
        return text(node)[1:-1] if quoted else respelled(node)

    for node in _descendants(_parse("java", source)):
        if node.type == "method_invocation":
            field = node.child_by_field_name
            name = ".".join(text(part) for part in (field("object"), field("name")) if part)
            unnamed = ("identifier", "class_literal")
            return [ToolCall(name, _arguments(field("arguments"), unnamed, text, value))]
    raise NoCallFound("it holds no method call")


def parse_javascript_call(source: str) -> list[ToolCall]:
    """Return the first statement of `source` that is a call."""

    def text(node: Node) -> str:
        return str(node.text, "utf-8")

    def value(node: Node) -> str:
        return unquoted(text(node))

    for statement in _parse("javascript", source).children:
        for node in statement.children if statement.type == "expression_statement" else ():
            if node.type == "call_expression":
                callee, arguments = node.children[:2]
                unnamed = ("identifier", "true")
                return [ToolCall(text(callee), _arguments(arguments, unnamed, text, value))]
    raise NoCallFound("it holds no function call")


def unquoted(text: str) -> str:
    return text[1:-1] if text[:1] in ("'", '"') and text.endswith(text[0]) else text


def _arguments(
    parent: Node,
    unnamed_types: tuple[str, ...],
    text: Callable[[Node], str],
    value: Callable[[Node], str],
) -> dict[str | None, str]:
    arguments: dict[str | None, str] = {}
    for node in parent.children:
        if node.type == "assignment_expression":
            name, given = text(node.children[0]), node.children[2]
        elif node.type in unnamed_types:
            name, given = None, node
        else:
            continue
        if name in arguments:
            raise Undecodable(f"{name} is given twice" if name else "arguments have no names")
        arguments[name] = value(given)
    return arguments


def _parse(language: str, source: str) -> Node:
    if len(source) > MAX_SOURCE_CHARACTERS:
        raise NotEvaluated(f"it is longer than {MAX_SOURCE_CHARACTERS:,} characters")
    root = _parser_maker(language)().parse(source.encode()).root_node
    # A token that is only missing, such as the last semicolon, is no error to BFCL.
    if root.has_error and any(node.type == "ERROR" for node in _descendants(root)):
        raise Undecodable(f"it is not valid {'Java' if language == 'java' else 'JavaScript'}")
    return root


def _descendants(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.children))


@functools.cache
def _parser_maker(language: str) -> Callable[[], Any]:
    tree_sitter: Any = importlib.import_module("tree_sitter")
    grammar = importlib.import_module(f"tree_sitter_{language}").language()
    if hasattr(tree_sitter.Parser, "language"):
        return functools.partial(tree_sitter.Parser, tree_sitter.Language(grammar))

    def parser_of_version_0_21() -> Any:
        parser = tree_sitter.Parser()
        parser.set_language(tree_sitter.Language(grammar, language))
        return parser

    return parser_of_version_0_21
