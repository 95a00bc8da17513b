"""Thoughts, actions and observations as lines of text."""

from __future__ import annotations

from collections.abc import Callable

from bfclkit._util.text import clip
from bfclkit.suites.audit.checks.findings import call_text
from bfclkit.traces.trace import Call, Trace

_MOST_CHARACTERS = 1000


class Narrator:
    def __init__(self, write: Callable[[str], None] | None, place: str = "") -> None:
        self._write = write
        self._place = place

    def at(self, place: str) -> Narrator:
        return Narrator(self._write, f"[{place}] ")

    def line(self, heading: str, text: str | None) -> None:
        if self._write and text:
            shown = clip(text.strip(), _MOST_CHARACTERS).replace("\n", "\n    ")
            self._write(f"{self._place}{heading}: {shown}")

    def action(self, call: Call) -> None:
        if self._write:
            self.line("Thought", call.thought)
            self.line("Action", call_text(call, _MOST_CHARACTERS))

    def observation(self, call: Call) -> None:
        if call.result is not None:
            self.line("Observation (failed)" if call.failed else "Observation", call.result or "''")

    def whole(self, trace: Trace) -> None:
        for call in trace.calls:
            self.action(call)
            self.observation(call)
        self.line("Answer", trace.output)
