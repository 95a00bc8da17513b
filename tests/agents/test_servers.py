"""Servers that bend the protocol, each as it has been seen to."""

import json
from pathlib import Path

import pytest

from bfclkit import EndpointError
from bfclkit.testing import GroundTruth, Raw, call_message, text_message
from tests.agents.replies import completion, delta, error, in_turn, stream
from tests.support import asked, cli, dead_url, on, read_rows, run

pytestmark = pytest.mark.usefixtures("quick_retries")

TRIANGLE = call_message(("calculate_triangle_area", {"base": 10, "height": 5}))
ARGUMENTS = {"base": 10, "height": 5}


def first(server, category="simple_python", **options):
    results = run(server, category, 1, first=True, **options)
    return results, results["detailed_results"][0]


def test_the_request_is_minimal_and_names_the_model_unchanged(serve):
    server = serve(lambda request: TRIANGLE)
    cli("run", "--model", "org/my_model", "--base-url", server.url, "--samples", 1, "--no-official")
    [request] = server.requests
    assert request.keys() == {"model", "messages", "tools", "temperature"}
    assert (request["model"], request["temperature"]) == ("org/my_model", 0.001)
    assert cli("score", "result/org_my_model", "--json").json["label"] == "org/my_model"


def test_sampling_settings_headers_and_extra_fields_are_sent(serve):
    server = serve(lambda request: TRIANGLE)
    flags = ["--temperature", 0, "--max-tokens", 64, "--request-seed", 7, "--header", "X-Team: a:b"]
    cli("run", *on(server), "--samples", 1, *flags, "--extra-body", '{"top_p": 0.5}')
    sent = server.requests[0]
    assert [sent[key] for key in ("temperature", "max_tokens", "seed", "top_p")] == [0, 64, 7, 0.5]
    assert server.headers[0]["X-Team"] == "a:b"


def test_an_empty_list_of_tools_is_left_out(serve):
    server = serve(lambda request: "No.")
    run(server, "live_irrelevance", 0)
    assert sum("tools" not in request for request in server.requests) == 4
    assert all(request.get("tools") != [] for request in server.requests)


def with_function(**function):
    return text_message(None) | {"tool_calls": [{"id": "", "function": function}]}


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(completion(TRIANGLE), id="no usage, and finish_reason stop"),
        pytest.param(completion(TRIANGLE, usage={"prompt_tokens": None}), id="null usage"),
        pytest.param(
            completion(with_function(name="calculate_triangle_area", arguments=ARGUMENTS)),
            id="arguments as an object, and an empty id",
        ),
        pytest.param(completion(TRIANGLE | {"reasoning": {"text": "base=3"}}), id="reasoning"),
        pytest.param(Raw(200, b"\n\n " + json.dumps(completion(TRIANGLE).body).encode()), id="pad"),
        pytest.param(completion(TRIANGLE | {"content": "\ud83d"}), id="a lone surrogate"),
    ],
)
def test_a_right_call_is_read_however_it_is_wrapped(serve, answer):
    results, entry = first(serve(lambda request: answer))
    assert entry["success"]
    assert entry["predicted"] == [{"name": "calculate_triangle_area", "arguments": ARGUMENTS}]
    assert cli("score", "result/scripted", "--json").json["correct_samples"] == 1
    json.dumps(results)


def test_reasoning_is_stored(serve):
    first(serve(lambda request: TRIANGLE | {"reasoning": {"text": "half of it"}}))
    [row] = read_rows("result/scripted/non_live/BFCL_v4_simple_python_result.json")
    assert row["reasoning_content"] == {"text": "half of it"}


def test_an_empty_list_of_calls_leaves_the_text_as_the_answer(serve):
    server = serve(lambda request: text_message("Michael") | {"tool_calls": []})
    assert first(server, "memory_kv")[1]["success"]


