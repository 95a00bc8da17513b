"""Wire formats: how each protocol writes a request, and how its replies are read."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from bfclkit.core.messages import Message, Reply, Tool

DEFAULT_FORMAT = "chat"
WIRE_FORMATS = {"chat": "ChatCompletions", "responses": "Responses"}
"""By the name that --api takes, which is also its module here, the class of each format."""


class WireFormat(Protocol):
    path: str
    """Where requests go, below the base URL."""

    def body(self, messages: list[Message], tools: list[Tool], fields: dict[str, Any]) -> Any:
        """Return a request, given in the chat form, as this protocol's JSON."""

    def reply(self, payload: dict[str, Any], position: int, repairs: list[str]) -> Reply:
        """Read an answer. `position` is its place in the conversation."""

    def join(self, events: Iterable[Any], repairs: list[str]) -> Any:
        """Return the payload that a stream stands for, or None where it broke off."""


@functools.cache
def wire_format(name: str) -> WireFormat:
    found: WireFormat = getattr(import_module(f"{__name__}.{name}"), WIRE_FORMATS[name])()
    return found
