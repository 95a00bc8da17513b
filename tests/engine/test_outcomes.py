"""Refused, or an error: the outcome follows from what a server does, whatever it says."""

import itertools
import json
import os
import random
import re
import time
import zlib

import pytest

from bfclkit import Endpoint, load_results
from bfclkit.testing import GroundTruth, Raw, call_message, text_message
from tests.agents.replies import completion, delta, error, stream
from tests.support import asked, cli, is_probe, on, outcomes, run

pytestmark = pytest.mark.usefixtures("quick_retries")

BLANK = completion(text_message(" \n"), usage={"completion_tokens": 0})
WORDS = (
    *(
        "boom",
        "请求失败",
        "context length",
        "model not found",
        "insufficient balance",
        "overloaded",
    ),
    *("invalid api key", "content filter", "temperature", "not supported", "try again", "json"),
)


def counts(summary):
    return tuple(summary[f"{name}_samples"] for name in ("correct", "refused", "error"))


def is_hit(request, one_in):
    """Picks the same requests every time."""
    text = json.dumps(request["messages"]).encode()
    return not is_probe(request) and zlib.crc32(text) % one_in == 0


def turning_down(fault):
    return lambda request: fault if is_hit(request, 4) else "No tool fits."


REFUSALS = [
    *(error(status, "出错了") for status in (200, 400, 403, 404, 413, 422, 451, 500, 502, 503)),
    error(500, "cannot parse: 'Your insufficient balance, model not found'"),
    Raw(0),
    *(completion(text_message("I am"), reason) for reason in ("RECITATION", "sensitive", "abort")),
    completion(text_message(None), "tool_calls"),
    stream(delta(content="I will"), "data: [DONE]"),
]


@pytest.mark.parametrize("fault", REFUSALS, ids=lambda fault: f"{fault.status} {fault.body!s:.50}")
def test_a_request_that_keeps_failing_while_others_are_answered_is_refused(serve, fault):
    flags = ["--category", "irrelevance", "--samples", 24, "--max-retries", 3, "--json"]
    outcome = cli("run", *on(serve(turning_down(fault))), *flags)
    correct, refused, errors = counts(outcome.json)
    assert (outcome.status, errors, correct + refused, 0 < refused < 24) == (0, 0, 24, True)
    assert {cause["side"] for cause in outcome.json["causes"]} == {"set-up"}
    assert f"{refused} refused by the server" in outcome.err


@pytest.mark.parametrize(
    "fault", [error(429, "Slow"), error(402, "Short"), Raw(503, "Later", {"Retry-After": "0"})]
)
def test_what_is_about_load_or_credit_is_never_a_refusal(serve, fault):
    _, refused, errors = counts(run(serve(turning_down(fault)), "irrelevance", 24))
    assert (refused, errors > 0) == (0, True)


@pytest.mark.parametrize("fault", [*REFUSALS[:10], Raw(0), BLANK], ids=lambda fault: fault.status)
@pytest.mark.parametrize("concurrency", [1, 8])
def test_an_outage_at_the_end_is_never_taken_for_refusals(serve, fault, concurrency):
    count = itertools.count()
    server = serve(lambda request: "No." if next(count) < 20 else fault, latency=0.01)
    assert counts(run(server, "irrelevance", 24, concurrency=concurrency)) == (20, 0, 4)


def test_any_number_of_refusals_in_a_row_leaves_a_score(serve):
    truth = GroundTruth("multiple")
    server = serve(lambda r: error(400, "Too many tools") if len(r["tools"]) > 2 else truth(r))
    results = run(server, "multiple", 0)
    assert results["refused_samples"] > 100
    assert results["leaderboard"]["multiple"] == 1 - results["refused_samples"] / 200


def test_a_run_in_which_every_sample_is_refused_is_not_green(serve):
    server = serve(lambda request: "OK." if is_probe(request) else error(400, "Too long for me"))
    outcome = cli("run", *on(server), "--fail-under", 0, "--json")
    assert (outcome.status, counts(outcome.json)) == (3, (0, 5, 0))
    assert "answered no sample in full. It said: refused: Too long for me" in outcome.err


@pytest.mark.parametrize(
    ("field", "flags", "remedy"),
    [
        ("max_tokens", ["--max-tokens", 99999], "without --max-tokens 99999"),
        ("top_k", ["--extra-body", '{"top_k": 5, "top_p": 1}'], "without top_k in --extra-body"),
        ("stream", ["--stream"], "without --stream"),
        ("tools", [], "only without tools"),
        ("model", [], "参数有误"),
    ],
)
def test_a_setting_that_every_request_is_refused_for_is_named(serve, field, flags, remedy):
    server = serve(lambda request: error(400, "参数有误") if field in request else "No.")
    outcome = cli("run", *on(server), "--category", "irrelevance", "--samples", 0, *flags)
    assert (outcome.status, remedy in outcome.err) == (2, True), outcome.err
    assert len(server.requests) < 60


