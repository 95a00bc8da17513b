"""`audit`, `replay` and `lint` in Python."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import Any

import msgspec

from bfclkit.api.auditing.planning import AuditOptions, load_tools, plan_audit
from bfclkit.api.auditing.recorded import TraceSource
from bfclkit.api.auditing.replaying import replay_audit
from bfclkit.api.auditing.running import carry_out, write_files
from bfclkit.api.auditing.stored import AuditRun
from bfclkit.api.junit_file import red_until_done
from bfclkit.api.opening import Source
from bfclkit.api.options import take_endpoint
from bfclkit.api.results import Results, results_of
from bfclkit.auditing.case_files import CaseSource
from bfclkit.auditing.lint import RULES, Finding, lint_definitions
from bfclkit.core import current_folder
from bfclkit.core.collector import collector_relaxed
from bfclkit.core.errors import InputError, suggest
from bfclkit.core.text import say
from bfclkit.report.wording import problem_lines

_OPTIONS = {f.name for f in dataclasses.fields(AuditOptions)} - {"endpoint", "agent_reference"}


def audit(
    cases: CaseSource | None = None,
    agent: Any = None,
    *,
    tools: Any = None,
    traces: TraceSource | None = None,
    judge: Any = None,
    **options: Any,
) -> Results:
    """Scores the tool use and the output of an agent on your own cases.

    Give your own `agent`; or `tools`, with a model's name or an `Endpoint` as `agent`; or recorded
    `traces`. `options` are the command line's: `repeats`, `resume`, `verbose`, `fail_under`, ...
    """
    given = {"cases": cases, "agent": agent, "tools": tools, "traces": traces, "judge": judge}
    relaxed = contextlib.nullcontext() if traces is None else collector_relaxed()
    with relaxed, red_until_done(options.get("junit")):
        with current_folder.held():
            plan = plan_audit(options_from(given | options))
        run = carry_out(plan, lambda folder: f"call this again with resume={str(folder)!r}")
        return _results(run, write_files(plan, run))


def replay(run: Source, from_step: int | str, agent: Any = None, **options: Any) -> Results:
    """A new run that reuses the steps before `from_step`, and runs none of their tools again."""
    with red_until_done(options.get("junit")):
        plan, new = replay_audit(
            run,
            from_step,
            options_from({"agent": agent, **options}),
            lambda _, folder: (
                f"call audit with the same agent or tools, and resume={str(folder)!r}"
            ),
        )
    return _results(new, write_files(plan, new))


def lint(tools: Any, ignore: Iterable[str] = ()) -> list[dict[str, Any]]:
    """The findings on tools' definitions, each with `tool`, `parameter`, `rule` and `message`."""
    return [msgspec.structs.asdict(finding) for finding in findings_on(tools, ignore)]


def findings_on(tools: Any, ignore: Iterable[str]) -> list[Finding]:
    ignored = [ignore] if isinstance(ignore, str) else list(ignore)
    for rule in set(ignored).difference(RULES):
        raise InputError(f"There is no rule {rule!r}. {suggest(rule, RULES)}")
    return [f for f in lint_definitions(load_tools(tools).definitions) if f.rule not in ignored]


def options_from(given: dict[str, Any]) -> AuditOptions:
    endpoint = take_endpoint(given, _OPTIONS)
    return AuditOptions(**given, endpoint=endpoint)


def _results(run: AuditRun, summary: dict[str, Any]) -> Results:
    for line in problem_lines(summary):
        say(line)
    return results_of(run, summary)
