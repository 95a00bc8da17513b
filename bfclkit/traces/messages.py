"""Lists of messages: OpenAI Chat and Responses, Anthropic, LangChain, pydantic-ai, plain calls.

Each item is recognised by its own shape. One that is not known is refused, as it may be a call.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from bfclkit._util.text import show
from bfclkit.traces.trace import Builder, UnreadableTrace, text_of

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_NAME_KEYS = ("tool_name", "tool", "name")
_ARGUMENT_KEYS = ("arguments", "args", "params", "parameters", "tool_input", "input")
_RESULT_KEYS = ("result", "output", "observation")
_WORDS = ("text", "input_text", "output_text", "refusal")
_ITEMS_WITHOUT_CALLS = ("item_reference", "compaction", "mcp_list_tools", "mcp_approval")


def read_messages(items: Iterable[Any], builder: Builder) -> None:
    for number, item in enumerate(items, 1):
        try:
            _read_item(item, builder)
        except (LookupError, TypeError, AttributeError):
            raise UnreadableTrace(f"item {number} is in no known form: {show(item)}") from None


def _read_item(item: Any, builder: Builder) -> None:
    if isinstance(item, list):
        _read_pair(*item, builder=builder)
    elif "role" in item:
        _read_message(_role(item["role"]), item, builder)
    elif "lc" in item:
        _read_message(_role(item["id"][-1]), item["kwargs"], builder)
    elif "choices" in item:
        _read_message("assistant", item["choices"][0]["message"], builder)
    elif item.get("kind") in ("request", "response"):
        for part in item["parts"]:
            _read_pydantic_part(part, builder)
    elif "type" in item and ("content" in item or "data" in item) and item["type"] != "reasoning":
        _read_message(_role(item["type"]), item.get("data", item), builder)
    elif item.get("type") not in (None, "function", "tool_call"):
        _read_response_item(item, builder)
    else:
        _read_plain_call(item, builder)


def _role(written: str) -> str:
    return _ROLES.get(written) or _ROLES[written.strip().lower().partition("message")[0]]


def _read_pair(first: Any, second: Any, *, builder: Builder) -> None:
    """Read LangChain's (role, text) or (action, observation)."""
    if isinstance(first, str):
        _read_message(_role(first), {"content": second}, builder)
    else:
        _read_plain_call({**first, "result": second}, builder)


def _read_message(role: str, message: dict[str, Any], builder: Builder) -> None:
    content = message["parts"] if "parts" in message else message.get("content")
    if role == "tool":
        failed = message.get("status") == "error" or message.get("is_error") is True
        builder.result(message.get("tool_call_id"), message.get("name"), content, failed)
    elif role == "user":
        if not isinstance(content, list):
            builder.user(text_of(content))
            return
        texts = [_read_block(block, builder) for block in content]
        if None not in texts:  # Words beside results do not start another turn.
            builder.user("\n".join(filter(None, texts)))
    elif role == "assistant":
        _read_assistant(message, content, builder)


def _read_assistant(message: dict[str, Any], content: Any, builder: Builder) -> None:
    if isinstance(thought := message.get("reasoning_content") or message.get("reasoning"), str):
        builder.think(thought)
    extra = message.get("additional_kwargs") or {}
    calls = message.get("tool_calls") or []
    if invalid := message.get("invalid_tool_calls"):
        calls = [*calls, *invalid]
    if not calls:
        legacy = message.get("function_call") or extra.get("function_call")
        calls = extra.get("tool_calls") or ([legacy] if legacy else [])
    if isinstance(content, list):
        # LangChain lists a provider's calls twice: among the blocks, and in tool_calls.
        listed = {call.get("id") for call in calls} - {None}
        for block in content:
            if isinstance(block, str) or (block.get("call_id") or block.get("id")) not in listed:
                builder.say(_read_block(block, builder) or "")
    elif content or message.get("refusal"):
        builder.say(text_of(content or message["refusal"]))
    for call in calls:
        given = call.get("function") or call.get("custom") or call
        builder.call(call.get("id"), given["name"], _first(given, _ARGUMENT_KEYS))


