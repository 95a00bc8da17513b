"""The audit of one step's calls, and the codes of its faults."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from bfclkit._util.text import clip
from bfclkit.parsing.lenient import find_calls
from bfclkit.suites.audit.checks.call_pairs import CallPairs, Fit, JudgeCall, fit_of
from bfclkit.suites.audit.checks.failures import admission, recovery
from bfclkit.suites.audit.checks.findings import Findings, call_text, written
from bfclkit.suites.audit.checks.syntax import (
    Check,
    ExpectedCall,
    HasChecks,
    criteria_of,
    with_checks,
)
from bfclkit.traces.trace import Call, Trace

CODES = {
    "TW": "wrong tool",
    "PA": "wrong parameter",
    "EX": "tool failure ignored",
    "TC": "required call missing",
}
CALLS_IN_A_LOOP = 3
MAX_EXPECTED_CALLS = 200

Advice = Mapping[str, Mapping[str, list[str]]]
"""The lint's findings, by tool and parameter."""

_RANKS = {code: rank for rank, code in enumerate(CODES)}


class OtherCalls(Check):
    allow_other_calls: bool | None = None

    def apply(self, audit: ToolAudit) -> None:
        if self.allow_other_calls:
            return
        if others := audit.take_unexpected():
            audit.fault(others[0], "TW", f"{audit.named(others[0])} is not among the allowed calls")
        else:
            audit.findings.held += 1


@with_checks(OtherCalls)
class ExpectedCalls(HasChecks, kw_only=True):
    expected_tool_calls: Annotated[list[ExpectedCall], Meta(max_length=MAX_EXPECTED_CALLS)] = []
    ordered: bool | None = None


