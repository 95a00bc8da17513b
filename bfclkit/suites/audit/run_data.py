"""A stored audit. Its verdicts are worked out from its cases, its traces and its judgements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from bfclkit._util import jsonio
from bfclkit._util.files import read_records, write_atomically
from bfclkit.analysis.causes import NOT_JUDGED, Cause, cause_of_refusal
from bfclkit.analysis.run_data import Evidence, StoredRun
from bfclkit.core.errors import InputError
from bfclkit.core.messages import Message
from bfclkit.core.records import Key, Trial, Verdict
from bfclkit.core.refusals import recorded_refusal, verdict_on
from bfclkit.core.repairs import CUT_OFF
from bfclkit.core.scorecard import Scorecard
from bfclkit.runner.options import Source
from bfclkit.runner.sources import Opener
from bfclkit.store.manifest import Manifest
from bfclkit.suites.audit import reviews, tables
from bfclkit.suites.audit.cases.format import AuditCase
from bfclkit.suites.audit.checks.calls import Advice
from bfclkit.suites.audit.checks.findings import OK, call_text, written
from bfclkit.suites.audit.checks.syntax import ExpectedCall, criteria_of
from bfclkit.suites.audit.conversation import as_messages
from bfclkit.suites.audit.environment import CUT_OFF_REPLY
from bfclkit.suites.audit.grades import ERROR, PASSED, UNJUDGED, Entry, grade, issues_of, ungraded
from bfclkit.suites.audit.judge import judgements
from bfclkit.suites.audit.judge.questions import Judge
from bfclkit.suites.audit.options import KIND
from bfclkit.suites.audit.reviews import Review
from bfclkit.suites.audit.tools.lint import advice_from
from bfclkit.suites.audit.tools.toolset import Definition
from bfclkit.traces.trace import Call, Trace

TOOLS, AGENT, TRACES = "tools", "agent", "traces"
"""The modes: who ran the tools."""

_CASES_FILE, _TOOLS_FILE, _EXAMPLES_FILE = "cases.jsonl", "tools.jsonl", "examples.json"
_OUTPUT = "output"
_CAUSES = {
    name: Cause(name, "model", title, remedy)
    for name, title, remedy in (
        ("TW", "TW: wrong tool", "Say in each tool's description when to use it, and when not."),
        ("PA", "PA: wrong parameter", "Describe the parameter better: bfclkit lint shows gaps."),
        ("EX", "EX: tool failure ignored", "Tell the agent to retry a failed call, or to say so."),
        ("TC", "TC: required call missing", "Tell the agent to use its tools, and not to guess."),
        (_OUTPUT, "Right calls, wrong answer", "Compare the answer with the tools' results."),
    )
}
_CUT_OFF = Cause(CUT_OFF, "set-up", "Reply cut off", "Raise the token limit, or the context size.")


class AuditRun(StoredRun):
    kind, has_test_cases = KIND, True

    def __init__(self, folder: Path, manifest: Manifest | None = None) -> None:
        super().__init__(folder, manifest)
        judge = self.manifest.options.get("judge_id")
        self.judgements = judgements.Judgements(
            folder / judgements.FOLDER / judge if judge else None
        )
        self._entries: dict[Key, Entry] = {}

    @cached_property
    def cases(self) -> dict[str, AuditCase]:
        path = self.place / _CASES_FILE
        try:
            cases = [msgspec.convert(row, AuditCase) for _, row in read_records(path)]
        except msgspec.ValidationError as error:
            raise InputError(f"{path} is damaged: {error}.") from None
        return {case.id: case for case in cases}

    @cached_property
    def definitions(self) -> list[Definition]:
        return [row for _, row in read_records(self.place / _TOOLS_FILE)]

    @cached_property
    def examples(self) -> list[Review]:
        """Return the reviews that the agent was given."""
        return self._read_reviews(_EXAMPLES_FILE)

    @property
    def reviews(self) -> list[Review]:
        return self._read_reviews(reviews.FILE_NAME)

    def keep(
        self,
        cases: dict[str, AuditCase],
        definitions: list[Definition],
        examples: Sequence[Review],
    ) -> None:
        """Store what was given, so that the run opens without its sources."""
        self.cases, self.definitions, self.examples = cases, definitions, list(examples)
        for name, rows in ((_CASES_FILE, cases.values()), (_TOOLS_FILE, definitions)):
            write_atomically(self.place / name, (jsonio.dumps(row) + b"\n" for row in rows))
        if examples:
            reviews.write_reviews(self.place / _EXAMPLES_FILE, examples)
        self.manifest.save(self.place)

    def traces(self, key: Key) -> list[Trace]:
        trial = self.journal.trials.get(key)
        state = trial.state if trial else None
        return msgspec.convert(state or [], list[Trace])

    def judge_again(self) -> None:
        """Forget the grades that new judgements may change."""
        self._entries = {k: e for k, e in self._entries.items() if not self.cases[k[0]].needs_judge}

    def entries(self) -> list[Entry]:
        """Grade every attempt. Grades are cached, so the journal must be whole by now."""
        return [self._entry(trial) for trial in self._recorded]

    @cached_property
    def scorecard(self) -> Scorecard:
        trials = [
            Trial(
                t.id,
                t.category,
                t.repeat,
                _verdict(entry, t.unanswerable),
                _error(entry),
                t.unanswerable,
                t.seconds,
                None,
                t.repairs,
            )
            for t, entry in zip(self._recorded, self.entries(), strict=True)
        ]
        return self._scorecard_of(trials)

    def record_verdicts(self) -> None:
        """Bring the journal up to date with verdicts that a judge or a changed check has moved."""
        for trial in self.scorecard.trials if self.mode != TRACES else ():
            stored = self.journal.trials.get((trial.id, trial.repeat))
            if stored and stored.state is not None and stored.verdict != trial.verdict:
                self.journal.append(replace(trial, state=stored.state))

    def cause(self, verdict: Verdict) -> Cause:
        if refusal := cause_of_refusal(verdict):
            return refusal
        return _CUT_OFF if CUT_OFF_REPLY in verdict.reason else _CAUSES[str(verdict.error_type)]

    def chosen_from(self, trials: Sequence[Trial]) -> Sequence[Trial]:
        is_a_part = not self.data_hashes  # Only a whole file of cases is hashed.
        return [trial for trial in trials if trial.id in self.cases] if is_a_part else trials

    def yields_to(self, earlier: Manifest, options: Mapping[str, Any]) -> bool:
        return not self.data_hashes and bool(earlier.data_hashes)

    def summary(self) -> dict[str, Any]:
        entries = self.entries()
        return super().summary() | {
            "summary": tables.summary_of(entries),
            "runs": tables.by_run(entries, [trial.seconds for trial in self._recorded]),
            "steps": tables.by_step(entries),
            "judge_agreement": reviews.agreement(self.reviews, entries),
            "details": entries,
        }

    def detail(self, trial: Trial) -> dict[str, Any]:
        key, plan = (trial.id, trial.repeat), self.cases[trial.id].plan
        entry, audit = self._entries[key], self._entries[key]["tool_audit"]
        judged = (
            f"The judge gave {j['score']:g} for {j['check']}: {j['reason']}"
            for j in entry["judgements"]
            if j["score"] is not None and j["score"] >= j["threshold"]
        )
        loops = [issue for issue in audit["issues"] if trial.verdict]
        return super().detail(trial) | {
            "question": "\n".join(step.user_request for step in plan),
            "predicted": [
                {"name": call.name, "arguments": call.arguments}
                for trace in self.traces(key)
                for call in trace.calls
            ],
            "expected": [_expectation(call) for step in plan for call in step.expected_tool_calls],
            "response": entry["output"],
            "notes": [*loops, *audit["notes"], *judged],
            "overall_score": entry["overall_score"],
            "tool_score": audit["score"],
            "output_score": entry["output_score"],
        }

    def evidence(self, trial: Trial, detail: Mapping[str, Any], *, exact: bool) -> Evidence:
        case, traces = self.cases[trial.id], self.traces((trial.id, trial.repeat))
        system = "\n\n".join(
            filter(None, (case.system_prompt, reviews.as_guidance(self.examples, case)))
        )
        messages: list[Message] = [{"role": "system", "content": system}] if system else []
        length = len(messages) + 1
        for number, step in enumerate(case.plan[: len(traces) or 1]):
            messages.append({"role": "user", "content": step.user_request})
            messages += as_messages(traces[number], number) if traces else ()
        calls = [
            call_text(call, 2000) + " (failed)" * call.failed for t in traces for call in t.calls
        ]
        return Evidence(
            self.definitions, messages, length, detail["expected"], calls or ["no call"]
        )

    def shown_fields(self, detail: Mapping[str, Any]) -> list[tuple[str, Any]]:
        calls = [call_text(Call(c["name"], c["arguments"]), 2000) for c in detail["predicted"]]
        made, expected = "\n".join(calls) or "none", "\n".join(detail["expected"])
        return [("Calls", made), ("Last reply", detail["response"]), ("Expected", expected)]

    @cached_property
    def _recorded(self) -> list[Trial]:
        if self.mode == TRACES:  # Cases need not have equally many.
            return list(self.journal.trials.values())
        order = {name: position for position, name in enumerate(self.cases)}
        return sorted(self._planned_trials(), key=lambda t: order[t.id])

    @cached_property
    def advice(self) -> Advice:
        return advice_from(self.definitions)

    def _entry(self, trial: Trial) -> Entry:
        key, case = (trial.id, trial.repeat), self.cases[trial.id]
        if key not in self._entries:
            self._entries[key] = (
                ungraded(case, trial.repeat, self._place_of_error(trial) + str(trial.error))
                if trial.state is None
                else grade(case, trial.repeat, self.traces(key), self.judgements, self.advice)
            )
        return self._entries[key]

    def _place_of_error(self, trial: Trial) -> str:
        steps = self.journal.steps((trial.id, trial.repeat)) if self.cases[trial.id].steps else ()
        return f"Step {1 + sum(not step.reply.tool_calls for step in steps)}: " if steps else ""

    def _read_reviews(self, name: str) -> list[Review]:
        return reviews.read_reviews(self.place / name) if (self.place / name).exists() else []


def open_audit(run: Source, project_root: str | Path | None) -> AuditRun:
    """Open a stored audit. A label stands for its latest one, whatever BFCL runs came after it."""
    return AuditRun(Opener({}, project_root).find_stored(run, KIND))


def verdict_so_far(
    judge: Judge, advice: Advice, case: AuditCase, repeat: int, traces: list[Trace]
) -> Verdict | None:
    """Return a case's verdict, or None where that waits for the judge."""
    return _verdict(grade(case, repeat, traces, judge, advice))


def _verdict(entry: Entry, refused: str | None = None) -> Verdict | None:
    if refused is not None:
        return verdict_on(recorded_refusal(refused))
    if entry["status"] == PASSED:
        return Verdict(True)
    if entry["status"] in (ERROR, UNJUDGED):
        return None
    code = entry["tool_audit"]["error_type"]
    return Verdict(False, _OUTPUT if code == OK else code, "\n".join(issues_of(entry)))


def _error(entry: Entry) -> str | None:
    if entry["status"] == UNJUDGED:
        return " ".join([NOT_JUDGED, "; ".join(issues_of(entry))])
    return entry.get("error")


def _expectation(call: ExpectedCall) -> str:
    kind = "forbidden" if call.forbidden else None if call.is_required else "optional"
    check = criteria_of(call.params_check).criteria if call.params_check else None
    text = f"{call.tool_name}({written(call.params, 2000) if call.params else '...'})"
    return "; ".join(filter(None, (text, kind, check)))
