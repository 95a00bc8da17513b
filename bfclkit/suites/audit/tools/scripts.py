"""The results that a case gives in a tool's place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from bfclkit.suites.audit.cases.format import ScriptedResult
from bfclkit.suites.audit.checks.values import differing
from bfclkit.traces.trace import ERROR_PREFIX, Call, text_of


class Script:
    """For one step. The first entry that matches, and is not used up, answers a call."""

    def __init__(self, entries: Sequence[ScriptedResult]) -> None:
        self._entries = entries
        self._uses: Counter[int] = Counter()

    def take(self, call: Call) -> str | None:
        for index, entry in enumerate(self._entries):
            is_left = entry.times is None or self._uses[index] < entry.times
            is_for_tool = is_left and entry.tool_name == call.name
            if is_for_tool and not differing(entry.params, call.arguments):
                self._uses[index] += 1
                if entry.error is None:
                    return text_of(entry.result)
                return f"{ERROR_PREFIX} {entry.error.removeprefix(ERROR_PREFIX).lstrip()}"
        return None