@pytest.mark.parametrize(
    ("is_refused", "change"),
    [
        (lambda request: "temperature" in request, "temperature was left out"),
        (lambda request: not request.get("stream"), "Replies were streamed"),
    ],
)
def test_a_default_that_is_refused_is_changed_and_recorded(serve, is_refused, change):
    truth = GroundTruth()
    results = run(serve(lambda r: error(400, "参数有误") if is_refused(r) else truth(r)))
    assert results["correct_samples"] == 5
    assert [change in line for line in results["request_changes"]] == [True]


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        (error(500, "tools param requires --jinja flag"), "with --jinja"),
        (error(200, "没有这个接口"), "most servers need /v1"),
    ],
)
def test_remedies(serve, fault, remedy, monkeypatch):
    server = serve(lambda request: fault)
    monkeypatch.setattr(
        "bfclkit.agents.endpoint.replicas.Replica.url", lambda *_: f"{server.url}/responses"
    )
    outcome = cli("run", "--model", "m", "--base-url", server.url.removesuffix("/v1"))
    assert (outcome.status, remedy in outcome.err) == (2, True)


@pytest.mark.parametrize("answers_probes", [False, True])
def test_a_server_that_sends_only_blanks_gets_no_score(serve, answers_probes):
    server = serve(lambda request: "OK." if answers_probes and is_probe(request) else BLANK)
    outcome = cli("run", *on(server), "--category", "irrelevance", "--json")
    assert (outcome.status, counts(outcome.json)) == (3, (0, 0, 5))


def test_an_agent_that_sends_only_blanks_gets_no_score():
    assert counts(run(lambda prompt: "", "irrelevance")) == (0, 0, 5)


@pytest.mark.parametrize("fault", [BLANK, error(400, "maximum context length"), error(500, "?")])
def test_a_broken_replica_costs_nothing(serve, fault):
    urls = [serve(lambda request: fault).url, serve(GroundTruth(), latency=0.01).url]
    assert counts(run(Endpoint("scripted", urls), samples=60)) == (60, 0, 0)


def test_a_blank_that_lasts_is_the_models_answer_and_is_noted(serve):
    server = serve(turning_down(BLANK))
    results = run(server, "irrelevance", 24)
    assert counts(results) == (24, 0, 0)
    noted = [entry for entry in results["detailed_results"] if "blank" in str(entry["notes"])]
    assert len(asked(server)) >= 24 + len(noted) > 24
    assert f"In {len(noted)} samples: A reply was blank" in results["warnings"][0]


def test_a_server_that_is_loading_its_model_is_waited_for(serve):
    truth, ready = GroundTruth(), time.monotonic() + 1
    server = serve(lambda r: error(503, "正在加载") if time.monotonic() < ready else truth(r))
    assert counts(run(server)) == (5, 0, 0)


def test_the_server_can_ask_for_a_retry(serve):
    faults = [Raw(400, "Again", {"x-should-retry": "true"})] * 4
    server = serve(lambda request: faults.pop() if faults else "No.")
    assert (counts(run(server, "irrelevance", 1)), len(server.requests)) == ((1, 0, 0), 5)


def test_a_refused_memory_is_filled_on_resume_and_its_questions_are_asked_anew(serve):
    truth, is_cramped = GroundTruth("memory_rec_sum"), [True]
    stores = call_message(("memory_append", {"text": "Noted."}))

    def script(request):
        text, last = json.dumps(request["messages"]), request["messages"][-1]
        if is_cramped and len(request["messages"]) > 4:
            return error(400, "Too long")
        if is_probe(request) or last["role"] == "tool":
            return "OK."
        answer = truth(request)
        is_question = answer["content"].startswith("It is")
        return (answer if "Noted." in text else "I forget.") if is_question else stores

    server = serve(script)
    cramped = run(server, "memory_rec_sum", 2, first=True)
    assert [(c["name"], c["side"]) for c in cramped["causes"]] == [("memory_incomplete", "set-up")]
    server.requests.clear()
    run(server, "memory_rec_sum", 2, resume=True)
    assert all(len(request["messages"]) > 4 for request in asked(server))
    is_cramped.clear()
    resumed = run(server, "memory_rec_sum", 2, resume=True)
    assert (counts(resumed), resumed["warnings"]) == ((2, 0, 0), [])


