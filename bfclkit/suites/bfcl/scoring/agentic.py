"""Judging memory and web search: the last chat message must hold an accepted answer."""

from __future__ import annotations

import re
from typing import Any

from bfclkit._util.text import show
from bfclkit.core.records import Verdict
from bfclkit.suites.bfcl.handlers.decoder import ResultFormat, statements

_IGNORED = str.maketrans("'", '"', ",./-_*^()")


def score_final_message(
    sample: dict[str, Any], answer: Any, result_format: ResultFormat
) -> Verdict:
    if not isinstance(answer, list) or len(answer) != 1:
        return Verdict(False, "agentic:inference_error", "The answer is not a list of one turn.")
    steps = list(answer[0]) if isinstance(answer[0], list | str | dict) else []
    message = next((step for step in reversed(steps) if not statements(step, result_format)), None)
    if not message:
        return Verdict(False, "agentic:no_last_message", "It never answered in words.")
    text = str(message[0] if isinstance(message, list) else message)
    said = _normalised(text)
    accepted = sample["ground_truth"]
    if any(re.search(rf"\b{re.escape(_normalised(option))}\b", said) for option in accepted):
        return Verdict(True)
    reason = f"The last message does not say {' or '.join(map(show, accepted))}."
    return Verdict(False, "agentic:answer_not_found", reason, {"given": show(text)})


def _normalised(text: str) -> str:
    return text.translate(_IGNORED).lower()
