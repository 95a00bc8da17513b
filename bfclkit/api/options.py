"""Checks of the options that BFCL runs and audits share."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from bfclkit.agents.endpoint import Endpoint
from bfclkit.core.code_digest import is_edited
from bfclkit.core.errors import InputError, suggest
from bfclkit.engine.journal import Journal
from bfclkit.engine.manifest import Manifest


def check_count(name: str, value: Any, least: int = 1) -> None:
    if value is not None and (not hasattr(value, "__index__") or value < least):
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")


def check_label(label: str | None) -> None:
    if label is not None and not label.strip():
        raise InputError("The label is empty. Give --model-name some text, or leave it out.")


def take_endpoint(options: dict[str, Any], known: Collection[str]) -> Endpoint:
    """Takes `timeout` out of keyword options, and refuses those that are not `known`."""
    endpoint = Endpoint(timeout=options.pop("timeout", None))
    for name in options.keys() - known:
        if hasattr(endpoint, name):
            raise InputError(f"{name} is a setting of the model: give Endpoint({name}=...).")
        raise InputError(f"There is no option {name!r}. {suggest(name, sorted(known))}")
    return endpoint


def continued(
    folder: Path, earlier: Manifest, now: Manifest, other_differences: Sequence[str] = ()
) -> Manifest:
    """The manifest of a resumed run, whose answers are asked for as they were before."""
    differences = earlier.differences(now.identity)
    if earlier.label != now.label:
        differences.append(f"the label was {earlier.label!r}, and is now {now.label!r}")
    caveats = list(earlier.caveats)
    if _is_edited(earlier.options, now.options, caveats):
        journal = Journal(folder)
        if _has_more_to_ask(now, journal):
            differences += [
                "the code of the agent or its tools has changed"
            ] * journal.has_replies()
        else:  # The answers stay those of the earlier code.
            now.options |= {name: earlier.options.get(name) for name in ("code", "agent_code")}
    if differences := [*differences, *other_differences]:
        raise InputError(
            f"Cannot resume {folder}: {'; '.join(differences)}. Answers made under different "
            "settings are never mixed. Use the run's settings, or leave --resume out."
        )
    if (before := earlier.options.get("base_url")) != now.options.get("base_url"):
        caveats.append(f"Earlier answers of this run came from {', '.join(before or ())}.")
    if (before := earlier.options.get("headers")) != now.options.get("headers"):
        caveats.append(f"Earlier requests of this run had other headers: {before or 'none'}.")
    return msgspec.structs.replace(
        now,
        created=earlier.created,
        changes=earlier.changes,
        caveats=list(dict.fromkeys(caveats)),
        served_models=earlier.served_models,
        served_weights=earlier.served_weights,
        open_gates=list(dict.fromkeys([*earlier.open_gates, *now.open_gates])),
    )


def _has_more_to_ask(manifest: Manifest, journal: Journal) -> bool:
    keys = itertools.product(itertools.chain(*manifest.planned.values()), range(manifest.repeats))
    return any(
        trial is None or trial.unanswerable or (trial.verdict is None and trial.state is None)
        for trial in map(journal.trials.get, keys)
    )


def _is_edited(earlier: Mapping[str, Any], now: Mapping[str, Any], caveats: list[str]) -> bool:
    if not earlier.get("code") or not now.get("code"):
        return earlier.get("agent_code") != now.get("agent_code")  # All that format 1 knows.
    if (verdict := is_edited(earlier["code"], now["code"])) is None:
        caveats.append(
            "Earlier answers came from another Python, so edits to the code may not show."
        )
    return bool(verdict)
