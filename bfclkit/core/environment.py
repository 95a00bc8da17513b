"""What the engine needs of a suite in order to run its jobs. Neither knows the agent."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from bfclkit.core.episode import CallT, Episode
from bfclkit.core.errors import Unanswerable
from bfclkit.core.records import Job, JobSpec, Verdict


class Environment(Protocol[CallT]):
    """One job's conversation, with tools that nothing else has touched."""

    @property
    def episode(self) -> Episode[CallT]: ...

    async def execute(self, calls: Sequence[CallT]) -> list[str]:
        """Run the calls of a reply, and return their results."""

    def restore(self, calls: Sequence[CallT]) -> None:
        """Redo the effect of calls whose results are already recorded."""

    async def finish(self, refusal: Unanswerable | None) -> tuple[Verdict | None, Any]:
        """Return the verdict, or None where it must wait, and the state to record."""


class Environments(Protocol):
    """Makes the environment of each job. It is pickled for Ray's workers."""

    def services(self, specs: Sequence[JobSpec]) -> AbstractAsyncContextManager[object]:
        """Start what the jobs' tools need, and fail before any request if that is not possible."""

    def start(self, job: Job) -> Environment[Any]: ...