@pytest.mark.parametrize(
    "fault",
    [
        Raw(200, b""),
        Raw(200, b"\n\n\n"),
        Raw(200, {"choices": []}),
        Raw(200, {"choices": None}),
        Raw(200, {"choices": [{"message": None}]}),
        Raw(200, {"choices": [{"message": {"tool_calls": [7]}}]}),
        Raw(200, b'{"choices": [{"mess'),
        Raw(200, b"[" * 100_000),
        completion(text_message(""), "error"),
        error(200, "Provider returned error", code=502),
        error(503, "Loading model"),
        Raw(502, b"<html>Bad Gateway</html>"),
        Raw(0),
        stream(delta(content="I can")),
        stream(delta(content="I can"), {"error": {"message": "upstream failed"}}),
    ],
    ids=lambda fault: f"{fault.status} {str(fault.body)[:30]}",
)
def test_what_is_not_an_answer_is_asked_again_and_never_scored(serve, fault):
    server = serve(in_turn(fault, fault, TRIANGLE))
    assert first(server)[1]["success"]
    assert len(server.requests) == 3

    results, _ = first(serve(lambda request: fault), "irrelevance", settings={"max_retries": 1})
    assert (results["correct_samples"], results["error_samples"]) == (0, 1)


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        (error(401, "Incorrect API key provided"), "Check the API key"),
        (
            Raw(400, [{"error": {"code": 400, "message": "API key not valid."}}]),
            "Check the API key",
        ),
        (error(200, "No auth credentials found", code=401), "Check the API key"),
        (error(403, "Forbidden"), "may use this model"),
        (error(404, "The model `scripted` does not exist."), "Check --model"),
        (error(400, "Model Not Exist"), "Check --model"),
        (error(429, "You exceeded your current quota", code="insufficient_quota"), "Add credit"),
        (error(402, "Insufficient Balance"), "Add credit"),
        (
            error(400, '"auto" tool choice requires --enable-auto-tool-choice and more'),
            "--enable-auto-tool-choice and --tool-call-parser, or use --mode prompt",
        ),
        (error(400, "library/gemma does not support tools"), "--mode prompt"),
        (Raw(307, b"", {"Location": "/elsewhere"}), "Give the final one"),
    ],
    ids=lambda value: str(getattr(value, "body", value))[:40],
)
def test_a_fault_that_every_request_would_meet_stops_the_run_at_once(serve, fault, remedy):
    server = serve(lambda request: fault)
    outcome = cli("run", *on(server), "--category", "irrelevance", "--samples", 0)
    assert outcome.status == 2
    assert remedy in outcome.err
    assert len(server.requests) <= 8
    assert not Path("score").exists()
    in_python = remedy.replace("--model", "model=").replace("--mode prompt", 'mode="prompt"')
    with pytest.raises(EndpointError, match=in_python):
        run(server)


def test_a_limit_per_minute_is_not_taken_for_an_empty_account(serve):
    limit = error(429, "You exceeded your current quota. Please retry in 2s.")
    assert first(serve(in_turn(limit, TRIANGLE)))[1]["success"]


def test_a_404_from_a_server_that_has_answered_is_a_passing_fault(serve):
    server = serve(in_turn("No.", Raw(404, b"no healthy upstream"), "No."))
    assert run(server, "irrelevance", 3, concurrency=1)["correct_samples"] == 3


def test_a_base_url_without_v1_is_told_so(serve):
    bare = serve(lambda request: TRIANGLE).url.removesuffix("/v1")
    outcome = cli("run", "--model", "m", "--base-url", bare)
    assert (outcome.status, f"{bare}/v1" in outcome.err) == (2, True)


def test_lm_studios_200_for_an_unknown_path_stops_the_run(serve):
    unknown = Raw(200, {"error": "Unexpected endpoint or method. Returning 200 anyway"})
    outcome = cli("run", *on(serve(lambda request: unknown)))
    assert (outcome.status, "Check --base-url" in outcome.err) == (2, True)


def test_a_pasted_path_and_a_query_are_handled(serve):
    server = serve(lambda request: TRIANGLE)
    url = f"{server.url}/chat/completions/?api-version=1"
    assert cli("run", "--base-url", url, "--samples", 1, "--no-official").status == 0
    assert server.paths == ["/v1/chat/completions?api-version=1"]
    assert server.requests[0]["model"] == "scripted"


def test_a_dead_endpoint_scores_nothing_on_irrelevance():
    flags = ["--model", "m", "--base-url", dead_url(), "--category", "irrelevance", "--samples", 0]
    outcome = cli("run", *flags, "--json")
    assert outcome.status == 3
    assert (outcome.json["correct_samples"], outcome.json["error_samples"]) == (0, 240)
    assert outcome.json["leaderboard"]["irrelevance"] is None
    assert "Cannot reach" in outcome.err
    assert not list(Path("result").rglob("*_result.json"))


