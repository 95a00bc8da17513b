"""Calls written as JSON: native tool calls, Hermes blocks, and BFCL's JSON return format."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable
from typing import Any

from bfclkit.core.messages import ToolCall
from bfclkit.parsing.scanner import Undecodable, blocks, end_of_groups


def parse_native_calls(answer: Any) -> list[ToolCall]:
    """Parse `[{"name": "<JSON arguments>"}]`, the form of BFCL's result files."""
    if answer in ("", {}):
        return []
    if not isinstance(answer, list):
        raise Undecodable("the reply has no tool call")
    calls = []
    for entry in answer:
        if not isinstance(entry, dict) or not entry:
            raise Undecodable("an item of the list is not a call")
        name, arguments = next(iter(entry.items()))
        if not isinstance(arguments, str):
            raise Undecodable(f"the arguments of {name} are not JSON text")
        try:
            calls.append(ToolCall(name, json.loads(arguments)))
        except ValueError as error:
            raise Undecodable(f"the arguments of {name} are not valid JSON: {error}") from None
    return calls


def parse_hermes_calls(text: str) -> list[ToolCall]:
    """Parse `<tool_call>` blocks with tags on their own lines, skipping broken JSON."""
    calls = []
    for block in blocks(text, "<tool_call>\n", "\n</tool_call>"):
        try:
            entry = json.loads(block)
        except (ValueError, RecursionError):
            continue
        calls.append(_call(entry, "name", "arguments"))
    return calls


def parse_json_list(text: str) -> list[ToolCall]:
    """Parse `[{"function": ..., "parameters": ...}]` anywhere. Broken JSON is no call."""
    if 0 <= (start := text.find("[")) < (end := text.rfind("]")):
        text = text[start : end + 1]
    head = re.search(r"\[\s*\{", text)
    if head and (end := end_of_groups(text, head.end(), "{}", "]", multiline=True)) >= 0:
        text = text[head.start() : end]
    try:
        entries = json.loads(text)
    except json.JSONDecodeError:
        return []
    if not isinstance(entries, list | dict | str):
        raise Undecodable("it is not a JSON list")
    return [_call(entry, "function", "parameters") for entry in entries if isinstance(entry, dict)]


def _call(entry: Any, name_key: str, arguments_key: str) -> ToolCall:
    if not isinstance(entry, dict) or name_key not in entry or arguments_key not in entry:
        raise Undecodable(f"a call needs the keys {name_key!r} and {arguments_key!r}")
    if not isinstance(entry[name_key], Hashable):
        raise Undecodable("a call's name is not text")
    return ToolCall(str(entry[name_key]), entry[arguments_key])
