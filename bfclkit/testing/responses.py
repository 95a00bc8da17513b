"""Translates between chat messages, which scripts use, and the server's side of Responses."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from bfclkit._util import jsonio
from bfclkit.core.messages import Message


class ResponsesRequest(dict[str, Any]):
    """A request's body as it came, which also answers `request["messages"]` in the chat form."""

    def __missing__(self, key: str) -> list[Message]:
        if key != "messages":
            raise KeyError(key)
        return chat_messages(self)


def chat_messages(request: dict[str, Any]) -> list[Message]:
    """Return a Responses request's conversation as chat messages."""
    items = request.get("input") or []
    messages: list[Message] = []
    if request.get("instructions"):
        messages.append({"role": "system", "content": request["instructions"]})
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if item.get("type") == "function_call":
            # One reply's text and calls are separate items.
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            function = {"name": item["name"], "arguments": item["arguments"]}
            call = {"id": item["call_id"], "type": "function", "function": function}
            messages[-1].setdefault("tool_calls", []).append(call)
        elif item.get("type") == "function_call_output":
            result = _text(item["output"])
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": result})
        elif "role" in item:
            messages.append({"role": item["role"], "content": _text(item["content"])})
    return messages


def response(message: Message, request: dict[str, Any], tokens: tuple[int, int]) -> dict[str, Any]:
    """Return the response that says `message`. `tokens` counts the input and the output."""
    return {
        "id": "resp_scripted",
        "object": "response",
        "created_at": 0,
        "model": request.get("model"),
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "output": list(_output(message)),
        "parallel_tool_calls": True,
        "tool_choice": request.get("tool_choice", "auto"),
        "tools": request.get("tools", []),
        "usage": {
            "input_tokens": tokens[0],
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": tokens[1],
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": sum(tokens),
        },
    }


def stream(whole: dict[str, Any]) -> bytes:
    """Return the server-sent events that deliver a response."""
    lines = []
    for number, (name, fields) in enumerate(_events(whole)):
        event = {"type": f"response.{name}", "sequence_number": number, **fields}
        lines.append(f"event: response.{name}\ndata: ".encode() + jsonio.dumps(event) + b"\n\n")
    return b"".join(lines)


def _text(content: Any) -> Any:
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content


def _output(message: Message) -> Iterator[dict[str, Any]]:
    if message.get("content") is not None:
        part = {"type": "output_text", "text": _text(message["content"]), "annotations": []}
        fields = {"role": "assistant", "content": [part]}
        yield {"type": "message", "id": "msg_scripted", "status": "completed", **fields}
    for index, call in enumerate(message.get("tool_calls") or ()):
        fields = {"call_id": call.get("id"), **call["function"]}
        yield {"type": "function_call", "id": f"fc_{index}", "status": "completed", **fields}


def _events(whole: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        is_text = item["type"] == "message"
        empty: dict[str, Any] = {"content": []} if is_text else {"arguments": ""}
        begun = item | empty | {"status": "in_progress"}
        yield "output_item.added", {"output_index": index, "item": begun}
        if is_text:
            [part] = item["content"]
            place["content_index"] = 0
            yield "content_part.added", place | {"part": part | {"text": ""}}
            yield "output_text.delta", place | {"delta": part["text"], "logprobs": []}
            yield "output_text.done", place | {"text": part["text"], "logprobs": []}
            yield "content_part.done", place | {"part": part}
        else:
            call = {"name": item["name"], "arguments": item.get("arguments")}
            yield "function_call_arguments.delta", place | {"delta": call["arguments"]}
            yield "function_call_arguments.done", place | call
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": whole}
