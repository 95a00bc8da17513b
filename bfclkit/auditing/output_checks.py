"""The audit of one step's final answer."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

from bfclkit.auditing.cases import DEFAULT_THRESHOLD, ExpectedOutput, Pattern, Step, criteria_of
from bfclkit.auditing.findings import Findings
from bfclkit.auditing.judge import Earlier, Judge, about_answer
from bfclkit.auditing.values import compiled
from bfclkit.core.secrets import MASK
from bfclkit.traces.trace import Trace

_NUMBER = re.compile(r"(?:(?<![0-9A-Za-z])-)?(?:\d{1,3}(?:,\d{3}(?!\d))+|\d+)(?:\.\d+)?")
_UNRECORDED = "the trace does not hold the answer"
_MASKED = "it held a key, which is not stored"


def check_output(step: Step, trace: Trace, earlier: Earlier, judge: Judge) -> Findings:
    findings, expected, output = Findings(), step.expected_final_output, trace.output
    if trace.unfinished:
        findings.fail(f"There is no final answer: {trace.unfinished}")
    if expected is None:
        return findings
    folded = _folded(output or "")
    for phrases, is_wanted in (
        (expected.should_contain, True),
        (expected.should_not_contain, False),
    ):
        for phrase in [phrases] if isinstance(phrases, str) else phrases:
            if output is None:
                findings.leave_open(f"whether the answer has {_shown(phrase)}", _UNRECORDED)
            elif _occurs(phrase, output, folded) is not is_wanted:
                findings.fail(f"The answer {'lacks' if is_wanted else 'has'} {_shown(phrase)}")
            elif isinstance(phrase, Pattern) and not is_wanted and MASK in output:
                findings.leave_open(f"whether the answer has {_shown(phrase)}", _MASKED)
            elif not trace.unfinished:
                findings.held += 1
    for check, criteria, threshold in _judged_checks(expected):
        if output is None:
            findings.leave_open(check, _UNRECORDED)
        elif not output.strip():
            findings.fail(f"The answer is empty, so it fails {check}")
        else:
            judgement = judge(about_answer(check, criteria, step.user_request, trace, earlier))
            findings.judgements.append(judgement.as_entry(check, threshold))
            if judgement.score is None:
                findings.leave_open(check, judgement.reason)
            elif judgement.score < threshold:
                given = f"The judge gave {judgement.score:g} for {check}, under {threshold:g}"
                findings.fail(f"{given}: {judgement.reason}")
            else:
                findings.held += 1
    return findings


def _judged_checks(expected: ExpectedOutput) -> Iterator[tuple[str, str | None, float]]:
    if expected.rubric:
        rubric = criteria_of(expected.rubric)
        yield "rubric", rubric.criteria, rubric.threshold
    for check, given in (
        ("relevancy", expected.relevancy),
        ("faithfulness", expected.faithfulness),
    ):
        if given is not False:
            yield check, None, DEFAULT_THRESHOLD if given is True else given.threshold


def _occurs(phrase: str | float | Pattern, output: str, folded: str) -> bool:
    if isinstance(phrase, str):
        return _folded(phrase) in folded
    if isinstance(phrase, Pattern):
        return compiled(phrase.regex).search(output) is not None
    # The full-width comma parts the items of a list, and never groups thousands.
    numbers = _NUMBER.findall(_folded(output.replace("，", " ")))
    return any(float(number.replace(",", "")) == phrase for number in numbers)


def _folded(text: str) -> str:
    """Without letter case, and with full-width digits and letters as plain ones."""
    return unicodedata.normalize("NFKC", text).casefold()


def _shown(phrase: str | float | Pattern) -> str:
    return f"a match of /{phrase.regex}/" if isinstance(phrase, Pattern) else repr(phrase)
