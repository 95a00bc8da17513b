"""The values that BFCL reads from Java and JavaScript source text.

Text that is not a literal of the declared type stays text. BFCL splits on commas and brackets
without minding quotes or nesting, and verdicts depend on that, so this does too.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from bfclkit.parsing.scanner import NotEvaluated, end_of_groups
from bfclkit.parsing.source_calls import unquoted

MAX_COLLECTION_CHARACTERS = 20_000

_BOOLEANS = {"true": True, "false": False}
_WHOLE = r"-?\d+"
_DECIMAL = _WHOLE + r"(?:\.\d+)?"
_SCIENTIFIC = _DECIMAL + r"(?:[eE][+-]?\d+)?"
# A declared type's digits, the suffix that must follow them, and the resulting type.
_Number = tuple[str, str, Callable[[str], Any]]
_JAVA_NUMBERS: dict[str, _Number] = {
    "byte": (_WHOLE, "", int),
    "short": (_WHOLE, "", int),
    "integer": (_WHOLE, "", int),
    "long": (_WHOLE, "[lL]", int),
    "double": (_SCIENTIFIC, "", float),
    "float": (_SCIENTIFIC, "[fF]", float),
}
_JAVASCRIPT_NUMBERS: dict[str, _Number] = {
    "integer": (_WHOLE, "", int),
    "Bigint": (_WHOLE, "n", int),
    "float": (_DECIMAL, "", float),
}
_NEW_LIST = r"new\s+ArrayList<\w*>\("
_NEW_MAP = r"new\s+HashMap<.*?>\s*\(\)"


def java_value(text: str, declared: str | None, item_type: str | None = None) -> Any:
    if declared is None:
        return _untyped_java(text)
    if declared in _JAVA_NUMBERS:
        return _number(text, _JAVA_NUMBERS[declared])
    if declared == "boolean":
        return _BOOLEANS.get(text, text)
    if declared == "Array":
        found = re.search(r"new\s+\w+\[]\s*\{(.*?)}", _bounded(text))
        return [java_value(item, item_type) for item in _split(found[1]) if item] if found else text
    if declared == "ArrayList":
        items = _array_list_items(_bounded(text))
        if items is None:
            return text
        quoted = item_type in ("String", "char")
        return [item[1:-1] if quoted else java_value(item, item_type) for item in items]
    return _hash_map(_bounded(text)) if declared == "HashMap" else text


def javascript_value(text: str, declared: str | None, item_type: str | None = None) -> Any:
    if declared is None:
        return _BOOLEANS.get(text, unquoted(text) if unquoted(text) != text else _untyped(text))
    if declared in _JAVASCRIPT_NUMBERS:
        return _number(text, _JAVASCRIPT_NUMBERS[declared])
    if declared == "Boolean":
        return _BOOLEANS.get(text, text)
    if declared == "array":
        return _javascript_array(_bounded(text.strip()), item_type)
    if declared == "dict":
        return _javascript_object(_bounded(text.strip()))
    return unquoted(text) if declared == "String" else text


def _bounded(text: str) -> str:
    if len(text) > MAX_COLLECTION_CHARACTERS:
        raise NotEvaluated(f"it is longer than {MAX_COLLECTION_CHARACTERS:,} characters")
    return text


def _split(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _number(text: str, spelling: _Number) -> Any:
    digits, suffix, convert = spelling
    found = re.match(f"({digits}){suffix}$", text)
    try:
        return convert(found[1]) if found else text
    except ValueError:
        raise NotEvaluated("it has too many digits") from None


def _untyped(text: str) -> Any:
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return text


def _untyped_java(text: str) -> Any:
    if text.startswith('"') and text.endswith('"'):
        return text[1:-1]
    for declared in ("boolean", "long", "float"):
        if not isinstance(value := java_value(text, declared), str):
            return value
    return _untyped(text)


def _array_list_items(text: str) -> list[str] | None:
    if found := re.search(_NEW_LIST + r"Arrays\.asList\((.+?)\)\)", text):
        return _split(found[1])
    if found := re.search(_NEW_LIST + r"\)\s*\{\{\s*", text):
        end = text.find("}}", found.end() + 1)
        body = text[found.end() : end] if end >= 0 else ""
        return [item.strip() for item in re.findall(r"add\((.+?)\)", body)]
    return [] if re.search(_NEW_LIST + r"\)", text) else None


def _hash_map(text: str) -> Any:
    found = re.search(_NEW_MAP + r"\s*\{", text, re.DOTALL)
    if found is None or (end := text.find("}", found.end())) < 0:
        return {} if re.search(_NEW_MAP, text) else text
    body = text[found.end() : end]
    # Nothing matches past the last parenthesis, and trying would take cubic time.
    entries = re.findall(r'put\("(.*?)",\s*(.*?)\)', body[: body.rfind(")") + 1])
    return {key: _untyped_java(value.strip()) for key, value in entries}


def _javascript_array(text: str, item_type: str | None) -> Any:
    last = "]" if text.startswith("[") else ")"
    head = re.match(r"(?:\[|new\s+Array\()(\s*\[)?", text)
    if head is None:
        return text
    if head[1] and (end := end_of_groups(text, head.end(), "[]", last, multiline=False)) >= 0:
        rows = [row.strip() for row in re.findall(r"\[(.*?)]", text[:end])]
        rows[:1] = [row.removeprefix("[") for row in rows[:1]]
        return [[javascript_value(item, None) for item in _split(row)] for row in rows]
    start = head.start(1) if head[1] else head.end()
    inside, closed, _ = text[start:].partition("\n")[0].partition(last)
    if not closed:
        return text
    return [javascript_value(item, item_type) for item in _split(inside)] if inside.strip() else []


def _javascript_object(text: str) -> Any:
    found = re.match(r"\{(.*?)}", text)
    if found is None:
        return text
    entries = {}
    for key, source in re.findall(r"([^:]+):\s*(.*?)(?:,\s*(?=[^,]+:)|$)", found[1]):
        source = source.strip()
        if source.startswith("[") and source.endswith("]"):
            value = _javascript_array(source, None)
        else:
            value = javascript_value(source.strip("'\"").strip(), None)
        entries[key.strip().strip("'\"")] = value
    return entries
