"""The audits' own options."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from bfclkit._util.options import Option
from bfclkit.runner.options import RunOptions, Source

KIND = "audit"

CaseSource = str | Path | Sequence[dict[str, Any]] | dict[str, Any]
TraceSource = str | Path | Iterable[Mapping[str, Any]]

_JUDGE = "judge"
_ROUNDS = Option("a request (default: 10)", "N", least=1, config="agent.max_tool_rounds")
_REPORT = Option("default: evaluation_report.json", "FILE", config="evaluation.report_path")
_VERBOSE = Option("print thoughts, actions, observations", config="agent.log_tool_calls")


class AuditKeywords(RunOptions, total=False):
    """The options of an audit, but for its cases."""

    tools: Annotated[Any, Option("your functions, or a file of definitions", "MODULE:NAME")]
    traces: Annotated[TraceSource | None, Option("recorded traces, each with its test_id", "FILE")]
    only: Annotated[str | Sequence[str] | None, Option("just this case; may be repeated", "ID")]
    max_tool_rounds: Annotated[int | None, _ROUNDS]
    examples: Annotated[Source | None, Option("give the agent a run's reviews, or a file", "RUN")]
    verbose: Annotated[bool | None, _VERBOSE]
    report_path: Annotated[str | Path | None, _REPORT]
    judge: Annotated[Any, Option(None)]
    judge_model: Annotated[str | None, Option("for checks written as prose", "M", _JUDGE)]
    judge_base_url: Annotated[str | None, Option("default: the audited model's", "U", _JUDGE)]
    judge_api_key_env: Annotated[str | None, Option("the variable with its key", "NAME", _JUDGE)]


class AuditOptions(AuditKeywords, total=False):
    """All the options of an audit."""

    cases: Annotated[CaseSource | None, Option(None, config="evaluation.test_cases_path")]
