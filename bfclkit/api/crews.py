"""Setting up whoever plays a run's episodes: this process, or the workers of a Ray cluster."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import sysconfig
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from bfclkit.api.subject import AgentSubject, Subject
from bfclkit.core.records import Case, Note
from bfclkit.core.suite import Suite
from bfclkit.engine.cluster import Cluster
from bfclkit.engine.crew import Crew, LocalCrew, OpenCrew, Pace

# Each worker probes the endpoint's capacity by itself, and a few can saturate any server.
_MOST_WORKERS_FOR_AN_ENDPOINT = 8


@contextlib.contextmanager
def crew_opener(
    suite: Suite,
    cases: Sequence[Case],
    subject: Subject,
    concurrency: int | None,
    cluster: Cluster | None,
) -> Iterator[OpenCrew]:
    """Does the slow preparations where Ctrl-C can reach them."""
    subject.prepare()
    if cluster is None:
        yield functools.partial(_local_crew, suite, cases, subject, subject.pace(concurrency))
        return
    with cluster.joined() as environment:
        from bfclkit.engine.ray_crew import ray_crew

        if isinstance(subject, AgentSubject):
            _ship_source_of(subject.agent.given)
        openers = [
            functools.partial(_local_crew, suite, cases, subject, pace)
            for pace in _paces(subject, concurrency, cluster, len(cases))
        ]
        yield functools.partial(ray_crew, openers, cluster.gpus_per_worker, environment)


@contextlib.asynccontextmanager
async def _local_crew(
    suite: Suite,
    cases: Sequence[Case],
    subject: Subject,
    pace: Pace,
    on_note: Callable[[Note], None],
) -> AsyncIterator[Crew]:
    async with suite.services(cases), subject.connect(on_note) as agent:
        yield LocalCrew(suite, agent, pace)


def _paces(subject: Subject, concurrency: int | None, cluster: Cluster, cases: int) -> list[Pace]:
    """One for each worker. Together they keep to `concurrency`."""
    pace, is_agent = subject.pace(None), isinstance(subject, AgentSubject)
    count = cluster.workers or cluster.most_workers()
    if not is_agent and cluster.workers is None:
        count = min(count, _MOST_WORKERS_FOR_AN_ENDPOINT)
    count = min(count, cases, concurrency or cases)
    if concurrency is None:
        # A worker is sized for one agent.
        return [replace(pace, concurrency=1) if is_agent else pace] * count
    shares = [(concurrency + index) // count for index in range(count)]
    paces = {share: subject.pace(share) for share in set(shares)}
    return [paces[share] for share in shares]


def _ship_source_of(agent: Any) -> None:
    """The user's own module is not on the other machines, so it travels with the agent."""
    from ray import cloudpickle

    module = inspect.getmodule(getattr(agent, "func", agent))
    installed = (sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"))
    is_own = module is not None and not getattr(module, "__file__", installed[0]).startswith(
        installed
    )
    if is_own and module is not None and module.__name__ in sys.modules:
        cloudpickle.register_pickle_by_value(module)
