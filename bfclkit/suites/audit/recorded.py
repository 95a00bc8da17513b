"""A file of recorded traces, as the trials of a run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bfclkit._util.files import Oversized, read_records
from bfclkit._util.text import list_some, show
from bfclkit.core.errors import InputError, suggest
from bfclkit.core.records import Trial
from bfclkit.parsing.lenient import without_thinking
from bfclkit.suites.audit.cases.format import AuditCase
from bfclkit.suites.audit.options import TraceSource
from bfclkit.suites.audit.tools.toolset import Definition, definition_of
from bfclkit.traces.readers import by_request, read_turns
from bfclkit.traces.trace import Trace, UnreadableTrace, plain

_FORM = 'Write each as {"test_id": ..., "messages": [...]}, or with "spans" or "log".'


@dataclass
class Recorded:
    """Several traces with one test_id are that case's runs, in their order."""

    trials: dict[str, list[Trial]] = field(default_factory=dict)
    strangers: dict[str, None] = field(default_factory=dict)
    """The ids that no case has."""
    definitions: dict[str, Definition] = field(default_factory=dict)

    def of(self, case: AuditCase) -> list[Trial]:
        missing = f"No trace has this case's test_id. {_FORM}"
        return self.trials.get(case.id) or [Trial(case.id, case.category, error=missing)]


def read_recorded(source: TraceSource, cases: Mapping[str, AuditCase]) -> Recorded:
    recorded = Recorded()
    for place, row in _rows(source):
        if isinstance(row, Oversized):
            raise InputError(f"{place}: the trace is nested too deeply, or has too long a number.")
        if not isinstance(row, dict) or not isinstance(row.get("test_id"), (str, int)):
            found = f"the keys {list_some(list(row))}" if isinstance(row, dict) else show(row)
            raise InputError(f"{place}: a trace needs a test_id, but has {found}. {_FORM}")
        if (case := cases.get(str(row["test_id"]).strip())) is None:
            recorded.strangers[str(row["test_id"])] = None
            continue
        trials = recorded.trials.setdefault(case.id, [])
        trial = Trial(case.id, case.category, len(trials))
        try:
            trial.state = _traces(row, case)
        except UnreadableTrace as error:
            trial.error = f"{place}: the trace cannot be read: {error}."
        trials.append(trial)
        for tool in row["tools"] if isinstance(row.get("tools"), list) else ():
            _keep_definition(tool, recorded.definitions)
    if not recorded.trials:
        stranger = next(iter(recorded.strangers), None)
        hint = (
            f"The first has {stranger!r}. {suggest(stranger, list(cases)[:200])}"
            if stranger
            else _FORM
        )
        raise InputError(f"None of the traces has the test_id of a case. {hint}")
    return recorded


def _rows(source: TraceSource) -> Iterator[tuple[str, Any]]:
    if isinstance(source, (str, Path)):
        path = Path(source).expanduser()
        for line, row in read_records(path):
            yield f"{path.name}, line {line}", row
    else:
        for number, row in enumerate([source] if isinstance(source, Mapping) else source, 1):
            yield f"Trace {number}", plain(row)


def _traces(row: dict[str, Any], case: AuditCase) -> list[Trace]:
    if not (turns := read_turns(row)) or row.get("messages") == []:
        raise UnreadableTrace(f"it has no messages, only {list_some(list(row))}. {_FORM[:-1]}")
    requests = [case.user_request] if case.user_request else [s.user_request for s in case.steps]
    traces = by_request(turns, requests)
    for trace in traces:
        trace.request = ""
        if trace.output and "think>" in trace.output:
            trace.output = without_thinking(trace.output).strip()
    return traces


def _keep_definition(tool: Any, definitions: dict[str, Definition]) -> None:
    fields = tool.get("function", tool) if isinstance(tool, dict) else None
    name = fields.get("name") if isinstance(fields, dict) else None
    if isinstance(name, str) and name not in definitions:
        definitions[name] = definition_of(tool)
