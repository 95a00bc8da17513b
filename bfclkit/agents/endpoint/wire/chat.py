"""The Chat Completions wire format."""

from __future__ import annotations

from typing import Any

from bfclkit.agents.endpoint.wire.chat_stream import join_chunks
from bfclkit.agents.endpoint.wire.replies import read_completion
from bfclkit.core.messages import Message, Tool


class ChatCompletions:
    path = "chat/completions"

    def body(self, messages: list[Message], tools: list[Tool], fields: dict[str, Any]) -> Any:
        body = {"messages": messages, **fields}
        if tools:  # Several servers refuse an empty list.
            body["tools"] = tools
        return body

    reply = staticmethod(read_completion)
    join = staticmethod(join_chunks)
