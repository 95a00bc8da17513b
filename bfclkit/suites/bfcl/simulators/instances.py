"""Fresh instances of the release's simulators, which share nothing with any other."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from bfclkit._util import jsonio
from bfclkit.suites.bfcl.release import loader


def create_simulators(sample: dict[str, Any], scenario: Any = None) -> dict[str, Any]:
    """Create a sample's simulators, by class name. `scenario` replaces their start."""
    long_context = "long_context" in sample["category"]
    simulators = {}
    for name in sample["involved_classes"]:
        simulator = simulators[name] = simulator_class(name)()
        if name in loader.backend_config().STATELESS_CLASSES:
            continue
        initial = sample["initial_config"].get(name, {}) if scenario is None else scenario
        simulator._load_scenario(jsonio.clone(initial), long_context=long_context)
        if long_context and name == "TravelAPI":
            # It has just taken in records that belong to its module.
            simulator.credit_card_list = jsonio.clone(simulator.credit_card_list)
            simulator.booking_record = jsonio.clone(simulator.booking_record)
    return simulators


def simulator_class(name: str) -> Any:
    return getattr(loader.load(loader.backend_config().CLASS_FILE_PATH_MAPPING[name]), name)


@functools.cache
def public_functions(kind: type) -> dict[str, FunctionType]:
    """Return the allow-list of what a model can call."""
    return {
        name: member
        for name, member in vars(kind).items()
        if isinstance(member, FunctionType) and not name.startswith("_")
    }


def bind(function: FunctionType, simulator: Any) -> Callable[..., Any]:
    """Bind a function to a simulator, with its own copy of defaults such as `[]`."""
    if any(isinstance(default, list | dict) for default in function.__defaults__ or ()):
        defaults = copy.deepcopy(function.__defaults__)
        own = FunctionType(function.__code__, function.__globals__, argdefs=defaults)
        own.__qualname__ = function.__qualname__
        function = own
    return MethodType(function, simulator)
