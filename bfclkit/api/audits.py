"""Audits and the lint in Python."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import msgspec

from bfclkit._util.blocking import run_in_thread
from bfclkit._util.options import Unpack
from bfclkit.api.comparison import Comparison
from bfclkit.api.keywords import public_call
from bfclkit.api.results import Results
from bfclkit.api.runs import AgentLike, Agents, run_suite, sweep_suite
from bfclkit.api.suites import SUITES
from bfclkit.runner.junit_file import red_until_done
from bfclkit.runner.options import Source
from bfclkit.suites.audit.options import KIND, AuditKeywords, AuditOptions, CaseSource
from bfclkit.suites.audit.replay import ReplaySuite
from bfclkit.suites.audit.run_data import open_audit
from bfclkit.suites.audit.tools.lint import lint_tools


@public_call()
def audit(
    cases: CaseSource | None = None,
    agent: AgentLike | None = None,
    **options: Unpack[AuditKeywords],
) -> Results:
    """Check an agent's tool use and answers on your own cases, and return its scores.

    Args:
        cases: A JSON, JSON Lines or YAML file, or the same data. By default `config.toml`'s.
        agent: Your own agent. With `tools`, a model: its name, an `Endpoint` or an openai client.
        **options: The flags of `bfclkit audit`. `tools` takes functions, a class or a module of
            them, or definitions. `traces` takes recorded traces, in place of an agent. `judge`
            takes a model or a function, for the checks that are written as prose.

    Returns:
        The results, with a `summary`, and in `details` an entry for each attempt at a case.

    Raises:
        InputError: An argument or a case is wrong.
        EndpointError: The server cannot be used at all.
    """
    return run_suite(SUITES[KIND], agent, {**options, "cases": cases})


async def aaudit(
    cases: CaseSource | None = None,
    agent: AgentLike | None = None,
    **options: Unpack[AuditKeywords],
) -> Results:
    """Do what `audit` does, with its arguments, without blocking the event loop.

    Your async agent and tools run on the loop that awaits this. Cancelling keeps the answers.
    """
    return await run_in_thread(lambda: audit(cases, agent, **options))


@public_call()
def sweep(
    agents: Agents, cases: CaseSource | None = None, **options: Unpack[AuditKeywords]
) -> Comparison:
    """Audit several models or agents on the same cases, and compare each with the first.

    For BFCL, use `BFCLEvaluationTool.sweep`.

    Args:
        agents: A list of what `audit` takes as its `agent`, or a dict of those by label.
        cases: As for `audit`.
        **options: As for `audit`.

    Returns:
        The comparison, with each audit's summary in `runs`, and in `failed` those that gave no
        answer. A dry run gives the forecasts by label.
    """
    return sweep_suite(SUITES[KIND], agents, {**options, "cases": cases})


@public_call()
def replay(
    run: Source,
    from_step: int | str,
    agent: AgentLike | None = None,
    **options: Unpack[AuditOptions],
) -> Results:
    """Audit again from one step on, as a new run. The steps before it are reused, and not run.

    Args:
        run: An audit's results, folder, name or label.
        from_step: The step's number from 1, or its name.
        agent: By default the run's, if the command line named it.
        **options: As for `audit`. `cases` gives edited ones.
    """
    with red_until_done(None if options.get("dry_run") else options.get("junit")):
        suite = ReplaySuite(open_audit(run, options.get("project_root")), from_step)
        return run_suite(suite, *suite.with_defaults(agent, options), suite.source)


@public_call()
def lint(tools: Any, ignore: Iterable[str] = ()) -> list[dict[str, Any]]:
    """Find what may mislead a model in the definitions of tools.

    Args:
        tools: As for `audit`.
        ignore: The names of rules to leave out.

    Returns:
        The findings, each with its `tool`, `parameter`, `rule` and `message`.
    """
    return [msgspec.structs.asdict(finding) for finding in lint_tools(tools, ignore)]
