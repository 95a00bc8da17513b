"""What an audit will do: its options, their defaults, and the manifest that they lead to."""

from __future__ import annotations

import difflib
import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import msgspec

from bfclkit.agents.endpoint import Endpoint
from bfclkit.agents.importing import import_module, import_object
from bfclkit.api.auditing.judging import choose_judge, judge_id
from bfclkit.api.auditing.own_agent import AuditedAgent
from bfclkit.api.auditing.recorded import Recorded, TraceSource, read_recorded
from bfclkit.api.auditing.stored import AGENT, KIND, TOOLS, TRACES, AuditRun, open_audit
from bfclkit.api.config import Config
from bfclkit.api.gates import Checks
from bfclkit.api.opening import Opener, Source
from bfclkit.api.options import check_count, check_label, continued
from bfclkit.api.subject import AgentSubject, Subject, choose_subject, redactor_for
from bfclkit.auditing import reviews
from bfclkit.auditing.case_files import CaseSource, load_cases
from bfclkit.auditing.cases import AuditCase
from bfclkit.auditing.toolset import FILE_SUFFIXES, Definition, Toolset
from bfclkit.auditing.workspace import check_source
from bfclkit.core import jsonio
from bfclkit.core.code_digest import code_digest
from bfclkit.core.errors import InputError, suggest
from bfclkit.core.outputs import AUDIT_REPORT, require_own_output
from bfclkit.core.secrets import Redactor, keys_of_user_code
from bfclkit.core.text import list_some
from bfclkit.engine.manifest import Manifest
from bfclkit.engine.store import Project

DEFAULT_ROUNDS = 10
REPORT_NAME = "evaluation_report.json"


@dataclass(frozen=True)
class AuditOptions:
    """What is None takes the value of the resumed or replayed run, or else the default."""

    cases: CaseSource | None = None
    agent: Any = None
    tools: Any = None
    traces: TraceSource | None = None
    judge: Any = None
    only: str | Sequence[str] | None = None
    repeats: int | None = None
    max_tool_rounds: int | None = None
    examples: Source | None = None
    verbose: bool | None = None
    model_name: str | None = None
    concurrency: int | None = None
    resume: bool | Source = False
    fail_under: float | str | None = None
    baseline: Source | None = None
    max_drop: float | str | None = None
    junit: str | Path | None = None
    report_path: str | Path | None = None
    project_root: str | Path | None = None
    config: str | Path | None = None
    endpoint: Endpoint = field(default_factory=Endpoint)
    agent_reference: str | None = None
    """The `module:name` that `agent` was imported from."""

    def __post_init__(self) -> None:
        for name in ("repeats", "max_tool_rounds", "concurrency"):
            check_count(name, getattr(self, name))
        check_label(self.model_name)
        is_live = self.agent is not None or self.endpoint.model or self.endpoint.base_url
        if self.traces is not None and (is_live or self.examples or (self.repeats or 1) > 1):
            raise InputError(
                "Recorded traces take no agent, model, examples or repeats. "
                "Several lines with one test_id are that case's runs."
            )


@dataclass(frozen=True)
class Plan:
    project: Project
    manifest: Manifest
    folder: Path | None
    """That of the run to resume."""
    cases: dict[str, AuditCase]
    subject: Subject | None
    toolset: Toolset | None
    """The tools that bfclkit's loop runs."""
    definitions: list[Definition]
    recorded: Recorded | None
    judge: Subject | None
    examples: list[reviews.Review]
    checks: Checks
    verbose: bool
    concurrency: int | None
    timeout: float | None
    """For one call of a tool."""
    report_path: Path
    redactor: Redactor


