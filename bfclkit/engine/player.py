"""Playing one case to its end: recorded steps first, then the agent."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from bfclkit.core.errors import Unanswerable
from bfclkit.core.messages import Message, Reply, Tool
from bfclkit.core.records import Case, Step, Trial
from bfclkit.core.suite import Scene
from bfclkit.engine.journal import Observed, Record, Replied

Ask = Callable[[list[Message], list[Tool]], Awaitable[Reply]]


async def play(
    case: Case,
    repeat: int,
    scene: Scene[Any],
    recorded: Sequence[Step],
    ask: Ask,
    record: Callable[[Record], None],
) -> Trial:
    episode, earlier = scene.episode, iter(recorded)
    seconds = 0.0
    refusal = None
    while not episode.done:
        if (step := next(earlier, None)) is None:
            try:
                step = Step(await ask(episode.messages, episode.tools))
            except Unanswerable as error:
                refusal = error
                break
            record(Replied(case.id, repeat, step.reply))
        seconds += step.reply.latency or 0.0
        if not (calls := episode.receive(step.reply)):
            continue
        if step.results is None:
            start = time.perf_counter()
            step.results = await scene.execute(calls)
            seconds += time.perf_counter() - start
            record(Observed(case.id, repeat, step.results))
        else:
            scene.restore(calls)
        episode.observe(calls, step.results)
    verdict, state = await scene.conclude(refusal)
    unanswerable = str(refusal) if refusal else None
    mended = [name for turn in episode.replies for reply in turn for name in reply.repairs]
    repairs = dict(Counter(mended)) if mended else {}
    return Trial(
        case.id, case.category, repeat, verdict, None, unanswerable, seconds, state, repairs
    )
