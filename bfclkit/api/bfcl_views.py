"""A stored BFCL run, and a folder of official result files, as views."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec

from bfclkit.api.details import evidence_of, filled_in, predicted_calls, turns_asked
from bfclkit.api.folders import ScoredFolder
from bfclkit.api.stored import KIND, StoredRun
from bfclkit.api.summary import summarise
from bfclkit.api.views import Evidence, RunView, View
from bfclkit.bfcl import memory
from bfclkit.bfcl.categories import CATEGORIES
from bfclkit.bfcl.causes import cause_of
from bfclkit.bfcl.codecs import ModeCodec
from bfclkit.bfcl.data import Sample
from bfclkit.bfcl.decoding import Shape, statements, steps_by_turn
from bfclkit.bfcl.diagnosis import fault_behind_a_pass
from bfclkit.bfcl.score_files import Judged
from bfclkit.bfcl.simulators import create_simulators
from bfclkit.bfcl.toolbox import Toolbox
from bfclkit.core.messages import Message, Reply
from bfclkit.core.records import Step, Trial, Verdict
from bfclkit.core.scorecard import Scorecard
from bfclkit.core.text import show
from bfclkit.stats.causes import Cause


class BFCLRunView(RunView):
    def __init__(self, run: StoredRun) -> None:
        super().__init__(run.folder, run.manifest)
        self.run = run
        self.is_random_choice = not run.manifest.options.get("first")

    @property
    def scorecard(self) -> Scorecard:
        return self.run.scorecard

    def cause(self, verdict: Verdict) -> Cause:
        return cause_of(verdict)

    def fault(self, trial: Trial) -> str | None:
        return super().fault(trial) or fault_behind_a_pass(trial)

    def chosen_from(self, trials: Sequence[Trial]) -> Sequence[Trial]:
        return [trial for trial in trials if trial.category in self.manifest.planned]

    def summary(self) -> dict[str, Any]:
        official = msgspec.structs.asdict(self.run.cross_check)
        return summarise(self.scorecard) | {"official": official} | self.run_facts()

    def detail(self, trial: Trial) -> dict[str, Any]:
        run, predicted = self.run, None
        sample = run.samples[trial.id]
        replies = [[step.reply for step in steps] for steps in run.turns(trial)]
        if trial.verdict is not None and not trial.unanswerable:
            answer = ModeCodec(sample, run.mode).answer(replies)
            predicted = predicted_calls(sample, answer, run.shape)
        last = replies[-1][-1] if replies else None
        return filled_in(super().detail(trial), sample, predicted, last)

    def evidence(self, trial: Trial, detail: Mapping[str, Any], *, exact: bool) -> Evidence:
        run, sample = self.run, self.run.samples[trial.id]
        codec = ModeCodec(sample, run.mode)

        def messages(step: Step) -> list[Message]:
            reply = step.reply
            if step.results is None:
                return [reply.message]
            told = codec.write_results(reply, codec.read_calls(reply), step.results)
            return [reply.message, *told]

        remembered = self._memory_at_start(sample, trial.repeat) if exact else None
        turns = turns_asked(sample, run.mode, exact=exact, memory=remembered)
        said = [[m for step in steps for m in messages(step)] for steps in run.turns(trial)]
        return evidence_of(sample, detail, turns, said)

    def _memory_at_start(self, sample: Sample, repeat: int) -> Any:
        if CATEGORIES[sample["category"]].kind != "memory":
            return None
        entries = [s for s in self.run.samples.values() if s["category"] == sample["category"]]
        *_, (_, after) = memory.with_prerequisites([sample], entries)
        before = self.run.journal.trials.get((str(after), repeat))
        if before is None or before.state is None:
            return None
        [simulator] = create_simulators(sample, {"snapshot": before.state}).values()
        return simulator


class FolderView(View):
    """Result files hold no requests and no tools' results, so those are worked out again."""

    kind = KIND

    def __init__(self, scored: ScoredFolder) -> None:
        self.place = scored.folder
        self.data_hashes = {}
        self._scored = scored
        self._shape = scored.scores[0].shape

    @property
    def scorecard(self) -> Scorecard:
        return self._scored.card

    def cause(self, verdict: Verdict) -> Cause:
        return cause_of(verdict)

    def fault(self, trial: Trial) -> str | None:
        return super().fault(trial) or fault_behind_a_pass(trial)

    def chosen_from(self, trials: Sequence[Trial]) -> Sequence[Trial]:
        return [trial for trial in trials if trial.category in self._scored.wanted]

    def summary(self) -> dict[str, Any]:
        return summarise(self.scorecard)

    def detail(self, trial: Trial) -> dict[str, Any]:
        row = self._rows[trial.id]
        steps = [step for turn in _answered_steps(row, trial) for step in turn]
        predicted = predicted_calls(row.sample, row.answer, self._shape) if steps else None
        last = Reply(_as_message(steps[-1])) if steps else None
        return filled_in(super().detail(trial), row.sample, predicted, last)

    def evidence(self, trial: Trial, detail: Mapping[str, Any], *, exact: bool) -> Evidence:
        row = self._rows[trial.id]
        is_simulated = CATEGORIES[trial.category].kind == "multi_turn"
        toolbox = Toolbox(create_simulators(row.sample)) if is_simulated else None
        said = [
            [message for step in steps for message in _exchange(step, self._shape, toolbox)]
            for steps in _answered_steps(row, trial)
        ]
        mode = "prompt" if self._shape.name == "prompt" else "fc"
        return evidence_of(row.sample, detail, turns_asked(row.sample, mode, exact=exact), said)

    @cached_property
    def _rows(self) -> dict[str, Judged]:
        return {row.trial.id: row for part in self._scored.scores for row in part.rows}


def _answered_steps(row: Judged, trial: Trial) -> list[list[Any]]:
    if trial.verdict is None or trial.unanswerable:
        return []
    return steps_by_turn(trial.category, row.answer)


def _exchange(step: Any, shape: Shape, toolbox: Toolbox | None) -> list[Message]:
    results = [toolbox.run(call) for call in statements(step, shape)] if toolbox else []
    return [_as_message(step), *({"role": "tool", "content": result} for result in results)]


def _as_message(step: Any) -> Message:
    if step and isinstance(step, list) and all(isinstance(call, dict) for call in step):
        calls = [
            {"type": "function", "function": {"name": name, "arguments": _as_text(given)}}
            for call in step
            for name, given in call.items()
        ]
        return {"role": "assistant", "content": None, "tool_calls": calls}
    return {"role": "assistant", "content": _as_text(step)}


def _as_text(value: Any) -> str:
    try:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    except (ValueError, RecursionError):
        return show(value)
