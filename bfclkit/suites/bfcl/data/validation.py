"""Checks that a sample from outside the release can be asked and scored, before it is paid for."""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec import Struct

from bfclkit.core.errors import InputError, suggest
from bfclkit.suites.bfcl.data.categories import CATEGORIES, TYPES


class _Message(Struct):
    role: str
    content: str


class _Parameters(Struct):
    properties: dict[str, dict[str, Any]]
    required: list[str] = []


class _Function(Struct):
    name: str
    description: str
    parameters: _Parameters


class _Sample(Struct):
    id: str
    category: str
    question: list[list[_Message]]
    function: list[_Function]


class _CallSample(_Sample):
    ground_truth: list[dict[str, dict[str, list[Any]]]]


class _MultiTurnSample(_Sample):
    ground_truth: list[list[str]]
    involved_classes: list[str]
    initial_config: dict[str, Any]


class _WebSample(_Sample):
    ground_truth: list[str]


class _MemorySample(_WebSample):
    scenario: str


_FORMS: dict[str, type[_Sample]] = {
    "calls": _CallSample,
    "multi_turn": _MultiTurnSample,
    "web_search": _WebSample,
    "memory": _MemorySample,
}


def check_sample(sample: dict[str, Any], place: str) -> None:
    name = str(sample.get("category"))
    if name not in CATEGORIES:
        raise InputError(f"{place}: there is no category {name!r}. {suggest(name, CATEGORIES)}")
    category = CATEGORIES[name]
    try:
        parsed = msgspec.convert(sample, _FORMS.get(category.kind, _Sample))
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: not a {name} sample with its answer: {error}") from None
    if not parsed.question or not parsed.question[0]:
        raise InputError(f"{place}: the question is empty.")
    if isinstance(parsed, _CallSample):
        _check_expected_calls(parsed, category.language, place)


def _check_expected_calls(sample: _CallSample, language: str, place: str) -> None:
    functions = {function.name: function for function in sample.function}
    if not sample.ground_truth or not functions or not all(sample.ground_truth):
        raise InputError(f"{place}: it needs at least one function and one expected call.")
    for expected in sample.ground_truth:
        name = next(iter(expected))
        if name not in functions and len(functions) > 1:
            raise InputError(f"{place}: the answer calls {name!r}. {suggest(name, functions)}")
        properties = functions.get(name, sample.function[0]).parameters.properties
        for parameter in expected[name].keys() & properties.keys():
            declared = str(properties[parameter].get("type"))
            if declared not in TYPES[language]:
                raise InputError(
                    f"{place}: {parameter} has the type {declared!r}, which BFCL cannot judge. "
                    f"Use one of: {', '.join(TYPES[language])}."
                )