@pytest.mark.parametrize(
    ("name", "after"), [("temperature", None), ("max_tokens", "max_completion_tokens")]
)
def test_a_refused_parameter_is_changed_once_and_recorded(serve, name, after):
    truth = GroundTruth()
    refusal = error(400, f"Unsupported parameter: '{name}'", param=name)
    server = serve(lambda request: refusal if name in request else truth(request))
    results = run(server, samples=10, concurrency=1, settings={"max_tokens": 99})
    assert (results["correct_samples"], len(server.requests)) == (10, 11)
    assert after is None or server.requests[-1][after] == 99
    [change] = json.loads(Path(results["run_dir"], "manifest.json").read_text())["changes"]
    assert name in change
    assert change in Path(results["report_path"]).read_text(encoding="utf-8")


def test_a_server_that_needs_streaming_gets_it_and_the_deltas_are_joined(serve):
    def piece(index, **call):
        return delta(tool_calls=[{"index": index, **call}])

    events = stream(
        ": keep-alive",
        {"choices": [], "prompt_filter_results": []},
        delta(role="assistant", content=None, reasoning_content="two "),
        delta(role="assistant", reasoning_content="songs"),
        piece(0, id="a", type="function", function={"name": "spotify_play", "arguments": ""}),
        piece(1, id="b", type="function", function={"name": "spotify_play", "arguments": "{"}),
        piece(0, id="", function={"name": "", "arguments": '{"artist": "Taylor Swift",'}),
        piece(1, function={"arguments": '"artist": "Maroon 5", "duration": 15}'}),
        piece(0, type="function", function={"name": None, "arguments": ' "duration": 20}'}),
        delta("tool_calls"),
        {"choices": [], "usage": {"prompt_tokens": 11, "completion_tokens": 5}},
        "data: [DONE]",
    )
    refusal = error(400, "parameter.enable_thinking must be set to false for non-streaming calls")
    results, entry = first(serve(lambda r: events if r.get("stream") else refusal), "parallel")
    assert entry["success"]
    assert "streamed" in results["request_changes"][0]
    [row] = read_rows("result/scripted/non_live/BFCL_v4_parallel_result.json")
    assert (row["reasoning_content"], row["input_token_count"]) == ("two songs", 11)


@pytest.mark.parametrize("marks", [({"index": 0, "id": "a"}, {"index": 0, "id": "b"}), ({}, {})])
def test_whole_calls_streamed_under_one_index_stay_apart(serve, marks):
    songs = [{"artist": "Taylor Swift", "duration": 20}, {"artist": "Maroon 5", "duration": 15}]
    functions = [{"name": "spotify_play", "arguments": json.dumps(song)} for song in songs]
    chunks = [
        delta(tool_calls=[m | {"function": f}]) for m, f in zip(marks, functions, strict=True)
    ]
    server = serve(lambda request: stream(*chunks, delta("stop")))
    assert first(server, "parallel", settings={"stream": True})[1]["success"]


@pytest.mark.parametrize("streamed", [False, True])
def test_the_responses_api_is_used_where_required_and_keeps_the_effort(serve, streamed):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"}
    call = {"type": "function_call", "call_id": "c1", "name": "ls", "arguments": "{}"}
    done = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "k"}],
    }

    def script(request):
        if "messages" in request:
            return error(400, "Function tools with reasoning_effort: please use /v1/responses.")
        output = [thought, call] if len(request["input"]) == 1 else [done]
        response = {"output": output, "error": None, "usage": {"input_tokens": 3}}
        last = {"type": "response.completed", "response": response}
        return stream("event: response.completed", last) if streamed else Raw(200, response)

    server = serve(script)
    settings = {"extra_body": {"reasoning_effort": "high"}, "max_tokens": 50, "stream": streamed}
    results, entry = first(server, "multi_turn_base", settings=settings)
    assert entry["predicted"][0] == ["ls()"]
    assert "Responses API" in results["request_changes"][0]
    second = server.requests[2]
    assert server.paths[2] == "/v1/responses"
    assert (second["reasoning"], second["max_output_tokens"]) == ({"effort": "high"}, 50)
    assert second["input"][1:3] == [thought, call]
    assert (second["input"][3]["type"], second["input"][3]["call_id"]) == (
        "function_call_output",
        "c1",
    )
    assert all(tool["strict"] is False and tool["name"] for tool in second["tools"])


