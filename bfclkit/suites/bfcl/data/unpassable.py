"""Samples whose accepted answers contradict what the model is shown, found from the data."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from bfclkit.suites.bfcl.data.categories import CATEGORIES


def flaw_of(sample: dict[str, Any]) -> str | None:
    """Return why no proper answer passes the sample, if that is so."""
    kind = CATEGORIES[sample["category"]].kind
    if kind == "multi_turn":
        return next(_withheld_but_needed(sample), None)
    return next(_contradictions(sample), None) if kind == "calls" else None


def _withheld_but_needed(sample: dict[str, Any]) -> Iterator[str]:
    for offered_at, functions in sample.get("missed_function", {}).items():
        withheld = {function["name"] for function in functions}
        for number, calls in enumerate(sample["ground_truth"][: int(offered_at)], 1):
            for name in withheld.intersection(call.partition("(")[0] for call in calls):
                yield f"Turn {number} needs {name}, which is offered only later."


def _contradictions(sample: dict[str, Any]) -> Iterator[str]:
    functions = sample["function"]
    for expected in sample["ground_truth"]:
        name, accepted = next(iter(expected.items()))
        parameters = next((f for f in functions if f["name"] == name), functions[0])["parameters"]
        needed = [key for key, options in accepted.items() if "" not in options]
        for key in dict.fromkeys([*parameters.get("required", ()), *needed]):
            if problem := _problem(parameters["properties"].get(key), accepted.get(key)):
                yield f"{key!r} must be given, but {problem}."


def _problem(schema: dict[str, Any] | None, options: list[Any] | None) -> str | None:
    if schema is None:
        return "the function has no such parameter"
    if not options:
        return "no value of it is accepted"
    if options == [""] and schema["type"] not in ("array", "tuple"):
        return "only empty text is accepted"
    stays_text = schema["type"] in ("Array", "ArrayList") and _items(schema) == "any"
    if stays_text and all(_holds(option, list, (int, float)) for option in options):
        return "its items are read as text, and the accepted ones are not text"
    if schema["type"] == "HashMap" and all(_holds(option, dict, (str,)) for option in options):
        return "only a single letter of its accepted entry is accepted"
    return None


def _items(schema: dict[str, Any]) -> Any:
    return schema.get("items", {}).get("type")


def _holds(option: Any, container: type, kinds: tuple[type, ...]) -> bool:
    values = option.values() if isinstance(option, dict) else option
    return type(option) is container and any(isinstance(value, kinds) for value in values)
