"""Who plays the episodes that the scheduler starts."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from bfclkit.core.messages import Agent
from bfclkit.core.records import Case, Note, Step, Trial
from bfclkit.core.suite import Suite
from bfclkit.engine.asker import DEFAULT_RETRIES, Asker
from bfclkit.engine.capacity import Capacity
from bfclkit.engine.journal import Record
from bfclkit.engine.player import play


@dataclass(frozen=True)
class Pace:
    concurrency: int | None = None
    """None finds the endpoint's capacity."""
    max_retries: int = DEFAULT_RETRIES
    timeout: float | None = None


@dataclass(frozen=True)
class Assignment:
    case: Case
    repeat: int
    state: Any
    """What the case before it left."""
    recorded: Sequence[Step]
    has_real_answers: bool
    """Whether the run already holds a reply that is not blank."""


class Interrupted(Exception):
    """Whoever was playing an episode is gone. It can go on from the journal."""


class Crew(Protocol):
    changed: asyncio.Event
    """Set whenever `room` may have grown."""

    @property
    def room(self) -> int:
        """How many episodes it should have in hand."""

    async def play(self, assignment: Assignment, record: Callable[[Record], None]) -> Trial: ...

    def stop(self) -> None:
        """Send no more requests."""


OpenCrew = Callable[[Callable[[Note], None]], AbstractAsyncContextManager[Crew]]


class LocalCrew:
    """Plays in this process."""

    def __init__(self, suite: Suite, agent: Agent, pace: Pace) -> None:
        self.changed = asyncio.Event()
        self._suite = suite
        self._capacity = Capacity(pace.concurrency, pace.timeout)
        self._asker = Asker(agent, self._capacity, pace.max_retries, self.changed.set)

    @property
    def room(self) -> int:
        # Others take the place of those that wait to retry, but an outage must not start them all.
        limit = self._capacity.limit
        return limit + min(self._asker.backing_off, limit + 16)

    async def play(self, assignment: Assignment, record: Callable[[Record], None]) -> Trial:
        case, recorded = assignment.case, assignment.recorded
        self._asker.has_real_answers |= assignment.has_real_answers
        scene = self._suite.stage(case, assignment.state)
        return await play(case, assignment.repeat, scene, recorded, self._asker.ask, record)

    def stop(self) -> None:
        self._asker.stopping.set()
