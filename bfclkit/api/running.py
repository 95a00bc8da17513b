"""A BFCL run from start to end: ask, export, cross-check, report."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bfclkit.api.bfcl_views import BFCLRunView
from bfclkit.api.execution import execute, restored_if_changed
from bfclkit.api.junit_file import red_until_done
from bfclkit.api.planning import Plan, RunOptions, plan_run
from bfclkit.api.publishing import check_officially, publish
from bfclkit.api.reporting import write_reports
from bfclkit.api.steering import Steering
from bfclkit.api.stored import StoredRun
from bfclkit.bfcl.score_files import Judged
from bfclkit.core import current_folder
from bfclkit.core.collector import collector_relaxed
from bfclkit.core.errors import BfclkitError, ChangedError, MisconfiguredError
from bfclkit.core.records import Trial
from bfclkit.core.text import say, show
from bfclkit.engine.journal import Journal, Restarted
from bfclkit.engine.order import longest_first
from bfclkit.engine.scheduler import Job, unfinished

_REQUESTS_WORTH_A_FORECAST = 100
_FEWEST_TO_BE_ALIKE = 5


@dataclass(frozen=True)
class Finished:
    view: BFCLRunView
    summary: dict[str, Any]


@dataclass(frozen=True)
class Forecast:
    samples: int
    prerequisite_conversations: int
    requests: int
    input_tokens: int

    def __str__(self) -> str:
        count = self.prerequisite_conversations
        before = f", after {count:,} unscored memory conversations" if count else ""
        return (
            f"{self.samples:,} samples to ask{before}: about {self.requests:,} requests "
            f"and {self.input_tokens:,} input tokens."
        )


@collector_relaxed()
def run_bfcl(
    agent: Any, options: RunOptions, how_to_resume: Callable[[Path], str]
) -> Finished | Forecast:
    """A dry run gives its forecast."""
    with current_folder.held(), red_until_done(None if options.dry_run else options.junit):
        return _run(plan_run(agent, options), options, how_to_resume)


def _run(
    plan: Plan, options: RunOptions, how_to_resume: Callable[[Path], str]
) -> Finished | Forecast:
    cases, repeats = longest_first(plan.suite.cases), plan.manifest.repeats
    if options.dry_run:
        ended = Journal(plan.folder).trials if plan.folder else {}
        return _forecast(plan, unfinished(cases, repeats, ended))

    folder = plan.folder or plan.project.new_run(plan.manifest)
    run = StoredRun(folder, plan.manifest)
    try:
        with run.journal.appending(plan.redactor), restored_if_changed(folder):
            run.manifest.save(folder)
            run.keep_samples(plan.suite.samples.values())
            jobs = unfinished(cases, repeats, run.journal.trials)
            say(f"{run.manifest.label}, in {run.mode} mode. The run is stored in {folder}")
            if sum(case.expected_requests for case, _ in jobs) >= _REQUESTS_WORTH_A_FORECAST:
                say(str(_forecast(plan, jobs)))
            steering = Steering(
                run.manifest, run.journal, jobs, plan.checks.baseline, plan.stages, plan.threshold
            )
            failure = execute(
                plan.suite,
                jobs,
                plan.subject,
                folder,
                run.manifest,
                run.journal,
                options.concurrency,
                steering,
                plan.cluster,
            )
            if isinstance(failure, MisconfiguredError) and not run.journal.has_replies():
                raise failure
            _withdraw_blanks(run)
            # A run without one answer must not replace the official files of a real one.
            if run.journal.has_replies() and run.scorecard.overall.errors < len(
                run.scorecard.trials
            ):
                exported = publish(run, plan.project, spares_fuller=True)
                _warn_of_one_reply(run, exported)
                if options.official:
                    check_officially(run, exported)
            view = BFCLRunView(run)
            plan.checks.settle(view, steering.certain_after)
        finished = Finished(view, write_reports(view, plan.project))
    except ChangedError:
        raise
    except (BfclkitError, OSError, KeyboardInterrupt):
        if plan.folder is None and not run.journal.has_replies():
            shutil.rmtree(folder, ignore_errors=True)
        else:
            say(f"The answers so far are kept. To go on: {how_to_resume(folder)}")
        raise
    if not all(trial.is_settled for trial in run.scorecard.trials):
        say(f"To ask again for what was refused or ended in an error: {how_to_resume(folder)}")
    return finished


def _warn_of_one_reply(run: StoredRun, exported: Sequence[Judged]) -> None:
    """An agent that returns its own error message would pass all of irrelevance."""
    first = exported[0].answer if len(exported) >= _FEWEST_TO_BE_ALIKE else []
    if not isinstance(first, list) and all(row.answer == first for row in exported):
        run.warn(f"Every reply is {show(first)}. Check that the model is really being asked.")


def _withdraw_blanks(run: StoredRun) -> None:
    """Turn an agent's replies into errors, if all are blank and would earn points for that."""
    trials = list(run.journal.trials.values())
    if not run.journal.has_real_answers and any(trial.verdict for trial in trials):
        for trial in trials:
            run.journal.append(Restarted(trial.id, trial.repeat))
            error = trial.error or "Every reply of the agent is blank."
            run.journal.append(Trial(trial.id, trial.category, trial.repeat, error=error))


def _forecast(plan: Plan, jobs: Sequence[Job]) -> Forecast:
    tokens = {case: plan.suite.input_tokens(case) for case in {case for case, _ in jobs}}
    scored = sum(case.scored for case, _ in jobs)
    total = sum(tokens[case] for case, _ in jobs)
    return Forecast(
        scored,
        len(jobs) - scored,
        sum(case.expected_requests for case, _ in jobs),
        int(float(f"{total:.2g}")),
    )
