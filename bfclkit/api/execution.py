"""Putting a suite's unfinished cases to a subject, with progress, into a run's journal."""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from bfclkit.api.crews import crew_opener
from bfclkit.api.steering import Steering
from bfclkit.api.subject import Subject, resuming
from bfclkit.api.views import ENDED_EARLY
from bfclkit.core.blocking import run_blocking
from bfclkit.core.errors import ChangedError, EndpointError
from bfclkit.core.records import Case, Note, Trial
from bfclkit.core.suite import Suite
from bfclkit.core.text import for_terminal
from bfclkit.engine.cluster import Cluster
from bfclkit.engine.crew import OpenCrew
from bfclkit.engine.journal import Journal
from bfclkit.engine.manifest import Manifest
from bfclkit.engine.scheduler import Job, Scheduler


def execute(
    suite: Suite,
    jobs: Sequence[Job],
    subject: Subject,
    folder: Path,
    manifest: Manifest,
    journal: Journal,
    concurrency: int | None,
    steering: Steering | None = None,
    cluster: Cluster | None = None,
    *,
    shows_progress: bool = True,
) -> EndpointError | None:
    """The journal must be open for appending. Returns what stopped the run early, if anything."""
    steering = steering or Steering(manifest, journal, jobs)
    if journal.has_replies():
        subject = resuming(subject, manifest)
    else:
        manifest.served_models, manifest.served_weights = [], []
    rounds = filter(None, steering.rounds(jobs))
    if (first := next(rounds, None)) is None:
        _note_early_end(steering, jobs, folder, manifest, journal)
        return None

    def on_note(note: Note) -> None:
        if note.message not in (notes := getattr(manifest, note.kind)):
            notes.append(note.message)
            manifest.save(folder)
            if not note.kind.startswith("served"):
                tqdm.write(for_terminal(note.message), file=sys.stderr)

    async def run(open_crew: OpenCrew) -> BaseException | None:
        async with open_crew(on_note) as crew:
            with _Progress(len(jobs), shows_progress) as progress:

                def on_trial(case: Case, trial: Trial) -> None:
                    progress.count(case, trial)
                    if not steering.see(trial):
                        scheduler.stop()

                scheduler = Scheduler(crew, journal, jobs, on_trial)
                for round_of_jobs in itertools.chain([first], rounds):
                    await scheduler.run(round_of_jobs)
                    if scheduler.failure:
                        break
                return scheduler.failure

    with crew_opener(suite, [case for case, _ in jobs], subject, concurrency, cluster) as opener:
        failure = run_blocking(run(opener))
    if failure is not None and not isinstance(failure, EndpointError):
        raise failure
    manifest.stopped = str(failure) if failure else None
    manifest.save(folder)
    _note_early_end(steering, jobs, folder, manifest, journal)
    return failure


@contextlib.contextmanager
def restored_if_changed(folder: Path) -> Iterator[None]:
    """Put a run's manifest back, where its resume is refused only once the server answers."""
    earlier = Manifest.load(folder)
    try:
        yield
    except ChangedError:
        earlier.save(folder)
        raise


def _note_early_end(
    steering: Steering, jobs: Sequence[Job], folder: Path, manifest: Manifest, journal: Journal
) -> None:
    unasked = sum(case.scored and (case.id, repeat) not in journal.trials for case, repeat in jobs)
    if steering.reason_to_end and unasked:
        reason = f"{steering.reason_to_end} {unasked:,} samples were not asked."
        manifest.decisions[ENDED_EARLY] = reason
        manifest.save(folder)


class _Progress:
    def __init__(self, total: int, is_shown: bool) -> None:
        self._counts = {"correct": 0, "wrong": 0, "error": 0}
        # A CI log keeps every redraw.
        is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar = tqdm(
            total=total, unit="sample", mininterval=0.2 if is_watched else 10, disable=not is_shown
        )

    def __enter__(self) -> _Progress:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def count(self, case: Case, trial: Trial) -> None:
        self._counts[trial.status] += case.scored
        self._bar.set_postfix_str(", ".join(f"{n} {s}" for s, n in self._counts.items()), False)
        self._bar.update()
