"""Scoring one answer, for people with their own loop or an RL reward."""

from __future__ import annotations

from typing import Any

from bfclkit.core.errors import InputError
from bfclkit.core.records import Verdict
from bfclkit.suites.bfcl.data.categories import CATEGORIES
from bfclkit.suites.bfcl.handlers.codecs import ModeCodec, read_leniently
from bfclkit.suites.bfcl.handlers.decoder import ResultFormat, is_by_turn, steps_by_turn
from bfclkit.suites.bfcl.scoring.diagnosis import score_with_notes

_MESSAGE_KEYS = {"role", "content", "tool_calls", "choices"}


def score_answer(
    sample: dict[str, Any], answer: Any, format: str | None = None, keep_dots: bool = False
) -> Verdict:
    """Return the official verdict on one answer. It runs nothing that the model wrote.

    Args:
        sample: One of `BFCLDataset`'s samples.
        answer: A `result` as in the official files, an assistant message, or its `tool_calls`.
        format: `fc`, `prompt`, `hermes` or, for lenient reading, `agent`. By default text is
            `prompt`, and anything else is `fc`.
        keep_dots: Whether, in `fc` format, functions' names kept their dots.
    """
    if sample.get("category") not in CATEGORIES or "ground_truth" not in sample:
        raise InputError("The sample needs its category and ground_truth, as BFCLDataset gives.")
    is_nested = is_by_turn(sample["category"], answer)
    turns = steps_by_turn(sample["category"], answer)
    if format is None:
        format = "prompt" if all(isinstance(s, str) for t in turns for s in t) else "fc"
    stored = [[_stored(step, sample, format) for step in turn] for turn in turns]
    result_format = ResultFormat("fc") if format == "agent" else ResultFormat(format, keep_dots)
    return score_with_notes(sample, stored if is_nested else stored[0][0], result_format)


def _stored(step: Any, sample: dict[str, Any], format: str) -> Any:
    """Return a step in the form of the official files."""
    if isinstance(step, list) and any(map(_is_tool_call, step)):
        step = {"tool_calls": [c.model_dump() if hasattr(c, "model_dump") else c for c in step]}
    if isinstance(step, dict) and step.get("error"):
        raise InputError("That is a failed request's error, and not an answer to judge.")
    if hasattr(step, "model_dump") or (isinstance(step, dict) and step.keys() & _MESSAGE_KEYS):
        from bfclkit.agents.user.adapters import as_reply

        mode = "prompt" if format == "hermes" else format
        return ModeCodec(sample, mode).stored(as_reply(step, 0))
    return read_leniently(step, sample) if format == "agent" and isinstance(step, str) else step


def _is_tool_call(item: Any) -> bool:
    """Whether this is an item of a message's `tool_calls`, or `{name, arguments}`."""
    if not isinstance(item, dict):
        return hasattr(item, "model_dump")
    has_function = isinstance(item.get("function"), dict) and "name" in item["function"]
    return has_function or ("name" in item and bool(item.keys() & {"arguments", "args"}))
