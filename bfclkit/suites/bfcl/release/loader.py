"""Loads modules of the release privately, with stand-ins for their heavy or untidy imports.

Nothing enters `sys.modules`, so that an installed `bfcl_eval` is left alone.
"""

from __future__ import annotations

import builtins
import copy
import functools
import json
import marshal
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import ModuleType, SimpleNamespace
from typing import Any

import msgspec

from bfclkit.suites.bfcl.release import pinned

SIMULATORS = "bfcl_eval.eval_checker.multi_turn_eval.func_source_code"


class _Unused:
    """For modules whose names are imported, but serve only code that bfclkit never calls."""

    __all__: tuple[str, ...] = ()

    def __getattr__(self, name: str) -> None:
        return None


class _MemoryBase:
    """Takes the snapshot from the scenario, where the release would read a file."""

    def _prepare_snapshot(self, scenario: dict[str, Any]) -> Any:
        return scenario["snapshot"]


class _PrivateMpmath:
    """Imported on first use, with a precision that the user's own mpmath does not share."""

    @functools.cached_property
    def mp(self) -> Any:
        import mpmath

        return mpmath.MPContext()

    def log(self, value: Any) -> Any:
        return self.mp.log(value)


def _dumps(value: Any, *, indent: int | None = None) -> str:
    """Do what `json.dumps` does, which on its own indents in slow, pure Python."""
    text = json.dumps(value)
    try:
        return text if indent is None else msgspec.json.format(text, indent=indent)
    except msgspec.DecodeError:
        return json.dumps(value, indent=indent)


def _deepcopy(value: Any) -> Any:
    """Copy a simulator's default state quickly, as it is nearly always plain data."""
    try:
        return marshal.loads(marshal.dumps(value))
    except ValueError:
        return copy.deepcopy(value)


def _vector_store() -> ModuleType:
    from bfclkit.suites.bfcl.release import vector_store

    return vector_store


_STAND_INS: dict[str, Callable[[], object]] = {
    "bfcl_eval.constants.eval_config": _Unused,
    "bfcl_eval.model_handler.parser.java_parser": _Unused,
    "bfcl_eval.model_handler.parser.js_parser": _Unused,
    "bfcl_eval.model_handler.parser.json_parser": _Unused,
    "bfcl_eval.model_handler.parser.xml_parser": _Unused,
    "filelock": _Unused,
    "subprocess": _Unused,
    "tenacity": _Unused,
    "copy": lambda: SimpleNamespace(deepcopy=_deepcopy),
    "json": lambda: SimpleNamespace(dumps=_dumps),
    "mpmath": _PrivateMpmath,
    "faiss": _vector_store,
    "sentence_transformers": _vector_store,
    f"{SIMULATORS}.memory_api_metaclass": lambda: SimpleNamespace(MemoryAPI=_MemoryBase),
}


@functools.cache
def load(name: str) -> Any:
    path = pinned.package_dir().parent.joinpath(*name.split(".")).with_suffix(".py")
    module = ModuleType(name)
    module.__dict__["__builtins__"] = {**vars(builtins), "__import__": _import}
    SourceFileLoader(name, str(path)).exec_module(module)
    return module


def _import(name: str, *arguments: Any, **options: Any) -> Any:
    if name in _STAND_INS:
        return _STAND_INS[name]()
    if name.startswith("bfcl_eval."):
        return load(name)
    return builtins.__import__(name, *arguments, **options)


def backend_config() -> Any:
    return load("bfcl_eval.constants.executable_backend_config")
