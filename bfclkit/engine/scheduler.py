"""Runs every case that the journal has no verdict for."""

from __future__ import annotations

import asyncio
import contextlib
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence

from bfclkit.core.errors import AgentError, BfclkitError, ChangedError, FatalError, SetupError
from bfclkit.core.records import Case, Trial
from bfclkit.core.secrets import Redactor
from bfclkit.engine.asker import Stopped
from bfclkit.engine.crew import Assignment, Crew, Interrupted
from bfclkit.engine.journal import Journal, Key, Restarted

_MOST_INTERRUPTIONS = 3
_STARTS_BETWEEN_YIELDS = 16

Job = tuple[Case, int]
"""A case and the number of the repeat."""


def unfinished(cases: Sequence[Case], repeats: int, ended: Mapping[Key, Trial]) -> list[Job]:
    """List what has no verdict or was refused, and what starts from the state of any of those."""
    before = {case.id: case.after for case in cases}

    def is_open(name: str | None, repeat: int) -> bool:
        if name is None:
            return False
        trial = ended.get((name, repeat))
        return trial is None or not trial.is_settled or is_open(before[name], repeat)

    return [
        (case, repeat) for repeat in range(repeats) for case in cases if is_open(case.id, repeat)
    ]


class Scheduler:
    """Starts jobs in the order given, each once the case that it follows has ended."""

    def __init__(
        self,
        crew: Crew,
        journal: Journal,
        jobs: Sequence[Job],
        on_trial: Callable[[Case, Trial], None] = lambda case, trial: None,
    ) -> None:
        """`jobs` are all that `run` will be given."""
        self._sequels: dict[Key, list[str]] = defaultdict(list)
        for case, repeat in jobs:
            if case.after:
                self._sequels[case.after, repeat].append(case.id)
        self._crew = crew
        self._journal = journal
        self._on_trial = on_trial
        self._wake = crew.changed
        self._is_stopping = False
        self._ready: deque[Job] = deque()
        self._blocked: dict[Key, list[Job]] = defaultdict(list)
        self._active: set[asyncio.Task[None]] = set()
        self.failure: BaseException | None = None
        """What stopped the run, if it was not `stop` or its end."""

    def stop(self, failure: BaseException | None = None) -> None:
        """Sends nothing more. Replies on their way are paid for, so they are still recorded."""
        self.failure = self.failure or failure
        self._is_stopping = True
        self._crew.stop()

    async def run(self, jobs: Sequence[Job]) -> None:
        pending = {(case.id, repeat) for case, repeat in jobs}
        for case, repeat in jobs:
            if case.after and (case.after, repeat) in pending:
                self._blocked[case.after, repeat].append((case, repeat))
            else:
                self._ready.append((case, repeat))
        try:
            while self._active or self._may_start():
                self._wake.clear()
                for _ in range(_STARTS_BETWEEN_YIELDS):
                    if not self._may_start():
                        await self._wake.wait()
                        break
                    task = asyncio.create_task(self._attempt(*self._ready.popleft()))
                    self._active.add(task)
                    task.add_done_callback(self._finished)
                else:
                    await asyncio.sleep(0)  # Sends the first requests while the next are built.
        finally:
            for task in self._active:
                task.cancel()
            await asyncio.gather(*self._active, return_exceptions=True)

    def _may_start(self) -> bool:
        return bool(self._ready) and not self._is_stopping and len(self._active) < self._crew.room

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._active.discard(task)
        if not task.cancelled() and task.exception():
            self.stop(task.exception())
        self._wake.set()

    async def _attempt(self, case: Case, repeat: int) -> None:
        earlier = trial = self._journal.trials.get((case.id, repeat))
        # A settled case of a chain stands, as long as the state that it began from does.
        if trial is None or not (case.after and trial.is_settled):
            try:
                trial = await self._play(case, repeat)
            except Stopped:
                return
            except (SetupError, ChangedError):
                raise
            except Exception as error:
                trial = Trial(case.id, case.category, repeat, error=self._note_failure(error))
            if earlier and earlier.state is not None and (case.id, repeat) in self._sequels:
                if trial.state is None:
                    trial = earlier  # Later cases began from what it left, so that stands.
                elif trial.state != earlier.state:
                    self._restart_sequels(case.id, repeat)
            self._journal.append(trial)
        self._on_trial(case, trial)
        self._ready.extendleft(reversed(self._blocked.pop((case.id, repeat), [])))

    def _restart_sequels(self, name: str, repeat: int) -> None:
        for sequel in self._sequels.get((name, repeat), ()):
            self._restart_sequels(sequel, repeat)
            self._journal.append(Restarted(sequel, repeat))

    async def _play(self, case: Case, repeat: int) -> Trial:
        state = None
        if case.after is not None:
            before = self._journal.trials.get((case.after, repeat))
            if before is None or before.state is None:
                raise BfclkitError(
                    f"It starts from the state of {case.after}, which did not finish."
                )
            state = before.state
        for _ in range(_MOST_INTERRUPTIONS):
            recorded = self._journal.steps((case.id, repeat))
            assignment = Assignment(case, repeat, state, recorded, self._journal.has_real_answers)
            with contextlib.suppress(Interrupted):
                return await self._crew.play(assignment, self._journal.append)
        raise AgentError(f"The worker that played it died {_MOST_INTERRUPTIONS} times.")

    def _note_failure(self, error: Exception) -> str:
        if not isinstance(error, BfclkitError):
            return Redactor().error(
                f"bfclkit failed on this sample ({type(error).__name__}: {error}). "
                "Its answers are kept. Please report this."
            )
        if isinstance(error, FatalError):
            self.stop(error)
        return str(error)
