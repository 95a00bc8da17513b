"""A new run that takes over the first steps of an earlier one, and asks for the rest again."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from bfclkit.agents.importing import import_object
from bfclkit.api.auditing.planning import AuditOptions, Plan, chosen_cases, is_module, plan_audit
from bfclkit.api.auditing.running import carry_out
from bfclkit.api.auditing.stored import TRACES, AuditRun, open_audit
from bfclkit.api.opening import Source
from bfclkit.auditing.cases import AuditCase
from bfclkit.auditing.toolset import FILE_SUFFIXES
from bfclkit.auditing.workspace import Snapshots
from bfclkit.core.code_digest import is_library
from bfclkit.core.errors import InputError, suggest
from bfclkit.core.records import Step
from bfclkit.core.text import say
from bfclkit.engine.journal import Observed, Replied
from bfclkit.engine.store import project_of


def replay_audit(
    run: Source, step: int | str, options: AuditOptions, how_to_resume: Callable[[Plan, Path], str]
) -> tuple[Plan, AuditRun]:
    source = open_audit(run, options.project_root)
    if source.mode == TRACES:
        raise InputError(f"{source.place} holds recorded traces, so there is nothing to ask again.")
    cases = chosen_cases(options.cases, options.only, source)
    kept = _steps_kept(cases, str(step).strip(), source)
    home = project_of(source.place)
    options = _with_stored_code(options, source.manifest.options)
    if home and options.project_root is None:
        options = replace(options, project_root=home.root)
    plan = plan_audit(options, source, {name: cases[name] for name in kept})
    before, now = source.manifest.identity, plan.manifest.identity
    if now["mode"] != source.mode:
        raise InputError(f"{source.place} ran in {source.mode} mode, and a replay must too.")
    if now.get("max_tool_rounds", 0) < before.get("max_tool_rounds", 0):
        raise InputError("A replay cannot lower max_tool_rounds: the reused steps may need them.")
    plan.manifest.options["replay_of"] = f"{source.place.name}, from step {step}"

    def seed(new: AuditRun) -> None:
        for name, count in kept.items():
            for repeat in range(source.manifest.repeats):
                steps, finished = _first_steps(source.journal.steps((name, repeat)), count)
                if finished < count:
                    say(f"{name} never finished step {finished + 1}, so it is replayed from there.")
                Snapshots(new.place).copy_from(Snapshots(source.place), (name, repeat), len(steps))
                for recorded in steps:
                    new.journal.append(Replied(name, repeat, recorded.reply))
                    if recorded.results is not None:
                        new.journal.append(Observed(name, repeat, recorded.results))

    return plan, carry_out(plan, lambda folder: how_to_resume(plan, folder), seed)


def _steps_kept(cases: dict[str, AuditCase], step: str, source: AuditRun) -> dict[str, int]:
    """For each case that has the step, how many come before it."""
    kept = {}
    for name, case in cases.items():
        names = [own.name for own in case.plan]
        index = names.index(step) if step in names else int(step) - 1 if step.isdecimal() else -1
        if name in source.cases and 0 <= index < len(names):
            requests = [
                [s.user_request for s in c.plan[:index]] for c in (case, source.cases[name])
            ]
            if requests[0] != requests[1]:
                raise InputError(
                    f"A request of {name} before step {step} has changed. Start there."
                )
            kept[name] = index
    if not kept:
        longest = max(len(case.plan) for case in cases.values())
        named = [own.name for case in cases.values() for own in case.steps if own.name]
        hint = f" {suggest(step, dict.fromkeys(named))}" if named and not step.isdecimal() else ""
        raise InputError(f"No case has a step {step!r}. They go from 1 to {longest}.{hint}")
    return kept


def _first_steps(steps: list[Step], count: int) -> tuple[list[Step], int]:
    """The replies of up to `count` finished steps, and how many steps those are."""
    ends = [number for number, step in enumerate(steps, 1) if not step.reply.tool_calls][:count]
    return steps[: ends[-1] if ends else 0], len(ends)


def _with_stored_code(options: AuditOptions, stored: dict[str, Any]) -> AuditOptions:
    if options.tools is None and (reference := stored.get("tools_from")):
        is_file = reference.lower().endswith(FILE_SUFFIXES)
        options = replace(options, tools=reference if is_file else _own_code(reference, "--tools"))
    if options.agent is None and (reference := stored.get("agent_from")):
        agent = import_object(_own_code(reference, "--agent"))
        options = replace(options, agent=agent, agent_reference=reference)
    return options


def _own_code(reference: str, flag: str) -> str:
    """A run may come from anywhere, so it cannot name a library's function to be called."""
    place, name = (reference, "") if is_module(reference) else reference.rsplit(":", 1)
    module = Path(place).stem if place.endswith(".py") else place.partition(".")[0]
    found = importlib.util.find_spec(module) if module.isidentifier() else None
    is_installed = found is not None and found.origin is not None and is_library(found.origin)
    if is_installed or "." in name:
        raise InputError(f"The run names {reference}. If that is right, give it with {flag}.")
    say(f"Using {flag} {reference}, as the run did.")
    return reference
