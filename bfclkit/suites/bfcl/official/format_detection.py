"""Working out the format of a model's result files from the answers in them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from bfclkit.core.errors import InputError
from bfclkit.suites.bfcl.data.benchmark import Sample
from bfclkit.suites.bfcl.handlers.decoder import ResultFormat, steps_by_turn

# Models stray from their format now and then.
_CLEAR_MAJORITY = 0.95
_PROMPTED_CALL = re.compile(r"[\s`]*(?:python\s)?\s*\[?\s*[\w.]+\(")


def detect_format(
    answers: Iterable[tuple[Sample, Any]], model: str, keep_dots: bool
) -> ResultFormat:
    syntaxes: Counter[str] = Counter()
    spellings: Counter[str] = Counter()
    for sample, answer in answers:
        for step in chain.from_iterable(steps_by_turn(sample["category"], answer)):
            if isinstance(step, list) and step and isinstance(step[0], dict):
                syntaxes["fc"] += 1
                spellings.update(_spellings(sample, step[0]))
            elif isinstance(step, str) and "<tool_call>" in step:
                syntaxes["hermes"] += 1
            elif isinstance(step, str) and _PROMPTED_CALL.match(step.rpartition("</think>")[2]):
                syntaxes["prompt"] += 1
        if sample["category"] == "format_sensitivity":
            syntaxes["prompt"] += 1
    # Only native calls are stored as lists; text beside them is what the server failed to parse.
    name = "fc" if syntaxes["fc"] * 2 > syntaxes.total() else _clear_winner(syntaxes)
    if name is None:
        seen = " and ".join(f"{n:,} look like {syntax}" for syntax, n in syntaxes.most_common())
        raise InputError(
            f"Cannot tell the shape of the answers of {model}: {seen or 'none holds a call'}. "
            "Give --format fc, prompt or hermes."
        )
    if name != "fc" or keep_dots or not spellings:
        return ResultFormat(name, keep_dots)
    if (spelling := _clear_winner(spellings)) is None:
        raise InputError(
            f"The answers of {model} spell names both with dots and with underscores. Give "
            "--format fc if the model was shown underscores, and add --keep-dots if it saw dots."
        )
    return ResultFormat("fc", spelling == "dots")


def _spellings(sample: Sample, call: dict[str, Any]) -> Iterator[str]:
    for function in sample["function"]:
        if "." in function["name"]:
            if function["name"] in call:
                yield "dots"
            elif function["name"].replace(".", "_") in call:
                yield "underscores"


def _clear_winner(votes: Counter[str]) -> str | None:
    return next((name for name, n in votes.items() if n >= _CLEAR_MAJORITY * votes.total()), None)
