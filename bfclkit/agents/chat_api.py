"""The Chat Completions wire format."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from bfclkit.agents.chat_stream import join_chunks
from bfclkit.agents.replies import read_completion
from bfclkit.core.messages import Message, Reply, Tool


class ChatApi:
    path = "chat/completions"

    def body(self, messages: list[Message], tools: list[Tool], fields: dict[str, Any]) -> Any:
        body = {"messages": messages, **fields}
        if tools:  # Several servers refuse an empty list.
            body["tools"] = tools
        return body

    def reply(self, payload: dict[str, Any], position: int, repairs: list[str]) -> Reply:
        return read_completion(payload, position, repairs)

    def join(self, events: Iterable[Any], repairs: list[str]) -> Any:
        """Return the payload that a stream stands for, or None where it broke off."""
        return join_chunks(events, repairs)
