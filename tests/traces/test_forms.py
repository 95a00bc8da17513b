"""Seeded conversations, written in each form, read back as the same calls."""

import json
import random

import pytest

from bfclkit.traces.readers import read_turns
from bfclkit.traces.trace import UnreadableTrace

REQUEST, ANSWER = "请求", "The answer."


def conversation(rng):
    """Rounds of calls, each an id, a name, arguments, a result and whether it failed."""
    values = [1, 2.5, None, True, "北京", 'a "b" (c)', [1, {"k": "v"}], "two\nlines"]
    return [
        [
            (f"id{r}{n}", rng.choice(["a", "b"]), {"x": rng.choice(values)}, *rng.choice(RESULTS))
            for n in range(rng.randint(1, 3))
        ]
        for r in range(rng.randint(0, 3))
    ]


RESULTS = [("结果\n(two lines)", False), ("[ERROR] no", True)]


def chat(rounds):
    messages = [{"role": "system", "content": "Be good"}, {"role": "user", "content": REQUEST}]
    for calls in rounds:
        made = [
            {"id": i, "function": {"name": n, "arguments": json.dumps(a)}} for i, n, a, *_ in calls
        ]
        messages.append({"role": "assistant", "content": "Let me see", "tool_calls": made})
        messages += [{"role": "tool", "tool_call_id": c[0], "content": c[3]} for c in calls[::-1]]
    return {"messages": [*messages, {"role": "assistant", "content": ANSWER}]}


def responses(rounds):
    items = [{"role": "user", "content": [{"type": "input_text", "text": REQUEST}]}]
    for calls in rounds:
        items.append({"type": "reasoning", "summary": [{"text": "Hm"}]})
        items += [
            {"type": "function_call", "call_id": i, "name": n, "arguments": json.dumps(a)}
            for i, n, a, *_ in calls
        ]
        items += [{"type": "function_call_output", "call_id": c[0], "output": c[3]} for c in calls]
    content = [{"type": "output_text", "text": ANSWER}]
    return {
        "input": items,
        "output": [{"type": "message", "role": "assistant", "content": content}],
    }


def anthropic(rounds):
    messages = [{"role": "user", "content": REQUEST}]
    for calls in rounds:
        uses = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a, *_ in calls]
        results = [
            {
                "type": "tool_result",
                "tool_use_id": i,
                "content": [{"type": "text", "text": r}],
                "is_error": f,
            }
            for i, _, _, r, f in calls
        ]
        messages.append(
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}, *uses]}
        )
        messages.append({"role": "user", "content": [*results, {"type": "text", "text": "Go on"}]})
    return [*messages, {"role": "assistant", "content": [{"type": "text", "text": ANSWER}]}]


def langchain(rounds):
    messages = [{"type": "human", "content": REQUEST}]
    for calls in rounds:
        blocks = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a, *_ in calls]
        made = [{"id": i, "name": n, "args": a} for i, n, a, *_ in calls]
        messages.append({"type": "ai", "content": blocks, "tool_calls": made})
        messages += [{"type": "tool", "tool_call_id": c[0], "content": c[3]} for c in calls]
    return [{"type": m["type"], "data": m} for m in [*messages, {"type": "ai", "content": ANSWER}]]


def otlp(rounds):
    said = [{"role": "assistant", "parts": [{"type": "text", "content": ANSWER}]}]
    listed = [
        {
            "operation.name": "execute_tool",
            "tool.name": n,
            "tool.call.arguments": json.dumps(a),
            "tool.call.result": r,
        }
        for calls in rounds
        for _, n, a, r, _ in calls
    ]
    listed.append({"operation.name": "chat", "output.messages": json.dumps(said)})
    spans = [
        {
            "startTimeUnixNano": str(95 + start),
            "attributes": [
                {"key": f"gen_ai.{k}", "value": {"stringValue": v}} for k, v in own.items()
            ],
        }
        for start, own in enumerate(listed)
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans[::-1]}]}]}


def log(rounds, written=json.dumps):
    lines = [
        f"[第{number}轮] 模型调用工具: {name}({written(arguments)})\r\n  [工具返回] {result}"
        for number, calls in enumerate(rounds, 1)
        for _, name, arguments, result, _ in calls
    ]
    return {"log": "\r\n".join(lines), "output": ANSWER}


def python_log(rounds):
    return log(rounds, repr)


FORMS = [chat, responses, anthropic, langchain, otlp, log, python_log]


@pytest.mark.parametrize("form", FORMS)
def test_round_trip(form):
    rng = random.Random(3)
    for _ in range(200):
        rounds = conversation(rng)
        [trace] = read_turns(form(rounds))
        read = [(call.name, call.arguments, call.result, call.failed) for call in trace.calls]
        assert (read, trace.output) == ([call[1:] for calls in rounds for call in calls], ANSWER)


def damaged(rng, value):
    if rng.random() < 0.04:
        return rng.choice([None, 1, "x", [], {}, [[]], True, {"type": 1}])
    if isinstance(value, dict):
        return {key: damaged(rng, item) for key, item in value.items() if rng.random() > 0.03}
    return [damaged(rng, item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("form", FORMS)
def test_a_damaged_trace_is_read_or_refused_and_never_crashes(form):
    import msgspec

    rng = random.Random(4)
    for _ in range(1500):
        try:
            turns = read_turns(damaged(rng, form(conversation(rng))))
        except UnreadableTrace:
            continue
        for trace in turns or ():
            assert msgspec.convert(msgspec.to_builtins(trace), type(trace)) == trace


@pytest.mark.parametrize(
    "recorded",
    [
        [{"role": "model", "parts": [{"functionCall": {"name": "a"}}]}],
        [{"role": "assistant", "content": [{"toolUse": {"name": "a"}}]}],
        [{"role": "assistant", "content": [{"type": "tool-call", "toolName": "a"}]}],
        [{"role": "tool", "tool_call_id": "1", "content": "a result of no call"}],
        [{"attributes": {"gen_ai.operation.name": "chat"}}],
        "Step 1: called a",
        [{"name": "a", "arguments": {}}] * 5001,
    ],
)
def test_what_may_hide_a_call_is_refused(recorded):
    with pytest.raises(UnreadableTrace):
        read_turns(recorded)


def test_what_spans_did_not_capture_is_unknown_and_not_empty():
    span = {"name": "execute_tool a", "attributes": {"gen_ai.operation.name": "execute_tool"}}
    [trace] = read_turns([{**span, "status": {"code": 2}}])
    assert (trace.output, trace.calls[0].arguments, trace.calls[0].failed) == (None, None, True)


def test_the_providers_own_tools_and_the_old_function_call():
    [trace] = read_turns(
        [
            {"type": "web_search_call", "id": "w", "status": "failed", "action": {"query": "q"}},
            {"role": "assistant", "function_call": {"name": "a", "arguments": "{}"}},
            {"role": "function", "name": "a", "content": "ok"},
        ]
    )
    assert [(c.name, c.arguments, c.failed) for c in trace.calls] == [
        ("web_search", {"query": "q"}, True),
        ("a", {}, False),
    ]
