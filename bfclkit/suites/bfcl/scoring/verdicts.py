"""The official verdict on one answer."""

from __future__ import annotations

import re
from typing import Any

from bfclkit._util.text import clip, show
from bfclkit.core.messages import ToolCall
from bfclkit.core.records import Verdict
from bfclkit.parsing.scanner import NoCallFound, NotEvaluated, Undecodable
from bfclkit.suites.bfcl.data.categories import CATEGORIES, split_variant
from bfclkit.suites.bfcl.handlers.decoder import ResultFormat, decode_calls, statements
from bfclkit.suites.bfcl.scoring.matcher import Matcher

DECODER_FAILED = "ast_decoder:decoder_failed"
_WRONG_FORMAT = "ast_decoder:decoder_wrong_output_format"
_IGNORED = str.maketrans("'", '"', ",./-_*^()")


def score(sample: dict[str, Any], answer: Any, result_format: ResultFormat) -> Verdict:
    """Score an answer, given as the `result` of a row in an official result file."""
    kind = CATEGORIES[sample["category"]].kind
    if kind == "calls":
        return _score_calls(sample, answer, result_format)
    if kind == "multi_turn":
        from bfclkit.suites.bfcl.scoring.multi_turn import score_conversation

        return score_conversation(sample, answer, result_format)
    if kind in ("memory", "web_search"):
        return score_final_message(sample, answer, result_format)
    try:
        calls = decode_calls(answer, sample, result_format)
        has_call = bool(calls) and _are_well_formed(calls)
    except NotEvaluated as error:
        has_call = error.would_run  # A call that holds code must not pass for a refusal.
    except Undecodable:
        has_call = False
    if has_call == (kind == "relevance"):
        return Verdict(True)
    if has_call:
        reason = "It made a call, though no function fits the request."
        return Verdict(False, "irrelevance_error:decoder_success", reason)
    return Verdict(False, "relevance_error:decoder_failed", "It made no call, though one fits.")


def _score_calls(sample: dict[str, Any], answer: Any, result_format: ResultFormat) -> Verdict:
    try:
        calls = decode_calls(answer, sample, result_format)
    except Undecodable as error:
        error_type = _WRONG_FORMAT if isinstance(error, NoCallFound) else DECODER_FAILED
        return Verdict(False, error_type, f"No call can be read: {clip(str(error), 300)}.")
    if not _are_well_formed(calls):
        return Verdict(False, _WRONG_FORMAT, "A call's arguments are not an object.")
    category = CATEGORIES[sample["category"]]
    variant, question = split_variant(sample["id"])
    matcher = Matcher(sample["function"], category.language, result_format.spelling)
    return matcher.match(calls, sample["ground_truth"], question if variant else category.name)


def _are_well_formed(calls: list[ToolCall]) -> bool:
    return all(isinstance(call.arguments, dict) for call in calls)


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
