"""Whether an agent holds recorded tools. Only then does silence mean that it called none."""

from __future__ import annotations

import gc
import sys
from collections import deque
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from bfclkit.core.code_digest import is_library
from bfclkit.traces.recorder import MARK

_MOST_OBJECTS = 200_000


def recorded_tools(agent: Any) -> list[Any]:
    """The wrappers that the agent's attributes, closures and own code refer to."""
    found, seen, queue = [], {id(agent)}, deque([agent])
    while queue and len(seen) < _MOST_OBJECTS:
        item = queue.popleft()
        if type(item) is FunctionType and MARK in vars(item):
            found.append(item)
            continue
        for other in _referents(item):
            if gc.is_tracked(other) and id(other) not in seen:
                seen.add(id(other))
                queue.append(other)
    return found


def _referents(item: Any) -> list[Any]:
    """Whole modules are left out: through them, everything refers to everything."""
    kind = type(item)
    if kind is FunctionType:
        own = [] if is_library(item.__code__.co_filename) else list(_globals_used(item))
        return [*(item.__closure__ or ()), item.__defaults__, item.__kwdefaults__, vars(item), *own]
    if issubclass(kind, type):
        is_own = item.__module__ == "__main__" or not _is_installed(
            sys.modules.get(item.__module__)
        )
        return [*vars(item).values(), *item.__bases__] if is_own else []
    return [] if issubclass(kind, (ModuleType, FrameType)) else gc.get_referents(item)


def _is_installed(module: ModuleType | None) -> bool:
    return module is not None and is_library(vars(module).get("__file__"))


def _globals_used(function: FunctionType) -> Iterator[Any]:
    names = set(_names(function.__code__))
    for name in names:
        value = function.__globals__.get(name, sys.modules.get(name))
        yield value
        if type(value) is ModuleType and not _is_installed(value):
            yield from (vars(value)[attribute] for attribute in names & vars(value).keys())


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
