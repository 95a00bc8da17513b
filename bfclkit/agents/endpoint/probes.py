"""Small requests that show what a server does with any request."""

from __future__ import annotations

import secrets

from bfclkit.core.messages import Message, Tool

SAY_OK = "Say OK."
ASK_WEATHER = "What is the weather in Paris?"
WEATHER_TOOL: Tool = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Get the current weather in one city.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string", "description": "The name of the city."}},
            "required": ["city"],
        },
    },
}


def probe_request(question: str, with_tool: bool) -> tuple[list[Message], list[Tool]]:
    """Return a probe's messages and tools. No two are equal, so that no cache can answer one."""
    content = f"{question} (Check {secrets.randbelow(10**6)}.)"
    return [{"role": "user", "content": content}], [WEATHER_TOOL] if with_tool else []
