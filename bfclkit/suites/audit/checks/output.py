"""The audit of one step's final answer."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass, field

from bfclkit._util.secrets import MASK
from bfclkit.suites.audit.checks.findings import Findings
from bfclkit.suites.audit.checks.syntax import (
    DEFAULT_THRESHOLD,
    Check,
    Criteria,
    HasChecks,
    Pattern,
    Text,
    Threshold,
    criteria_of,
    with_checks,
)
from bfclkit.suites.audit.checks.values import check_regex, compiled
from bfclkit.suites.audit.judge.questions import Earlier, Judge, about_answer
from bfclkit.traces.trace import Trace

_NUMBER = re.compile(r"(?:(?<![0-9A-Za-z])-)?(?:\d{1,3}(?:,\d{3}(?!\d))+|\d+)(?:\.\d+)?")
_UNRECORDED = "the trace does not hold the answer"
_MASKED = "it held a key, which is not stored"


@dataclass
class OutputAudit:
    """A step's answer with what led to it, and the findings so far."""

    request: str
    trace: Trace
    earlier: Earlier
    judge: Judge
    findings: Findings = field(default_factory=Findings)

    def run(self, expected: ExpectedOutput | None) -> Findings:
        if self.trace.unfinished:
            self.findings.fail(f"There is no final answer: {self.trace.unfinished}")
        for check in expected.checks() if expected else ():
            check.apply(self)
        return self.findings

    def ask_judge(self, check: str, criteria: str | None, given: object) -> None:
        threshold, findings = getattr(given, "threshold", DEFAULT_THRESHOLD), self.findings
        if self.trace.output is None:
            return findings.leave_open(check, _UNRECORDED)
        if not self.trace.output.strip():
            return findings.fail(f"The answer is empty, so it fails {check}")
        judgement = self.judge(
            about_answer(check, criteria, self.request, self.trace, self.earlier)
        )
        findings.judgements.append(judgement.as_entry(check, threshold))
        if judgement.score is None:
            return findings.leave_open(check, judgement.reason)
        if judgement.score < threshold:
            said = f"The judge gave {judgement.score:g} for {check}, under {threshold:g}"
            return findings.fail(f"{said}: {judgement.reason}")
        findings.held += 1
        return None


class Phrases(Check):
    should_contain: list[Text | int | float | Pattern] | Text = []
    should_not_contain: list[Text | int | float | Pattern] | Text = []

    def validate(self, place: str) -> None:
        for phrase in (*self.should_contain, *self.should_not_contain):
            if isinstance(phrase, Pattern):
                check_regex(phrase.regex, f"{place}.expected_final_output")

    def apply(self, audit: OutputAudit) -> None:
        output, findings = audit.trace.output, audit.findings
        folded = _folded(output or "")
        for phrases, is_wanted in ((self.should_contain, True), (self.should_not_contain, False)):
            for phrase in [phrases] if isinstance(phrases, str) else phrases:
                if output is None:
                    findings.leave_open(f"whether the answer has {_shown(phrase)}", _UNRECORDED)
                elif _occurs(phrase, output, folded) is not is_wanted:
                    findings.fail(f"The answer {'lacks' if is_wanted else 'has'} {_shown(phrase)}")
                elif isinstance(phrase, Pattern) and not is_wanted and MASK in output:
                    findings.leave_open(f"whether the answer has {_shown(phrase)}", _MASKED)
                elif not audit.trace.unfinished:
                    findings.held += 1


class Judged(Check):
    needs_judge = True
    rubric: Text | Criteria | None = None
    relevancy: bool | Threshold = False
    faithfulness: bool | Threshold = False

    def apply(self, audit: OutputAudit) -> None:
        if self.rubric:
            audit.ask_judge("rubric", criteria_of(self.rubric).criteria, self.rubric)
        for check, given in (("relevancy", self.relevancy), ("faithfulness", self.faithfulness)):
            if given is not False:
                audit.ask_judge(check, None, given)


@with_checks(Phrases, Judged)
class ExpectedOutput(HasChecks):
    """Checks of the final answer. The last three need a judge."""


def _occurs(phrase: str | float | Pattern, output: str, folded: str) -> bool:
    if isinstance(phrase, str):
        return _folded(phrase) in folded
    if isinstance(phrase, Pattern):
        return compiled(phrase.regex).search(output) is not None
    # The full-width comma parts the items of a list, and never groups thousands.
    numbers = _NUMBER.findall(_folded(output.replace("，", " ")))
    return any(float(number.replace(",", "")) == phrase for number in numbers)


def _folded(text: str) -> str:
    """Fold letter case, and turn full-width digits and letters into plain ones."""
    return unicodedata.normalize("NFKC", text).casefold()


def _shown(phrase: str | float | Pattern) -> str:
    return f"a match of /{phrase.regex}/" if isinstance(phrase, Pattern) else repr(phrase)