def test_the_servers_own_fields_and_ids_come_back_whole(serve):
    sent = call_message(("ls", {})) | {"reasoning_content": "look first"}
    sent["tool_calls"][0] |= {"id": "Ab3dE6gh9", "extra_content": {"thought_signature": "sig"}}
    server = serve(in_turn(sent, "Done."))
    first(server, "multi_turn_base")
    assistant, result = server.requests[1]["messages"][1:3]
    assert (assistant, result["tool_call_id"]) == (sent, "Ab3dE6gh9")


def test_missing_ids_become_nine_letters_or_digits_and_differ(serve):
    nameless = with_function(name="ls", arguments="{}")
    server = serve(in_turn(nameless, nameless, "Done."))
    first(server, "multi_turn_base")
    ids = [m["tool_call_id"] for m in server.requests[2]["messages"] if m["role"] == "tool"]
    assert len(set(ids)) == 2
    assert all(len(name) == 9 and name.isalnum() for name in ids)


FILTERED = error(400, "The response was filtered due to the prompt", code="content_filter")


@pytest.mark.parametrize("answer", [FILTERED, completion(text_message(None), "content_filter")])
def test_a_content_filter_is_never_a_refusal_by_the_model(serve, answer):
    is_filtering = [True]
    server = serve(lambda r: answer if is_filtering and "triangle" in str(r) else "No tool fits.")
    results = run(server, "irrelevance", 3, first=True)
    counts = [results[f"{name}_samples"] for name in ("correct", "refused", "error")]
    assert counts == [2, 1, 0]
    assert results["detailed_results"][0]["error_type"] == "unanswerable:content_filter"
    scored = cli("score", "result/scripted", "--json").json
    assert [scored[f"{name}_samples"] for name in ("correct", "refused", "error")] == counts
    is_filtering.clear()
    server.requests.clear()
    assert run(server, "irrelevance", 3, resume=True)["correct_samples"] == 3
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "words",
    [
        "This model's maximum context length is 4096 tokens. However, you requested 4500.",
        "request (5000 tokens) exceeds the available context size (4096 tokens)",
        "The input (5000 tokens) is longer than the model's context length (4096 tokens).",
        "prompt is too long: 210000 tokens > 200000 maximum",
        "Range of input length should be [1, 30720]",
    ],
)
def test_a_late_context_overflow_fails_that_sample_alone(serve, words):
    truth = GroundTruth("multi_turn_base")
    server = serve(lambda r: error(400, words) if len(r["messages"]) > 20 else truth(r))
    results = run(server, "multi_turn_base", 4, first=True)
    causes = [entry["error_type"] for entry in results["detailed_results"]]
    assert set(causes) == {None, "unanswerable:context_overflow"}
    assert sum(len(r["messages"]) > 20 for r in server.requests) == len(list(filter(None, causes)))
    rows = read_rows("result/scripted/multi_turn/BFCL_v4_multi_turn_base_result.json")
    assert rows[0]["result"].startswith("Error during inference: ")
    assert cli("score", "result/scripted").status == 0


def test_a_lasting_500_on_bad_arguments_costs_that_sample_alone(serve):
    def script(request):
        if len(request["messages"]) > 1:
            return error(500, "Failed to parse tool call arguments as JSON")
        return call_message(("ls", '{"a": tr'))

    server = serve(script)
    assert first(server, "multi_turn_base")[1]["error_type"] == "unanswerable:malformed_call"
    assert len(asked(server)) <= 11


def test_a_reply_cut_off_while_reasoning_is_counted_as_such(serve):
    cut = text_message(None) | {"reasoning": "[calculate_triangle_area(base=10, height=5)]"}
    results, entry = first(serve(lambda request: completion(cut, "length")), mode="prompt")
    assert entry["status"] == "wrong"
    assert "cut off" in entry["notes"][0]
    assert "cut off" in results["warnings"][0]


def test_a_call_left_in_the_text_is_no_call_and_blames_the_parser(serve):
    block = json.dumps({"name": "calculate_triangle_area", "arguments": ARGUMENTS})
    left = text_message(f"<tool_call>\n{block}\n</tool_call>") | {"tool_calls": []}
    results, entry = first(serve(lambda request: left))
    assert entry["error_type"] == "ast_decoder:decoder_failed"
    assert "parser" in results["warnings"][0]