class Faulty:
    """A server that fails in ways, at times and with words that a seed picks."""

    def __init__(self, model, seed):
        self._model, self._generator, self._count = model, random.Random(seed), itertools.count()
        pick = self._generator
        self._rules = [self._rule(pick) for _ in range(pick.randint(1, 3))]
        # A server is believed where it says that a request is too long, or filtered.
        self.has_only_outages = all(
            kind == "outage" and not re.search("context|filter", str(fault.body))
            for kind, _, fault in self._rules
        )

    def _rule(self, pick):
        words = " ".join(pick.sample(WORDS, pick.randint(0, 2)))
        faults = [
            error(pick.choice([200, 400, 403, 404, 413, 422, 429, 500, 502, 503, 504]), words),
            Raw(pick.choice([200, 400, 502]), f"<html>{words}</html>"),
            Raw(0),
            Raw(200, {"choices": []}),
            completion(text_message(words), pick.choice(["error", "content_filter", "SAFETY"])),
            completion(text_message(None), "tool_calls"),
            stream(delta(content="I will"), *pick.choice([(), ("data: [DONE]",)])),
        ]
        kind = pick.choice(["some", "flaky", "outage"])
        # A blank that lasts is the model's own answer, by definition.
        fault = pick.choice(faults + [BLANK] * 3 * (kind != "some"))
        start = pick.randint(0, 80)
        when = {
            "some": pick.randint(2, 9),
            "flaky": pick.uniform(0.05, 0.4),
            "outage": range(start, start + pick.choice([3, 20, 10**6])),
        }
        return kind, when[kind], fault

    def __call__(self, request):
        number = next(self._count)
        for kind, when, fault in self._rules:
            if kind == "some" and is_hit(request, when):
                return fault
            if kind == "flaky" and self._generator.random() < when:
                return fault
            if kind == "outage" and number in when:
                return fault
        return self._model(request)


def test_no_faulty_server_gets_a_green_exit_with_a_verdict_of_its_own_making(serve):
    category = "simple_python,irrelevance,multi_turn_base"
    truth = GroundTruth(category)

    def model(request):
        is_wrong = not is_probe(request) and len(json.dumps(request["messages"])) % 9 == 0
        return call_message(("guess", {})) if is_wrong else truth(request)

    flags = ["--category", category, "--samples", 5, "--json"]
    clean = outcomes(run(serve(model), category, 5))
    first, statuses = int(os.environ.get("BFCLKIT_TEST_SEED", "0")) * 1000, []
    for seed in range(first, first + int(os.environ.get("BFCLKIT_TEST_SERVERS", "30"))):
        script = Faulty(model, seed)
        outcome = cli("run", *on(serve(script)), "--model-name", seed, *flags)
        statuses.append(outcome.status)
        assert outcome.status in (0, 2, 3), seed
        if outcome.status == 2:
            continue
        results = load_results(str(seed))
        set_up = {cause["name"] for cause in results["causes"] if cause["side"] == "set-up"}
        for entry in results["detailed_results"]:
            is_same = (entry["status"], entry["error_type"]) == clean[entry["sample_id"], 0]
            is_excused = entry["cause"] in set_up or (entry["status"] == "error" and outcome.status)
            assert is_same or is_excused, (seed, entry)
        assert not (script.has_only_outages and results["refused_samples"]), seed
    assert {0, 3} <= set(statuses)


@pytest.mark.parametrize("status", [503, 413])
def test_an_outage_that_probes_survive_refuses_nothing(serve, status):
    truth, count = GroundTruth(), itertools.count()

    def script(request):
        if is_probe(request):
            return "OK."
        return error(status, "Not now") if 20 <= next(count) < 140 else truth(request)

    results = run(serve(script), samples=40, concurrency=20, max_retries=30)
    assert (results["correct_samples"], results["refused_samples"]) == (40, 0)


@pytest.mark.parametrize("as_stream", [False, True])
def test_an_error_inside_a_choice_is_no_answer(serve, as_stream):
    part = {"delta" if as_stream else "message": text_message("Par"), "finish_reason": "stop"}
    body = {"choices": [part | {"error": {"code": 502, "message": "Upstream"}}]}
    server = serve(lambda request: stream(body) if as_stream else Raw(200, body))
    assert cli("run", *on(server), "--category", "irrelevance").status in (2, 3)


@pytest.mark.parametrize("text", ["<think>\n</think>\n", "<|im_end|>"])
def test_special_tokens_alone_are_a_blank_reply(serve, text):
    outcome = cli("run", *on(serve(lambda request: text)), "--category", "irrelevance")
    assert (outcome.status, "blank reply" in outcome.out) == (3, True)


def test_conversations_that_are_all_refused_midway_are_not_green(serve):
    truth = GroundTruth("multi_turn_base")
    server = serve(
        lambda r: (
            "OK."
            if is_probe(r)
            else error(400, "No")
            if r["messages"][-1]["role"] == "tool"
            else truth(r)
        )
    )
    results = run(server, "multi_turn_base", 4)
    assert (results["refused_samples"], results["is_complete"]) == (4, False)