class ToolAudit:
    """Pairs a step's calls with the expected ones, and then applies its other checks of calls."""

    def __init__(self, step: ExpectedCalls, trace: Trace, judge: JudgeCall, advice: Advice) -> None:
        self._trace = trace
        self.calls = calls = trace.calls
        self._advice = advice
        self._faults: list[tuple[float, int, str, str]] = []
        self._blamed: set[int] = set()
        self.findings = Findings()
        self.matches: list[dict[str, Any]] = []
        self.notes: list[str] = []

        wanted = [expected for expected in step.expected_tool_calls if not expected.forbidden]
        self.expected_tools = [expected.tool_name for expected in wanted]
        pairing = CallPairs(wanted, calls, bool(step.ordered), judge)
        self._served = {index: wanted[row] for row, index in pairing.pairs.items()}
        self._check_expected(wanted, pairing)
        for expected in step.expected_tool_calls:
            if expected.forbidden:
                self._check_forbidden(expected, judge)
        if step.ordered and len(pairing.pairs) > 1:
            self._check_order(pairing)
        for index, call in enumerate(calls):
            if call.failed:
                self._check_failure(index)
        for check in step.checks():
            check.apply(self)
        self.notes += [f"Extra: {self.named(n)} was not expected" for n in self.take_unexpected()]

        self._faults.sort()
        self.code = self._faults[0][2] if self._faults else None
        self.findings.failed += len(self._faults)
        self.findings.issues[:0] = [f"{code}: {text}" for _, _, code, text in self._faults]
        self.loops = _loops(calls) if len(calls) >= CALLS_IN_A_LOOP else []
        self.findings.issues += self.loops

    def fault(self, position: float, code: str, text: str) -> None:
        self._faults.append((position, _RANKS[code], code, text))

    def named(self, index: int) -> str:
        return f"call {index + 1}, {call_text(self.calls[index])},"

    def _check_expected(self, wanted: list[ExpectedCall], pairing: CallPairs) -> None:
        reached = -1
        for row, expected in enumerate(wanted):
            actual, holds = None, None
            if (index := pairing.pairs.get(row)) is not None:
                fit = pairing.fits[row][index]
                reached, actual, holds = max(reached, index), expected.tool_name, fit.holds
                self._check_parameters(expected, index, fit)
            elif expected.is_required:
                actual = self._missing(expected, reached)
            self.matches.append(
                {
                    "step": row + 1,
                    "expected": expected.tool_name,
                    "actual": actual,
                    "match": index is not None,
                    "param_match": holds,
                    "required": expected.is_required,
                }
            )

    def _missing(self, expected: ExpectedCall, reached: int) -> str | None:
        """Report a missing call, and return the tool that was called in its place."""
        name = expected.tool_name
        others = [
            index
            for index, call in enumerate(self.calls)
            if call.name not in self.expected_tools and index not in self._blamed
        ]
        if others:
            index = next((other for other in others if other > reached), others[0])
            self._blamed.add(index)
            self.fault(index, "TW", f"{self.named(index)} was made in place of {name}")
            return self.calls[index].name
        detail = f" with {written(expected.params)}" if expected.params else ""
        text = f"{name} was not called{detail}"
        output = self._trace.output or ""
        if name in output and any(c.name == name for c in find_calls(output, [{"name": name}])):
            text += ". The call stands in the answer's text, so the server may not have parsed it"
        self.fault(reached + 0.5, "TC", text)
        return None

    def _check_parameters(self, expected: ExpectedCall, index: int, fit: Fit) -> None:
        call, findings = self.calls[index], self.findings
        if fit.judgement and expected.params_check:
            check = criteria_of(expected.params_check)
            findings.judgements.append(fit.judgement.as_entry("params_check", check.threshold))
        if fit.holds:
            findings.held += expected.is_required
        elif fit.holds is None:
            findings.leave_open(f"the parameters of {call.name}", _why_unknown(fit))
        else:
            problem = _difference(expected, call, fit)
            advice = self._advice.get(call.name, {})
            names = fit.wrong or (call.arguments if fit.judgement else ())
            pointers = [f". Lint: {text}" for name in names for text in advice.get(name, ())]
            self.fault(index, "PA", f"call {index + 1}, {call.name}: {problem}{''.join(pointers)}")

    def _check_forbidden(self, expected: ExpectedCall, judge: JudgeCall) -> None:
        unknown = None
        for index, call in enumerate(self.calls):
            if call.name == expected.tool_name:
                fit = fit_of(expected, call, judge)
                if fit.holds or not (expected.params or expected.params_check):
                    self._blamed.add(index)
                    self.fault(index, "TW", f"{self.named(index)} is forbidden")
                    return
                unknown = fit if fit.holds is None else unknown
        if unknown:
            check = f"whether a call of {expected.tool_name} is the forbidden one"
            self.findings.leave_open(check, _why_unknown(unknown))
        else:
            self.findings.held += 1

    def _check_order(self, pairing: CallPairs) -> None:
        if not pairing.is_out_of_order:
            self.findings.held += 1
            return
        listed = [pairing.pairs[row] for row in sorted(pairing.pairs)]
        early, due = next((a, b) for a, b in zip(sorted(listed), listed, strict=True) if a != b)
        text = f"{self.named(early)} is out of order: {self.calls[due].name} comes first"
        self.fault(early, "TW", text)

    def _check_failure(self, index: int) -> None:
        expected, output = self._served.get(index), self._trace.output
        if expected and expected.may_fail:
            return
        failure = f"{self.named(index)} failed with {clip(self.calls[index].result or '', 200)!r}"
        if (later := recovery(index, self.calls, self._served)) is not None:
            self._blamed.update((index, later))
            self.notes.append(f"Recovered: {failure}, and call {later + 1} made up for it")
        elif output is None:
            check = f"whether the agent said that call {index + 1} failed"
            self.findings.leave_open(check, "the trace does not hold its answer")
        elif words := admission(output):
            self.notes.append(f"Reported: {failure}, and the answer says {words!r}")
        else:
            self.fault(index, "EX", f"{failure}, and the agent neither recovered nor said so")

    def take_unexpected(self) -> list[int]:
        """List the calls that nothing has accounted for yet. They then count as accounted for."""
        known = self._blamed.union(self._served)
        others = [index for index in range(len(self.calls)) if index not in known]
        self._blamed.update(others)
        return others


def _difference(expected: ExpectedCall, call: Call, fit: Fit) -> str:
    if fit.judgement and expected.params_check:
        check = criteria_of(expected.params_check)
        return (
            f"the judge gave {fit.judgement.score:g}, under {check.threshold:g}, "
            f"for {check.criteria!r}: {fit.judgement.reason}"
        )
    if not isinstance(call.arguments, dict):
        return f"the arguments are not a JSON object: {written(call.arguments)}"
    return "; ".join(
        f"{name} is {written(call.arguments[name]) if name in call.arguments else 'missing'}, "
        f"expected {written(expected.params[name])}"
        for name in fit.wrong
    )


def _why_unknown(fit: Fit) -> str:
    return fit.judgement.reason if fit.judgement else "the trace does not hold the arguments"


def signature(call: Call) -> tuple[str, str]:
    """Return a key that is equal for equal calls."""
    return call.name, json.dumps(call.arguments, sort_keys=True)


def _loops(calls: list[Call]) -> list[str]:
    if len({call.name for call in calls}) > len(calls) - CALLS_IN_A_LOOP + 1:
        return []
    known = {signature(call): call for call in calls if call.arguments is not None}
    counts = Counter(map(signature, calls))
    return [
        f"Loop: {call_text(call)} was called {counts[key]} times"
        for key, call in known.items()
        if counts[key] >= CALLS_IN_A_LOOP
    ]
