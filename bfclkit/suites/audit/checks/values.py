"""Whether an argument is the expected one: exactly, or by a matcher such as `{"regex": ...}`."""

from __future__ import annotations

import difflib
import functools
import math
import re
from fractions import Fraction
from typing import Any

from bfclkit._util.text import show

MATCHERS = frozenset(("equals", "tolerance", "contains", "regex", "one_of"))

compiled = functools.cache(re.compile)


class BadValue(Exception):
    def __init__(self, place: str, problem: str) -> None:
        super().__init__(problem)
        self.place = place


def differing(params: dict[str, Any], arguments: Any) -> list[str]:
    """Return the names in `params` that `arguments` lacks, or has another value for."""
    if not isinstance(arguments, dict):
        return list(params)
    return [
        name
        for name, expected in params.items()
        if name not in arguments or not matches(expected, arguments[name])
    ]


def matches(expected: Any, actual: Any, literally: bool = False) -> bool:
    if isinstance(expected, dict):
        if not literally and _is_matcher(expected):
            return _satisfies(expected, actual)
        return (
            isinstance(actual, dict)
            and expected.keys() == actual.keys()
            and all(matches(item, actual[key], literally) for key, item in expected.items())
        )
    if isinstance(expected, list):
        return (
            isinstance(actual, list)
            and len(expected) == len(actual)
            and all(matches(a, b, literally) for a, b in zip(expected, actual, strict=True))
        )
    return bool(expected == actual) and isinstance(expected, bool) == isinstance(actual, bool)


def _is_matcher(expected: dict[str, Any]) -> bool:
    return bool(expected) and expected.keys() <= MATCHERS


def _satisfies(matcher: dict[str, Any], actual: Any) -> bool:
    if "tolerance" in matcher:
        # In decimal, as written: 0.4 is within 0.1 of 0.3, although not in binary.
        if not _is_number(actual) or abs(
            Fraction(str(actual)) - Fraction(str(matcher["equals"]))
        ) > Fraction(str(matcher["tolerance"])):
            return False
    elif "equals" in matcher and not matches(matcher["equals"], actual, literally=True):
        return False
    if "one_of" in matcher and not any(matches(option, actual) for option in matcher["one_of"]):
        return False
    if "regex" in matcher and not (
        (isinstance(actual, str) or _is_number(actual))
        and compiled(matcher["regex"]).search(str(actual))
    ):
        return False
    parts = matcher.get("contains", [])
    return all(_holds(actual, part) for part in (parts if isinstance(parts, list) else [parts]))


def _holds(whole: Any, part: Any) -> bool:
    if isinstance(whole, list):
        return any(matches(part, item) for item in whole)
    if isinstance(whole, dict):
        return isinstance(part, dict) and not differing(part, whole)
    return (
        isinstance(whole, str)
        and (isinstance(part, str) or _is_number(part))
        and str(part) in whole
    )


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def check_expected(expected: Any, place: str) -> None:
    """Raise `BadValue` for a matcher that is misspelt or could never match."""
    if isinstance(expected, list):
        for index, item in enumerate(expected):
            check_expected(item, f"{place}[{index}]")
    elif isinstance(expected, dict) and _is_matcher(expected):
        _check_matcher(expected, place)
    elif isinstance(expected, dict):
        for key, item in expected.items():
            meant = _matcher_meant(key)
            if key in MATCHERS or (meant and len(expected) <= 2):
                stray = next(name for name in (key, *expected) if name not in MATCHERS)
                nearest = _matcher_meant(stray) or ("equals" if "tolerance" in expected else None)
                hint = f"Did you mean {nearest!r}?" if nearest else "Matchers cannot mix with data."
                raise BadValue(
                    place,
                    f"there is no matcher {stray!r}. {hint} "
                    'To expect this very object, write {"equals": {...}}.',
                )
            check_expected(item, f"{place}.{key}")


@functools.lru_cache(maxsize=4096)
def _matcher_meant(key: str) -> str | None:
    return next(iter(difflib.get_close_matches(str(key).lower(), MATCHERS, 1, 0.83)), None)


def _check_matcher(matcher: dict[str, Any], place: str) -> None:
    if "tolerance" in matcher and not (
        _is_number(matcher.get("equals"))
        and _is_number(matcher["tolerance"])
        and matcher["tolerance"] >= 0
    ):
        raise BadValue(
            place, 'write a tolerance with two numbers: {"equals": 3.1, "tolerance": 0.1}.'
        )
    if "regex" in matcher:
        check_regex(matcher["regex"], place)
    if "one_of" in matcher and not (isinstance(matcher["one_of"], list) and matcher["one_of"]):
        raise BadValue(place, "one_of takes a list of at least one value.")
    if matcher.get("contains") in ("", [], {}):
        raise BadValue(place, "contains is empty, so it would check nothing.")
    check_expected(matcher.get("one_of"), f"{place}.one_of")


def check_regex(pattern: Any, place: str) -> None:
    try:
        compiled(pattern)
    except (re.error, TypeError, OverflowError, RecursionError) as error:
        raise BadValue(place, f"{show(pattern)} is not a regular expression: {error}.") from None