def _read_block(block: Any, builder: Builder) -> str | None:
    """Return a block's text, or None after giving its call or result to the builder."""
    if isinstance(block, str):
        return block
    kind = block.get("type") or ("text" if "text" in block else block["type"])
    if kind.endswith(("tool_use", "tool_call")) or kind == "function_call":
        identifier = block.get("call_id") or block.get("id")
        builder.call(identifier, block["name"], _first(block, _ARGUMENT_KEYS))
        return None
    if kind.endswith("tool_result"):
        content = _first(block, ("content", "output"))
        is_error = isinstance(content, dict) and str(content.get("type")).endswith("_error")
        identifier = block.get("tool_use_id") or block.get("tool_call_id")
        builder.result(identifier, None, content, is_error or bool(block.get("is_error")))
        return None
    if kind in ("thinking", "reasoning"):
        builder.think(text_of(_first(block, ("thinking", "reasoning", "content", "text"))))
        return ""
    if "tool" in kind or "call" in kind:
        raise LookupError
    return text_of(_first(block, ("text", "refusal", "content")) if kind in _WORDS else None)


def _read_response_item(item: dict[str, Any], builder: Builder) -> None:
    kind = item["type"]
    failed = item.get("status") == "failed" or bool(item.get("error"))
    if kind.endswith("_call_output"):
        builder.result(item.get("call_id"), None, item.get("output"), failed)
    elif kind.endswith("_call"):
        # The provider's own tools have no name, and hold their result in the same item.
        name = item.get("name") or kind.removesuffix("_call")
        arguments = _first(item, (*_ARGUMENT_KEYS, "action"))
        if arguments is None:
            arguments = {key: item[key] for key in ("code", "queries") if key in item}
        identifier = item.get("call_id") or item.get("id")
        builder.call(identifier, name, arguments)
        if "call_id" not in item and kind != "function_call":
            result = _first(item, ("error", "output", "outputs", "results"))
            builder.result(identifier, name, result, failed)
    elif kind == "reasoning":
        for part in item.get("summary") or item.get("content") or ():
            builder.think(part["text"])
    elif not kind.startswith(_ITEMS_WITHOUT_CALLS):
        raise LookupError


def _read_pydantic_part(part: dict[str, Any], builder: Builder) -> None:
    kind, identifier = part["part_kind"], part.get("tool_call_id")
    if kind.endswith("tool-call"):
        builder.call(identifier, part["tool_name"], part.get("args"))
    elif kind.endswith("tool-return") or (kind == "retry-prompt" and part.get("tool_name")):
        failed = kind == "retry-prompt" or part.get("outcome") not in (None, "success")
        builder.result(identifier, part["tool_name"], part.get("content"), failed)
    elif kind == "user-prompt":
        builder.user(text_of(part["content"]))
    elif kind == "text":
        builder.say(part["content"])
    elif kind == "thinking":
        builder.think(part["content"])


def _read_plain_call(item: dict[str, Any], builder: Builder) -> None:
    """Read `{"name": ..., "arguments": ..., "result": ...}`, as people log calls."""
    given = item["function"] if isinstance(item.get("function"), dict) else item
    if (name := _first(given, _NAME_KEYS)) is None:
        raise LookupError
    call = builder.call(item.get("id"), name, _first(given, _ARGUMENT_KEYS))
    if not any(key in given for key in _ARGUMENT_KEYS):
        call.arguments = None
    failed = bool(item.get("error") or item.get("failed")) or item.get("success") is False
    if failed or any(key in item for key in _RESULT_KEYS):
        builder.answered(item.get("id"), name)
        call.finish(text_of(_first(item, (*_RESULT_KEYS, "error"))), failed)


def _first(fields: dict[str, Any], keys: Iterable[str]) -> Any:
    for key in keys:
        if fields.get(key) is not None:
            return fields[key]
    return None
