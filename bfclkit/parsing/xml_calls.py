"""Calls written in BFCL's two XML return formats."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

from bfclkit.core.messages import ToolCall
from bfclkit.parsing.expressions import parse_expression
from bfclkit.parsing.scanner import Undecodable, blocks


def _literal(text: str) -> Any:
    return ast.literal_eval(parse_expression(text.lstrip(" \t")))


_READERS: dict[str, Callable[[str], Any]] = {
    "integer": int,
    "float": float,
    "boolean": lambda text: text.lower() == "true",
    "null": lambda text: None,
    **dict.fromkeys(("array", "tuple", "object", "dict"), _literal),
}


def parse_xml_calls(text: str, *, verbose: bool) -> list[ToolCall]:
    """Parse XML calls. A value is an attribute (verbose) or an element's text (concise)."""
    body = next(blocks(text, "<functions>", "</functions>"), None)
    if body is None:
        raise Undecodable("it has no <functions> element")
    # The document starts at its root element, so that it can declare no entities.
    root = ElementTree.fromstring(f"<functions>{body}</functions>")
    calls = []
    for function in root.findall("function"):
        wrapper = function.find("params") if verbose else None
        arguments = {}
        for parameter in (function if wrapper is None else wrapper).findall("param"):
            source = parameter.get("value", "") if verbose else (parameter.text or "").strip()
            name = parameter.get("name") if verbose else _name(parameter)
            arguments[name] = _READERS.get(parameter.get("type", ""), str)(source)
        calls.append(ToolCall(_name(function), arguments))
    return calls


def _name(element: ElementTree.Element) -> str:
    if (name := element.get("name")) is None:
        raise Undecodable(f"a <{element.tag}> has no name")
    return name