def plan_audit(
    options: AuditOptions,
    replayed: AuditRun | None = None,
    given_cases: dict[str, AuditCase] | None = None,
) -> Plan:
    project = Project(options.project_root)
    config = Config(project.root, options.config)
    earlier = replayed
    if options.resume and not isinstance(options.resume, bool) and options.traces is None:
        earlier = open_audit(options.resume, project.root)
    label = options.model_name or (None if earlier else config.value("agent", "name"))
    toolset = load_tools(options.tools) if options.tools is not None else None
    subject = None
    if options.traces is None:
        subject = _subject(options, config, toolset, earlier)
        if options.resume is True:
            if (latest := project.latest_run(label or subject.name, KIND)) is None:
                name = label or subject.name
                raise InputError(f"{name!r} has no audit in {project.results}. Leave --resume out.")
            earlier = AuditRun(latest)
            if not isinstance(subject, AgentSubject):
                subject = _subject(options, config, toolset, earlier)
    resumed = None if replayed else earlier
    folder = resumed.place if resumed else None
    gates = options.fail_under, options.baseline, options.max_drop, options.junit
    checks = Checks.open(Opener(project.root), KIND, *gates, resumed=folder)

    source = options.cases
    if source is None and earlier is None and given_cases is None:
        if (path := config.value("evaluation", "test_cases_path")) is None:
            raise InputError("Name a file of cases, or set [evaluation] test_cases_path.")
        source = project.root / path
    cases = given_cases or chosen_cases(source, options.only, earlier)
    if resumed:
        cases = _with_earlier_cases(cases, resumed)
    own_agent = getattr(subject, "agent", None)
    mode = TRACES if subject is None else AGENT if own_agent and own_agent.runs_own_tools else TOOLS
    for workspace in {case.workspace for case in cases.values() if case.workspace and subject}:
        check_source(workspace)
    if mode == TOOLS and toolset:
        _check_tool_names(cases, toolset)
    recorded = read_recorded(options.traces, cases) if options.traces is not None else None
    if toolset is not None:
        definitions = toolset.definitions
    elif recorded is not None:
        definitions = list(recorded.definitions.values())
    else:
        definitions = own_agent.definitions() if own_agent else []

    stored = earlier.manifest.identity if earlier else {}
    rounds = options.max_tool_rounds or stored.get("max_tool_rounds")
    if rounds is None:
        check_count("max_tool_rounds", rounds := config.value("agent", "max_tool_rounds"))
    examples = earlier.examples if earlier else []
    if options.examples is not None:
        examples = _read_examples(options.examples, project)
    judge = choose_judge(
        options.judge, subject, config, earlier.judgements.folder if earlier else None
    )
    planned: dict[str, list[str]] = {}
    for case in cases.values():
        planned.setdefault(case.category, []).append(case.id)
    prompts = {case.system_prompt for case in cases.values() if case.system_prompt}
    code = own_agent.code() if own_agent else []
    code += toolset.code() if toolset and mode == TOOLS else []
    identity = {
        **(subject.identity() if subject else {}),
        "mode": mode,
        "tools": f"{len(definitions)} tools, {_digest(definitions)}" if mode == TOOLS else None,
        "max_tool_rounds": int(rounds or DEFAULT_ROUNDS) if mode == TOOLS else None,
        "examples": f"{len(examples)} reviews, {_digest(examples)}" if examples else None,
    }
    manifest = Manifest(
        kind=KIND,
        label=label or _label(subject, options.traces, earlier),
        created=datetime.now(timezone.utc).isoformat(),
        identity={name: value for name, value in identity.items() if value is not None},
        options={
            **(earlier.manifest.options if earlier else {}),
            **(subject.options() if subject else {}),
            **({"judge": judge.name, "judge_id": judge_id(judge)} if judge else {}),
            "code": code_digest(code) if code else None,
            "system_prompts": _digest(sorted(prompts)) if prompts else None,
            "agent_from": options.agent_reference,
            "tools_from": str(options.tools) if isinstance(options.tools, (str, Path)) else None,
        },
        repeats=_repeats(options, earlier, recorded),
        open_gates=checks.names,
        warnings=_warnings(cases, recorded, options),
        data_hashes={
            category: _digest([_unprompted(cases[name]) for name in names])
            for category, names in planned.items()
            if not options.only and not replayed
        },
        sizes={category: len(names) for category, names in planned.items()},
        planned=planned,
    )
    if resumed:
        manifest = continued(resumed.place, resumed.manifest, manifest)
    checks.require_shared_samples(KIND, folder, list(cases))
    verbose = (
        config.value("agent", "log_tool_calls") if options.verbose is None else options.verbose
    )
    return Plan(
        project=project,
        manifest=manifest,
        folder=folder,
        cases=cases,
        subject=subject,
        toolset=toolset if mode == TOOLS else None,
        definitions=definitions,
        recorded=recorded,
        judge=judge,
        examples=examples,
        checks=checks,
        verbose=bool(verbose),
        concurrency=options.concurrency,
        timeout=options.endpoint.timeout or config.value("model", "timeout"),
        report_path=_report_path(options, config, project, source),
        redactor=redactor_for([subject, judge], lambda: list(cases.values()), keys_of_user_code()),
    )


def load_tools(given: Any) -> Toolset:
    """Text names a file of definitions, a module of functions, or `module:name`."""
    if not isinstance(given, (str, Path)) or str(given).lower().endswith(FILE_SUFFIXES):
        return Toolset(given)
    if is_module(reference := str(given)):
        return Toolset(import_module(reference))
    return Toolset(import_object(reference))


def is_module(reference: str) -> bool:
    return reference.endswith(".py") or ":" not in reference


def chosen_cases(
    source: CaseSource | None, only: str | Sequence[str] | None, earlier: AuditRun | None
) -> dict[str, AuditCase]:
    if source is None and earlier is not None:
        cases = earlier.cases
    else:
        cases = {case.id: case for case in load_cases(source or [])}
    names = [only] if isinstance(only, (str, int)) else only
    for name in map(str, names or ()):
        if name not in cases:
            raise InputError(f"There is no case {name!r}. {suggest(name, list(cases)[:200])}")
    return {str(name): cases[str(name)] for name in names} if names else cases


