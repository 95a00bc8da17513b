"""The keys of `config.toml`, which follow from the suites' options."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from bfclkit._util.options import declared
from bfclkit.agents.endpoint.config import Config, Schema
from bfclkit.runner.suite import Suite
from bfclkit.store.project import Project


def open_config(suites: Iterable[Suite], options: Mapping[str, Any]) -> Config:
    """Open the project's `config.toml`, which may hold the keys of every suite."""
    schema: Schema = {}
    for suite in suites:
        kinds = {each.option.config: each.kinds for each in declared(suite.options).values()}
        for place, taken in (kinds | {suite.label_setting: frozenset([str])}).items():
            if place:
                table, key = place.split(".")
                schema.setdefault(table, {})[key] = str if str in taken else next(iter(taken))
    return Config(Project(options.get("project_root")).root, options.get("config"), schema)
