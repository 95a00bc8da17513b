"""Chosen BFCL samples, in the form that the engine runs."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bfclkit.bfcl import memory
from bfclkit.bfcl.categories import CATEGORIES, split_variant
from bfclkit.bfcl.codecs import ModeCodec
from bfclkit.bfcl.data import Benchmark, Sample, is_prerequisite
from bfclkit.bfcl.diagnosis import ARGUMENTS_LOST, UNREAD_CALL, judge_with_notes
from bfclkit.bfcl.prompts import build_turns, steps_per_turn
from bfclkit.bfcl.scoring import judge
from bfclkit.bfcl.search import SearchEngine
from bfclkit.bfcl.simulators import create_simulators, simulator_class
from bfclkit.bfcl.toolbox import Toolbox
from bfclkit.core import jsonio
from bfclkit.core.episode import Episode
from bfclkit.core.errors import Unanswerable
from bfclkit.core.records import Case, Verdict
from bfclkit.core.refusals import verdict_on
from bfclkit.core.repairs import notes_on

if TYPE_CHECKING:
    from bfclkit.bfcl.fetch import Fetcher
    from bfclkit.bfcl.web import Web

_REQUESTS_PER_TURN = {"memory": 3, "web_search": 6}
_BYTES_PER_TOKEN = 4


class BFCLSuite:
    def __init__(
        self,
        benchmark: Benchmark,
        chosen: Mapping[str, Sequence[Sample]],
        mode: str,
        search: SearchEngine | None = None,
        fetcher: Fetcher | None = None,
    ) -> None:
        self._mode = mode
        self._search = search or SearchEngine()
        self._fetcher = fetcher
        self._web: Web | None = None
        self.samples: dict[str, Sample] = {}
        self.cases: list[Case] = []
        for category, samples in chosen.items():
            is_memory = CATEGORIES[category].kind == "memory"
            for sample, after in (
                memory.with_prerequisites(samples, benchmark.entries(category))
                if is_memory
                else ((sample, None) for sample in samples)
            ):
                self.samples[sample["id"]] = sample
                self.cases.append(_case(sample, after))

    def input_tokens(self, case: Case) -> int:
        """A rough count: each request holds the tools, and on average half the conversation."""
        sample = self.samples[case.id]
        size = len(jsonio.dumps(sample["function"])) + len(jsonio.dumps(sample["question"]))
        results = 4000 if CATEGORIES[case.category].kind == "web_search" else 300
        size += results * (case.expected_requests - 1) // 2
        return case.expected_requests * size // _BYTES_PER_TOKEN

    @contextlib.asynccontextmanager
    async def services(self, cases: Sequence[Case]) -> AsyncIterator[None]:
        categories = {case.category for case in cases}
        async with contextlib.AsyncExitStack() as stack:
            if any(CATEGORIES[name].kind == "web_search" for name in categories):
                from bfclkit.bfcl.web import open_web

                self._web = await stack.enter_async_context(open_web(self._search, self._fetcher))
            if "memory_vector" in categories:
                simulator_class("MemoryAPI_vector")  # Loading it downloads the embedding model.
            yield

    def stage(self, case: Case, state: Any) -> BFCLScene:
        sample = self.samples[case.id]
        is_web = CATEGORIES[case.category].kind == "web_search"
        return BFCLScene(sample, self._mode, state, self._web if is_web else None)


class BFCLScene:
    def __init__(self, sample: Sample, mode: str, state: Any, web: Web | None) -> None:
        category = CATEGORIES[sample["category"]]
        self._sample = sample
        self._mode = mode
        self._web = web
        self._codec = ModeCodec(sample, mode)
        self._memory = self._memory_at_start = None
        simulators: dict[str, Any] = {}
        if web is not None:
            from bfclkit.bfcl.web import WebSearchAPI

            simulators = {"WebSearchAPI": WebSearchAPI(web, "no_snippet" not in category.name)}
        elif category.kind == "memory":
            simulators = create_simulators(sample, {"snapshot": state})
            [self._memory] = simulators.values()
            self._memory_at_start = state or memory.snapshot(self._memory)
        elif category.kind == "multi_turn":
            simulators = create_simulators(sample)
        self._toolbox = Toolbox(simulators)
        self.episode: Episode[str] = Episode(
            build_turns(sample, mode, self._memory),
            self._codec if category.is_conversation else None,
            steps_per_turn(),
        )

    async def execute(self, calls: Sequence[str]) -> list[str]:
        if self._web is not None:
            return await self._web.run(self._toolbox, calls)
        return [self._toolbox.run(call) for call in calls]

    def restore(self, calls: Sequence[str]) -> None:
        for call in calls if self._web is None else ():
            self._toolbox.run(call)

    async def conclude(self, refusal: Unanswerable | None) -> tuple[Verdict, Any]:
        hands_on = is_prerequisite(self._sample)
        if refusal is not None:
            # As on the leaderboard, a conversation that breaks off leaves the memory as it was.
            return verdict_on(refusal), self._memory_at_start if hands_on else None
        if hands_on:
            return Verdict(True), memory.snapshot(self._memory)
        return self._judge(), None

    def _judge(self) -> Verdict:
        replies = self.episode.replies
        verdict = judge_with_notes(self._sample, self._codec.answer(replies), self._codec.shape)
        verdict.notes += [note for note in notes_on(replies) if note not in verdict.notes]
        if not verdict.correct and self._lost_arguments():
            verdict.notes.append(ARGUMENTS_LOST)
        if self._mode == "agent":
            # There is no server's parser to blame.
            notes = (note for note in verdict.notes if note != UNREAD_CALL)
            verdict.notes = ["malformed_text" if n == "call_in_text" else n for n in notes]
            strict = ModeCodec(self._sample, "prompt")
            if judge(self._sample, strict.answer(replies), strict.shape).correct != verdict.correct:
                verdict.notes.append("right_only_leniently" if verdict else "right_only_strictly")
        return verdict

    def _lost_arguments(self) -> bool:
        """Whether the server sent no arguments at all for a function that needs some."""
        emptied = {
            call["function"]["name"]
            for turn in self.episode.replies
            for reply in turn
            if "empty_arguments" in reply.repairs
            for call in reply.tool_calls
            if call["function"]["arguments"] == "{}"
        }
        is_a_needless_call = CATEGORIES[self._sample["category"]].kind == "irrelevance"
        return not is_a_needless_call and any(
            function["name"].replace(".", "_") in emptied and function["parameters"].get("required")
            for function in self._sample["function"]
        )


def _case(sample: Sample, after: str | None) -> Case:
    category = CATEGORIES[sample["category"]]
    if category.kind == "multi_turn":
        requests = sum(len(calls) + 1 for calls in sample["ground_truth"])
    else:
        requests = _REQUESTS_PER_TURN.get(category.kind, 1) * len(sample["question"])
    names = ",".join(function["name"] for function in sample["function"])
    prefix = f"{split_variant(sample['id'])[0] or ''}{names}{after or ''}"
    return Case(sample["id"], category.name, after, not is_prerequisite(sample), requests, prefix)