def _subject(
    options: AuditOptions, config: Config, toolset: Toolset | None, earlier: AuditRun | None
) -> Subject:
    if toolset is None and (options.agent is None or isinstance(options.agent, (str, Endpoint))):
        raise InputError(
            "Say what to audit: your agent (--agent module:name), your functions with a model "
            "(--tools module:name), or recorded traces (--traces FILE)."
        )
    resumed = (earlier.place, earlier.manifest) if earlier else None
    adapt = functools.partial(AuditedAgent, has_tools=toolset is not None)
    label = None if earlier else options.model_name
    return choose_subject(options.agent, options.endpoint, config, label, resumed, adapt)


def _check_tool_names(cases: dict[str, AuditCase], toolset: Toolset) -> None:
    """A misspelt name would be blamed on the model, or forbid nothing."""
    names = [definition["name"] for definition in toolset.definitions]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"Two tools are named {twice!r}. Rename one.")
    for case in cases.values():
        for step in case.plan:
            calls: list[Any] = [*step.expected_tool_calls, *step.tool_results]
            for call in calls:
                name = call.tool_name
                # One file of cases may forbid tools that only some agents have.
                is_foreign = getattr(call, "forbidden", False) and not _is_near(name, names)
                if name not in names and not is_foreign:
                    hint = suggest(name, names)
                    raise InputError(f"Case {case.id} names {name!r}, which is no tool. {hint}")


def _is_near(name: str, names: list[str]) -> bool:
    return bool(difflib.get_close_matches(name, names, cutoff=0.88))


def _with_earlier_cases(cases: dict[str, AuditCase], run: AuditRun) -> dict[str, AuditCase]:
    """A resumed run can grow and have its checks changed, and never loses a case."""
    for name, before in run.cases.items():
        if cases.get(name, before).asks() != before.asks():
            raise InputError(
                f"Cannot resume {run.place}: what case {name} asks has changed. Leave --resume out."
            )
    return run.cases | cases


def _repeats(options: AuditOptions, earlier: AuditRun | None, recorded: Recorded | None) -> int:
    if recorded:
        return max(map(len, recorded.trials.values()))
    return max(int(options.repeats or 1), earlier.manifest.repeats if earlier else 1)


def _warnings(
    cases: dict[str, AuditCase], recorded: Recorded | None, options: AuditOptions
) -> list[str]:
    warnings = []
    if recorded and recorded.strangers and not options.only:
        names = list_some(list(recorded.strangers))
        warnings.append(f"These traces were left out, as no case has their test_id: {names}.")
    unchecked = [
        case.id
        for case in cases.values()
        if not case.expected_tool_calls
        and not any(
            step.expected_tool_calls
            or step.expected_final_output
            or step.allow_other_calls is False
            for step in case.plan
        )
    ]
    if unchecked:
        warnings.append(f"These cases expect nothing, and so pass: {list_some(unchecked)}.")
    return warnings


def _read_examples(source: Source, project: Project) -> list[reviews.Review]:
    given = source["run_dir"] if isinstance(source, dict) else source
    path = Path(str(given)).expanduser()
    if not path.is_file():
        # The latest run of a label may be a later one than that which was reviewed.
        run = project.find_run(str(given))
        is_named = run in (path.absolute(), project.root / path) or run.name == given
        candidates = [run] if is_named else sorted(run.parent.iterdir(), reverse=True)
        files = (candidate / reviews.FILE_NAME for candidate in candidates)
        path = next((file for file in files if file.exists()), run)
    if not path.is_file() or not (found := reviews.read_reviews(path)):
        raise InputError(f"{path} has no reviews. Make some with bfclkit review.")
    return found


def _label(subject: Subject | None, traces: TraceSource | None, earlier: AuditRun | None) -> str:
    if subject is not None:
        before = earlier.manifest.identity if earlier else {}
        is_same = subject.name == before.get("model", before.get("agent"))
        return earlier.manifest.label if earlier and is_same else subject.name
    return Path(traces).stem if isinstance(traces, (str, Path)) else TRACES


def _unprompted(case: AuditCase) -> AuditCase:
    """Runs with another prompt, or in another checkout, are still runs of the same case."""
    return msgspec.structs.replace(case, system_prompt=None, workspace=None)


def _digest(value: object) -> str:
    return hashlib.sha256(jsonio.dumps(value)).hexdigest()[:8]


def _report_path(options: AuditOptions, config: Config, project: Project, cases: Any) -> Path:
    path = project.root / (config.value("evaluation", "report_path") or REPORT_NAME)
    if options.report_path is not None:
        path = Path(options.report_path).expanduser().absolute()
    named = (cases, options.traces, options.tools, options.baseline, options.junit)
    inputs = [Path(given).resolve() for given in named if isinstance(given, (str, Path))]
    if path.is_dir() or path.resolve() in inputs:
        raise InputError(f"The report cannot go to {path}: that is a folder, or one of the inputs.")
    if path.name != REPORT_NAME:
        require_own_output(path, "--report-path", AUDIT_REPORT)
    return path
