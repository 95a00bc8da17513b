"""An audit from start to end: ask or read, judge, gate, report."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bfclkit.agents.endpoint import DEFAULT_TIMEOUT
from bfclkit.agents.worker import Worker
from bfclkit.api.auditing.planning import Plan
from bfclkit.api.auditing.stored import AuditRun
from bfclkit.api.execution import execute, restored_if_changed
from bfclkit.api.reporting import write_reports
from bfclkit.api.steering import Steering
from bfclkit.api.subject import EndpointSubject
from bfclkit.auditing.cases import AuditCase
from bfclkit.auditing.narration import Narrator
from bfclkit.auditing.suite import Attempt, AuditSuite
from bfclkit.auditing.workspace import Snapshots, has_workspace
from bfclkit.core import current_folder, jsonio
from bfclkit.core.errors import BfclkitError, ChangedError, MisconfiguredError
from bfclkit.core.files import write_atomically
from bfclkit.core.text import say

MOST_SAMPLES_IN_REPORTS = 1000
"""In those that an audit writes by itself. `bfclkit report` writes them all."""


def carry_out(
    plan: Plan,
    how_to_resume: Callable[[Path], str],
    seed: Callable[[AuditRun], None] = lambda run: None,
) -> AuditRun:
    """`seed` may put records into the new run's journal first."""
    folder = plan.folder or plan.project.new_run(plan.manifest)
    run = AuditRun(folder, plan.manifest)
    has_workspaces = any(map(has_workspace, plan.cases.values()))
    try:
        with (
            current_folder.held(alone=plan.subject is not None and has_workspaces),
            run.journal.appending(plan.redactor),
            restored_if_changed(folder),
        ):
            run.keep(plan.cases, plan.redactor.data(plan.definitions), plan.examples)
            seed(run)
            certain_after = None
            if plan.recorded is None:
                certain_after = _ask(plan, run)
            else:
                _take_in(plan, run)
            _judge(plan, run)
            run.record_verdicts()
            plan.checks.settle(run, certain_after)
    except ChangedError:
        raise
    except (BfclkitError, OSError, KeyboardInterrupt):
        is_paid_for = run.journal.has_replies() or run.judgements.has_replies()
        if plan.folder is None and not is_paid_for:
            shutil.rmtree(folder, ignore_errors=True)
        elif plan.recorded is None:
            say(f"The answers so far are kept. To go on: {how_to_resume(folder)}")
        raise
    if plan.recorded is None and not all(trial.is_settled for trial in run.scorecard.trials):
        say(f"To ask again for what was not answered or not judged: {how_to_resume(folder)}")
    return run


def write_files(plan: Plan, run: AuditRun) -> dict[str, Any]:
    """Returns the summary, with the paths of the reports."""
    summary = run.summary()
    report = {key: summary[key] for key in ("summary", "details")}
    write_atomically(plan.report_path, jsonio.dumps_indented(report))
    summary["evaluation_report_path"] = str(plan.report_path)
    return write_reports(run, plan.project, summary, MOST_SAMPLES_IN_REPORTS)


def _narrator(plan: Plan) -> Narrator:
    return Narrator((lambda line: say(plan.redactor.data(line))) if plan.verbose else None)


def _take_in(plan: Plan, run: AuditRun) -> None:
    assert plan.recorded is not None
    narrator = _narrator(plan)
    for case in plan.cases.values():
        for trial in plan.recorded.of(case):
            run.journal.append(trial)
            for trace in trial.state or () if plan.verbose else ():
                narrator.at(case.id).whole(trace)


def _ask(plan: Plan, run: AuditRun) -> int | None:
    """How many cases it took to be certain of a drop from the baseline, if it was."""
    subject, journal = plan.subject, run.journal
    assert subject is not None
    is_endpoint = isinstance(subject, EndpointSubject)
    suite = AuditSuite(
        cases=plan.cases,
        toolset=plan.toolset,
        max_rounds=run.manifest.identity.get("max_tool_rounds", 1),
        guidance=run.guidance,
        judge_rules=run.verdict_so_far,
        new_caller=lambda: Worker(plan.timeout or DEFAULT_TIMEOUT),
        snapshots=Snapshots(run.place),
        narrator=_narrator(plan),
        runs_tools_together=plan.concurrency is not None,
    )
    jobs = [
        (_attempt(case, repeat, len(journal.steps((case.id, repeat)))), repeat)
        for repeat in range(run.manifest.repeats)
        for case in plan.cases.values()
        if (trial := journal.trials.get((case.id, repeat))) is None
        or trial.state is None
        or trial.unanswerable
    ]
    concurrency = plan.concurrency
    if plan.verbose and concurrency is None:
        concurrency = 1  # Cases told side by side cannot be followed.
    if not is_endpoint and plan.toolset is None and any(map(has_workspace, plan.cases.values())):
        concurrency = 1
    # Verdicts in the journal of a resumed run may be by checks that have since changed.
    steering = Steering(run.manifest, journal, jobs, None if plan.folder else plan.checks.baseline)
    say(f"{run.manifest.label}, in {run.mode} mode. The run is stored in {run.place}")
    failure = execute(
        suite,
        jobs,
        subject,
        run.place,
        run.manifest,
        journal,
        concurrency,
        steering,
        shows_progress=not plan.verbose,
    )
    if isinstance(failure, MisconfiguredError) and not journal.has_replies():
        raise failure
    return steering.certain_after


def _attempt(case: AuditCase, repeat: int, reused: int) -> Attempt:
    # The progress bar can count only what needs no judge.
    return Attempt(
        case.id, case.category, scored=not case.needs_judge, repeat=repeat, reused=reused
    )


def _judge(plan: Plan, run: AuditRun) -> None:
    run.entries()
    if plan.judge is None or not run.judgements.open_questions:
        return
    own = run.judgements.folder
    assert own is not None
    # The code of a judge that is a function may have changed since, under the same name.
    runs = sorted(run.place.parent.iterdir(), reverse=True)
    others = [other / own.relative_to(run.place) for other in runs]
    is_endpoint = isinstance(plan.judge, EndpointSubject)
    run.judgements.settle(
        plan.judge, others if is_endpoint else (), plan.concurrency, plan.redactor
    )
    run.judge_again()
