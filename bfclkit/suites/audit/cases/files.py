"""Reading cases, and refusing a wrong one with its place and its remedy."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any, get_args

import msgspec
from msgspec import Struct

from bfclkit._util.files import Oversized, read_records
from bfclkit._util.text import show
from bfclkit.core.errors import InputError, suggest
from bfclkit.suites.audit.cases.format import AuditCase, CaseFile, Step
from bfclkit.suites.audit.checks.values import BadValue, check_expected
from bfclkit.suites.audit.options import CaseSource
from bfclkit.traces.trace import MAX_DEPTH, is_within_depth, plain

_Path = list[str | int]
_Where = Callable[[_Path], str]
"""The file and line of a path within a case."""


def load_cases(source: CaseSource) -> list[AuditCase]:
    """Read cases from a JSON, JSON Lines or YAML file, or from the same data in Python."""
    path = Path(source).expanduser() if isinstance(source, (str, Path)) else None
    values = _file_values(path) if path else [(plain(source), lambda _: "The cases")]
    cases: dict[str, AuditCase] = {}
    for value, where in values:
        for case, place in _cases_in(value, where):
            if case.id in cases:
                raise InputError(f"{place([])}: a second case has the test_id {case.id!r}.")
            if case.workspace is not None:
                folder = (path.parent if path else Path()) / Path(case.workspace).expanduser()
                case.workspace = str(folder.absolute())
            cases[case.id] = case
    if not cases:
        raise InputError(f"{path or 'The list'} holds no cases.")
    return list(cases.values())


def _file_values(path: Path) -> Iterator[tuple[Any, _Where]]:
    if path.suffix.lower() in (".yaml", ".yml"):
        from bfclkit.suites.audit.cases.yaml_files import read_documents

        for document in read_documents(path):
            yield document.data, lambda at, d=document: f"{path}, line {d.line(at)}"  # type: ignore[misc]
    else:
        for line, value in read_records(path):
            yield value, lambda _, line=line: f"{path}, line {line}"  # type: ignore[misc]


def _cases_in(value: Any, where: _Where) -> Iterator[tuple[AuditCase, _Where]]:
    def within(*prefix: str | int) -> _Where:
        return lambda at: where([*prefix, *at])

    if isinstance(value, list):
        for index, item in enumerate(value):
            yield _case(item, within(index)), within(index)
    elif isinstance(value, dict) and "test_id" not in value and _has_a_list_of_cases(value):
        listed = value.get("cases")
        head = _converted({**value, "cases": []} if listed else value, CaseFile, where, "the file")
        for case, place in _cases_in(listed, within("cases")):
            if case.system_prompt is None:
                case.system_prompt = head.system_prompt
            case.workspace = case.workspace or head.workspace
            yield case, place
    else:
        yield _case(value, where), where


def _has_a_list_of_cases(fields: dict[str, Any]) -> bool:
    return any("case" in key.lower() and isinstance(item, list) for key, item in fields.items())


def _case(value: Any, where: _Where) -> AuditCase:
    if isinstance(value, Oversized) or (isinstance(value, dict) and not is_within_depth(value)):
        raise InputError(f"{where([])}: a case is nested more than {MAX_DEPTH} levels deep.")
    if not isinstance(value, dict):
        raise InputError(f"{where([])}: a case is an object with a test_id, not {show(value)}.")
    title = f"case {value['test_id']}" if "test_id" in value else "a case"
    case: AuditCase = _converted(value, AuditCase, where, title)
    try:
        _check_case(case)
    except BadValue as error:
        raise _refusal(where, title, error.place, str(error)) from None
    return case


def _converted(value: Any, kind: type[Struct], where: _Where, title: str) -> Any:
    try:
        return msgspec.convert(value, kind)
    except UnicodeError:
        raise InputError(f"{where([])}: {title} has half of a Unicode character.") from None
    except msgspec.ValidationError as error:
        problem, _, place = str(error).rpartition(" - at `$")
        problem, place = (problem, place.rstrip("`")) if problem else (place, "")
    if unknown := re.fullmatch("Object contains unknown field `(.*)`", problem, re.DOTALL):
        hint = suggest(unknown[1].strip().lower(), _keys_at(kind, _parts(place)))
        raise _refusal(where, title, place, f"there is no key {unknown[1]!r}. {hint}", unknown[1])
    problem = problem.replace("Object missing required field", "it needs the key")
    raise _refusal(where, title, place, f"{problem[0].lower()}{problem[1:]}.")


def _keys_at(kind: Any, path: _Path) -> list[str]:
    """List the keys that an object may have at a place in a value of this type."""
    if not (isinstance(kind, type) and not get_args(kind) and issubclass(kind, Struct)):
        return [key for member in get_args(kind) for key in _keys_at(member, path)]
    types = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
    names = [part for part in path if isinstance(part, str)]
    return _keys_at(types[names[0]], [*names[1:]]) if names else list(types)


def _parts(place: str) -> _Path:
    return [int(index) if index else key for index, key in re.findall(r"\[(\d+)]|([^.[]+)", place)]


def _refusal(where: _Where, title: str, place: str, problem: str, *key: str) -> InputError:
    at = f", at {place.lstrip('.')}" if place else ""
    return InputError(f"{where([*_parts(place), *key])}: in {title}{at}, {problem}")


def _check_case(case: AuditCase) -> None:
    if (case.user_request is None) == (not case.steps):
        raise BadValue("", "give either a user_request, or steps that each have one.")
    if case.steps and (case.expected_tool_calls or case.expected_final_output):
        raise BadValue("", "the checks of a case with steps belong in its steps.")
    for name in case.files or ():
        path = PureWindowsPath(name)
        if path.anchor or ".." in path.parts or not path.parts or "\0" in name:
            raise BadValue("files", f"{name!r} must be a path inside the case's folder.")
    _check_step(case, "")
    names = [step.name for step in case.steps if step.name]
    if len(set(names)) < len(names):
        raise BadValue("steps", "two steps have the same name.")
    for index, step in enumerate(case.steps):
        _check_step(step, f"steps[{index}]")


def _check_step(step: Step | AuditCase, place: str) -> None:
    for index, call in enumerate(step.expected_tool_calls):
        if call.forbidden and call.required:
            at = f"{place}.expected_tool_calls[{index}]"
            raise BadValue(at, "a call cannot be both required and forbidden.")
        _check_params(call.params, place, "expected_tool_calls", index)
    for index, scripted in enumerate(step.tool_results):
        if (scripted.result is msgspec.UNSET) == (scripted.error is None):
            raise BadValue(f"{place}.tool_results[{index}]", "give either a result or an error.")
        _check_params(scripted.params, place, "tool_results", index)
    for check in step.all_checks():
        check.validate(place)


def _check_params(params: dict[str, Any], place: str, key: str, index: int) -> None:
    for name, expected in params.items():
        if isinstance(expected, (dict, list)):
            check_expected(expected, f"{place}.{key}[{index}].params.{name}")