@pytest.mark.parametrize("most", [2050, 3000, 4096, None])
def test_prompts_that_are_cut_in_silence_are_noticed(serve, most):
    def script(request):
        tokens = len(json.dumps(request)) // 4
        return completion(text_message("Ok."), usage={"prompt_tokens": min(tokens, most or tokens)})

    results = run(serve(script), "multi_turn_base", 20)
    assert any("OLLAMA_CONTEXT_LENGTH" in warning for warning in results["warnings"]) == bool(most)


def call_piece(**call):
    return delta(tool_calls=[{"index": 0, **call}])


NAMED = {"name": "calculate_triangle_area"}
WHOLE = {"arguments": json.dumps(ARGUMENTS)}


@pytest.mark.parametrize(
    "events",
    [
        pytest.param(
            [
                call_piece(id="a", function=NAMED | {"arguments": '{"base": 10,'}),
                call_piece(id="b", function={"arguments": ' "height": 5}'}),
            ],
            id="a new id in each chunk",
        ),
        pytest.param(
            [call_piece(id="a", function=NAMED | {"arguments": "{}"}), call_piece(function=WHOLE)],
            id="empty arguments first",
        ),
        pytest.param(
            [call_piece(id="a", function=NAMED | WHOLE), call_piece(function=None)], id="null"
        ),
        pytest.param(
            [
                delta(content=[{"type": "thinking", "thinking": [{"text": "Hm."}]}]),
                delta(content="Here."),
                call_piece(id="a", function=NAMED | WHOLE),
            ],
            id="parts, then text",
        ),
        pytest.param([delta(function_call=NAMED), delta(function_call=WHOLE)], id="function_call"),
    ],
)
def test_odd_streams_give_the_one_call(serve, events):
    assert first(serve(lambda request: stream(*events, delta("stop"))))[1]["success"]


@pytest.mark.parametrize(
    ("api", "blank"),
    [
        ("chat", completion({}, None)),
        ("chat", completion(text_message(None), None)),
        ("chat", stream(delta(role="assistant"), "data: [DONE]")),
        ("chat", stream(call_piece(function=NAMED | {"arguments": '{"ba'}), "data: [DONE]")),
        ("responses", Raw(200, {"status": "cancelled", "output": []})),
        ("responses", Raw(200, {"output": []})),
    ],
)
def test_a_blank_reply_is_an_error_and_not_a_refusal_to_call(serve, api, blank):
    settings = {"api": api, "max_retries": 1}
    assert first(serve(lambda request: blank), "irrelevance", settings=settings)[0]["error_samples"]


@pytest.mark.parametrize(
    "fault",
    [
        error(500, "Context size has been exceeded."),
        Raw(429, {"error": {"code": "insufficient_quota", "message": "x"}}, {"Retry-After": "0"}),
    ],
)
def test_a_fault_of_load_passes_though_it_sounds_final(serve, fault):
    assert first(serve(in_turn(fault, TRIANGLE)))[1]["success"]


def test_a_token_limit_that_fills_the_context_stops_the_run(serve):
    words = "This model's maximum context length is 4096 tokens (108 in the messages, 8192 in it)."
    outcome = cli("run", *on(serve(lambda request: error(400, words))), "--max-tokens", 8192)
    assert (outcome.status, "--max-tokens 8192" in outcome.err) == (2, True)


def test_the_models_own_words_in_an_error_neither_stop_the_run_nor_change_requests(serve):
    words = "tool call validation failed: additionalProperties 'temperature' not allowed"
    fault = error(400, words, code="tool_use_failed", failed_generation="insufficient funds")
    server = serve(lambda request: fault if "triangle" in str(request) else "No.")
    results = run(server, "irrelevance", 3, first=True, concurrency=1)
    assert (results["correct_samples"], results["error_samples"]) == (2, 0)
    assert {request["temperature"] for request in server.requests} == {0.001}


@pytest.mark.parametrize(
    ("names", "warning"),
    [
        (["org/Scripted-2026-01-01"], None),
        (["base-model"], "answers as 'base-model'"),
        (["scripted-a", "scripted-b"], "more than one model"),
    ],
)
def test_answers_from_another_model_are_noticed(serve, names, warning):
    server = serve(in_turn(*(completion(TRIANGLE, model=name) for name in names)))
    warnings = run(server, samples=2)["warnings"]
    assert [warning in each for each in warnings] == ([True] if warning else [])
