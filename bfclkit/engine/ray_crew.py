"""Playing episodes on Ray actors, each of which has a crew of its own.

Records stream back to the driver, which alone writes the journal.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ray

from bfclkit.core.errors import BfclkitError, SetupError
from bfclkit.core.records import Note, Trial
from bfclkit.core.secrets import Redactor
from bfclkit.engine.asker import Stopped
from bfclkit.engine.crew import Assignment, Interrupted, OpenCrew
from bfclkit.engine.journal import Record

_STARTUP_SECONDS = 900


class _Actor:
    async def start(self, open_crew: OpenCrew, environment: Mapping[str, str]) -> Any:
        """The crew's room, or the reason why there is no crew."""
        os.environ.update(environment)
        self._notes: list[Note] = []
        self._resources = contextlib.AsyncExitStack()
        try:
            self._crew = await self._resources.enter_async_context(open_crew(self._notes.append))
        except BfclkitError as error:
            return error
        return self._crew.room

    async def play(self, assignment: Assignment) -> AsyncIterator[tuple[int, list[Any]]]:
        """Batches of records and notes, each with the room. The last ends in a trial or error."""
        outbox: list[Any] = []
        has_mail = asyncio.Event()

        def send(item: Any) -> None:
            outbox.append(item)
            has_mail.set()

        async def play_to_the_end() -> None:
            try:
                send(await self._crew.play(assignment, send))
            except (BfclkitError, Stopped) as error:
                send(error)
            except Exception as bug:  # As text, since not every exception can be unpickled.
                send(RuntimeError(f"{type(bug).__name__}: {bug}"))

        playing = asyncio.create_task(play_to_the_end())
        while outbox or not playing.done():
            await has_mail.wait()
            has_mail.clear()
            batch = [*self._notes, *outbox]
            del self._notes[:], outbox[:]
            yield self._crew.room, batch

    async def stop(self) -> None:
        self._crew.stop()


@dataclass
class _Member:
    open_crew: OpenCrew
    actor: Any = None
    room: int = 0
    """Zero until it has started."""
    busy: int = 0


class RayCrew:
    def __init__(
        self,
        openers: Sequence[OpenCrew],
        gpus: float,
        environment: Mapping[str, str],
        on_note: Callable[[Note], None],
    ) -> None:
        self.changed = asyncio.Event()
        self._members = [_Member(open_crew) for open_crew in openers]
        self._actor_class: Any = ray.remote(max_concurrency=10_000, num_cpus=1, num_gpus=gpus)(
            _Actor
        )
        self._environment = environment
        self._on_note = on_note
        self._starting: set[asyncio.Task[None]] = set()
        self._someone_started = asyncio.Condition()
        self._failure: BfclkitError | None = None
        self._is_stopping = False

    @contextlib.asynccontextmanager
    async def at_work(self) -> AsyncIterator[RayCrew]:
        """Work begins with the first actor, since a busy cluster may place the others late."""
        try:
            for member in self._members:
                self._launch(member)
            await self._least_busy()
            yield self
        finally:
            for task in self._starting:
                task.cancel()
            for member in self._members:
                ray.kill(member.actor)

    @property
    def room(self) -> int:
        return max(1, sum(member.room for member in self._members))

    async def play(self, assignment: Assignment, record: Callable[[Record], None]) -> Trial:
        member = await self._least_busy()
        if self._is_stopping:
            raise Stopped
        actor = member.actor
        member.busy += 1
        try:
            async for reference in actor.play.remote(assignment):
                room, batch = await reference
                if member.actor is actor and room != member.room:
                    member.room = room
                    self.changed.set()
                for item in batch:
                    if isinstance(item, Trial):
                        return item
                    if isinstance(item, Exception):
                        raise item
                    (self._on_note if isinstance(item, Note) else record)(item)
        except ray.exceptions.RayError:
            if member.actor is actor:
                ray.kill(actor)
                self._on_note(Note("warnings", "A Ray worker died, and its episodes went on."))
                self._launch(member)
        finally:
            member.busy -= 1
        raise Interrupted

    def stop(self) -> None:
        self._is_stopping = True
        for member in self._members:
            if member.room:
                member.actor.stop.remote()

    async def _least_busy(self) -> _Member:
        async with self._someone_started:
            await self._someone_started.wait_for(
                lambda: not self._starting or any(member.room for member in self._members)
            )
        if started := [member for member in self._members if member.room]:
            return min(started, key=lambda member: member.busy / member.room)
        raise self._failure or SetupError("No Ray worker is left.")

    def _launch(self, member: _Member) -> None:
        member.actor, member.room = self._actor_class.remote(), 0
        self._starting.add(asyncio.create_task(self._start(member)))

    async def _start(self, member: _Member) -> None:
        try:
            starting = member.actor.start.remote(member.open_crew, self._environment)
            outcome = await asyncio.wait_for(starting, _STARTUP_SECONDS)
        except asyncio.TimeoutError:
            outcome = SetupError(f"Ray placed no worker in {_STARTUP_SECONDS} s. Is it full?")
        except Exception as error:  # Pickling the user's agent can raise anything.
            cause = Redactor().error(str(error).strip()[-600:])
            outcome = SetupError(
                f"A Ray worker did not start: {cause}\nEach node needs bfclkit and the agent's "
                "packages. An agent that cannot be pickled can be given as a factory."
            )
        if isinstance(outcome, BfclkitError):
            self._failure = outcome
            self._on_note(Note("warnings", f"A Ray worker is left out. {outcome}"))
        else:
            member.room = outcome
        self._starting.discard(asyncio.current_task())
        self.changed.set()
        async with self._someone_started:
            self._someone_started.notify_all()


def ray_crew(
    openers: Sequence[OpenCrew],
    gpus: float,
    environment: Mapping[str, str],
    on_note: Callable[[Note], None],
) -> contextlib.AbstractAsyncContextManager[RayCrew]:
    """One actor for each opener. They start on entry, and are killed on exit."""
    return RayCrew(openers, gpus, environment, on_note).at_work()
