"""Whether an agent holds recorded tools. Only then does silence mean that it called none."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections import deque
from collections.abc import Iterable
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from bfclkit._util.code_digest import is_library, is_own_module, names_in
from bfclkit.traces.recorder import MARK, WRAPPERS

_MOST_OBJECTS = 200_000
_PLAIN = (str, bytes, int, float, type(None), ModuleType)


def recorded_tools(agent: Any) -> list[Any]:
    """List the wrappers that the agent's attributes, closures and own code refer to."""
    found: list[Any] = []
    seen, queue = {id(agent): agent}, deque([agent])
    while queue and len(found) < len(WRAPPERS) and len(seen) < _MOST_OBJECTS:
        item = queue.popleft()
        if type(item) is FunctionType and MARK in vars(item):
            found.append(item)
            continue
        # An empty cell or slot has no value. Whole modules would lead to everything.
        with contextlib.suppress(AttributeError, ValueError, RuntimeError):
            for part in _parts(item):
                if not issubclass(type(part), _PLAIN) and id(part) not in seen:
                    queue.append(seen.setdefault(id(part), part))
    return found


def _parts(item: Any) -> Iterable[Any]:
    """Yield what an object holds, without running any of its own code."""
    kind = type(item)
    if kind is FunctionType:
        yield from (*(item.__closure__ or ()), item.__defaults__, item.__kwdefaults__)
        yield from () if is_library(item.__code__.co_filename) else _globals_used(item)
    elif issubclass(kind, type):
        if is_own_module(sys.modules.get(item.__module__)):
            yield from (*vars(item).values(), *item.__bases__)
        return
    elif kind is CellType:
        yield item.cell_contents
    elif kind is MethodType:
        yield from (item.__self__, item.__func__)
    elif kind is functools.partial:
        yield from (item.func, item.args, item.keywords)
    elif issubclass(kind, dict):
        yield from list(dict.values(item))
    for base in kind.__mro__:
        if base in (list, tuple, set, frozenset, deque):
            yield from list(base.__iter__(item))
        for slot in vars(base).values() if "__slots__" in vars(base) else ():
            with contextlib.suppress(AttributeError):
                yield slot.__get__(item) if type(slot) is MemberDescriptorType else None
    yield from (kind, object.__getattribute__(item, "__dict__")) if kind.__dictoffset__ else (kind,)


def _globals_used(function: FunctionType) -> Iterable[Any]:
    names = set(names_in(function.__code__))
    for name in names:
        value = function.__globals__.get(name, sys.modules.get(name))
        yield value
        if type(value) is ModuleType and is_own_module(value):
            yield from (vars(value)[attribute] for attribute in names & vars(value).keys())
