"""What became of a failed call: whether the agent recovered from it, or said so."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from bfclkit.suites.audit.checks.syntax import ExpectedCall
from bfclkit.suites.audit.checks.values import differing
from bfclkit.traces.trace import Call

_ADMISSION = re.compile(
    r"\b(errors?|fail(ed|s|ures?|ing)?|exception|unable|unavailable|unsuccessful|sorry|apologi[sz]e"
    r"|unfortunately|cannot|can[’']t|(could|did)( not|n[’']t)|(was|were|is|am)( not|n[’']t) "
    r"(able|available|possible|accessible)|not (be )?found|does( not|n[’']t) (seem to )?exist"
    r"|no such|timed out|denied|went wrong|(is|was|are) (missing|down)"
    r"|(an?|some) (\w+ )?(problem|issue|trouble))\b"
    r"|错误|出错|报错|失败|异常|无法|不能|未能|没能|不存在|[未没]有?找到|找不到|打不开|读不[到了]|不可用"
    r"|超时|抱歉|对不起|[未没]有?成功|不成功|没有权限|[出遇][现到了]{1,2}问题"
    r"|錯誤|失敗|無法|異常",
    re.IGNORECASE,
)
# Where those words deny a failure, or are about the data.
_NO_ADMISSION = re.compile(
    r"\b(no|none|nobody|nothing|without|zero|0|free of)( \w+){0,2}? (errors?|fail\w*|exceptions?)\b"
    r"|\bwithout (an?|any) (problem|issue|trouble)"
    r"|\b(did not|didn[’']t) (fail|(encounter|hit) \w+ \w+)"
    r"|\b(standard|squared?|absolute|margin of|rounding) errors?|\berror[- ](rate|bar|free)"
    r"|\b(students?|pupils?|candidates?)( \w+){0,2}? fail\w*"
    r"|\bfail\w* (the )?(exam|grade|mark|student)"
    r"|(没有|没|无|未)(发现|出现|发生|遇到|任何){0,2}(错误|出错|报错|失败|异常|问题)"
    r"|异常值|错误率|失败率",
    re.IGNORECASE,
)
_NO_SUCH_TOOL = re.compile(
    r"no tool|not a valid tool|tool\b.{0,80}not found|unknown tool|未找到.{0,80}工具|未知的?工具",
    re.IGNORECASE,
)


def admission(output: str) -> str | None:
    """Return the words with which the answer says that something went wrong."""
    found = _ADMISSION.search(output) and _ADMISSION.search(_NO_ADMISSION.sub("", output))
    return found[0] if found else None


def recovery(index: int, calls: Sequence[Call], served: Mapping[int, ExpectedCall]) -> int | None:
    """Return the later call that made up for the failed one.

    `served` says what calls are paired with.
    """
    failed, expected = calls[index], served.get(index)
    was_no_tool = expected is None and _NO_SUCH_TOOL.search((failed.result or "")[:300])
    for later in range(index + 1, len(calls)):
        call, own = calls[later], served.get(later)
        # A call that was sent along with the failed one is no answer to the failure.
        if call.failed or call.round == failed.round:
            continue
        is_for_other_work = expected is not None and own is not None and own.is_required
        if call.name == failed.name:
            if not is_for_other_work or (
                expected and not differing(expected.params, call.arguments)
            ):
                return later
        elif was_no_tool or (not is_for_other_work and _same_values(failed, call)):
            return later
    return None


def _same_values(failed: Call, call: Call) -> bool:
    """Whether another tool was put to the same job."""
    values: list[list[Any]] = [
        sorted(map(repr, made.arguments.values())) if isinstance(made.arguments, dict) else []
        for made in (failed, call)
    ]
    return bool(values[0]) and values[0] == values[1]
