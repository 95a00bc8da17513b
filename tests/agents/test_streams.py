"""Replies are read whole, however a server cuts them into pieces."""

import json
import random
import socket
import threading
import time

import pytest

from bfclkit import Endpoint
from bfclkit.testing import GroundTruth, Raw, call_message, text_message
from tests.agents.replies import completion, delta, stream
from tests.support import asked, is_probe, run

pytestmark = pytest.mark.usefixtures("quick_retries")

TRIANGLE = call_message(("calculate_triangle_area", {"base": 10, "height": 5}))
STREAMED = {"stream": True}


def cut(text, generator):
    points = sorted(
        generator.sample(range(1, len(text)), min(len(text) - 1, generator.randint(0, 4)))
    )
    return [text[start:end] for start, end in zip([0, *points], [*points, None], strict=True)]


def chunks(calls, generator):
    """The calls, in a manner that is drawn from those that servers have been seen to use."""
    indexes = generator.choice(["own", "always 0", "none", "rising"])
    pieces_are = generator.choice(["parts", "cumulative", "then whole", "after {}", "before {}"])
    ids = generator.choice(["first", "each", "none", "empty"])
    names_each = pieces_are == "parts" and indexes != "rising" and generator.random() < 0.3
    count = 0
    for number, call in enumerate(calls):
        text = call["function"]["arguments"]
        parts = cut(text, generator)
        pieces = {
            "parts": parts,
            "cumulative": ["".join(parts[: n + 1]) for n in range(len(parts))],
            "then whole": [*parts, text],
            "after {}": ["{}", *parts],
            "before {}": [*parts, "{}"],
        }[pieces_are]
        for position, arguments in enumerate([""] * generator.randint(0, 1) + pieces):
            piece = {"function": {"arguments": arguments}}
            if position == 0 or names_each:
                piece["function"]["name"] = call["function"]["name"]
            if indexes != "none":
                piece["index"] = {"own": number, "always 0": 0, "rising": count}[indexes]
            if ids == "each" or (ids != "none" and position == 0):
                piece["id"] = "" if ids == "empty" else call["id"]
            count += 1
            yield delta(tool_calls=[piece])


def on_the_wire(events, generator):
    indent, end = generator.choice([None, 1]), generator.choice(["\n", "\r\n", "\r"])
    gap = end * generator.randint(1, 2)
    texts = [json.dumps(event, indent=indent).split("\n") for event in events]
    body = gap.join(end.join(f"data: {line}" for line in lines) for lines in texts)
    return Raw(200, f": hello{gap}{body}{gap}data: [DONE]{gap}")


@pytest.mark.parametrize("seed", range(3))
def test_right_calls_stay_right_in_every_manner_of_stream(serve, seed):
    categories = "parallel,parallel_multiple,simple_javascript"
    truth, generator = GroundTruth(categories), random.Random(seed)

    def script(request):
        events = [*chunks(truth(request)["tool_calls"], generator), delta("tool_calls")]
        return on_the_wire(events, generator)

    results = run(serve(script), categories, 0, concurrency=1, settings=STREAMED)
    plain = run(serve(truth), categories, 0)
    predicted = ([e["predicted"] for e in each["detailed_results"]] for each in (results, plain))
    assert next(predicted) == next(predicted)
    assert {"new_index", "shared_index", "repeated_pieces"} <= results["repairs"].keys()
    assert plain["repairs"] == {}


def test_pieces_that_only_look_cumulative_are_joined(serve):
    pieces = ['{"a": ', '{"a": ', "1}}"]
    events = [delta(tool_calls=[{"id": "c", "function": {"name": "f", "arguments": ""}}])]
    events += [delta(tool_calls=[{"function": {"arguments": piece}}]) for piece in pieces]
    results = run(serve(lambda r: stream(*events, delta("tool_calls"))), samples=1)
    assert results["detailed_results"][0]["predicted"][0]["arguments"] == {"a": {"a": 1}}
    assert results["repairs"] == {}


def test_cumulative_text_is_read_once(serve):
    text = "[calculate_triangle_area(base=10, height=5)]"
    events = [delta(content=text[:end]) for end in (5, 20, None)]
    server = serve(lambda request: stream(*events, delta("stop")))
    assert run(server, samples=1, first=True, mode="prompt")["correct_samples"] == 1


def choices(*messages):
    listed = [{"index": n, "message": m, "finish_reason": "stop"} for n, m in enumerate(messages)]
    return Raw(200, {"choices": listed})


def named(name):
    return call_message((name, {"base": 10, "height": 5}))


@pytest.mark.parametrize(
    ("answer", "repair"),
    [
        (choices(text_message("One moment."), TRIANGLE), "second_choice"),
        (
            stream(
                delta(content="One moment."),
                {"choices": [{"index": 1, "delta": TRIANGLE, "finish_reason": "tool_calls"}]},
            ),
            "second_choice",
        ),
        (named("calculate_triangle_area<|channel|>commentary"), "token_in_name"),
        (named("[TOOL_CALLS]calculate_triangle_area"), "token_in_name"),
        (named("calculate_triangle_area\n<｜tool▁sep｜>"), "token_in_name"),
    ],
)
def test_a_repair_is_counted_and_shown(serve, answer, repair):
    results = run(serve(lambda request: answer), samples=1, first=True)
    assert (results["correct_samples"], results["repairs"]) == (1, {repair: 1})
    assert "Repaired in replies" in repr(results)


def test_choices_that_were_asked_for_are_not_joined(serve):
    server = serve(lambda request: choices(TRIANGLE, TRIANGLE))
    results = run(server, samples=1, first=True, settings={"extra_body": {"n": 2}})
    assert (results["correct_samples"], results["repairs"]) == (1, {})


def test_empty_arguments_cost_a_perfect_model_nothing(serve):
    truth = GroundTruth("multi_turn_base")

    def script(request):
        return json.loads(
            json.dumps(truth(request)).replace('"arguments": "{}"', '"arguments": ""')
        )

    results = run(serve(script), "multi_turn_base", 30)
    assert (results["correct_samples"], results["repairs"]["empty_arguments"] > 5) == (30, True)


def test_arguments_that_the_server_lost_are_not_blamed_on_the_model(serve):
    server = serve(lambda request: call_message(("calculate_triangle_area", "")))
    [cause] = run(server, samples=1, first=True)["causes"]
    assert (cause["name"], cause["side"]) == ("arguments_lost", "set-up")


def test_a_stream_without_its_finish_reason_is_asked_again(serve):
    cuts = [stream(delta(content="I will"), "data: [DONE]")] * 2
    server = serve(lambda r: "OK." if is_probe(r) else cuts.pop() if cuts else TRIANGLE)
    results = run(server, samples=1, first=True, settings=STREAMED)
    assert (results["correct_samples"], len(asked(server))) == (1, 3)


@pytest.mark.parametrize(
    "answer",
    [
        stream(delta(content="No."), "data: [DONE]"),
        completion(text_message("No."), "end_of_text"),
        completion(text_message("No."), "tool_calls"),
    ],
)
def test_an_odd_ending_is_taken_from_a_server_that_ends_every_reply_so(serve, answer):
    server = serve(lambda request: answer)
    results = run(server, "irrelevance", 20)
    assert (results["correct_samples"], results["repairs"]) == (20, {"odd_finish_reason": 20})
    assert len(asked(server)) == 20


@pytest.fixture
def drip():
    """Starts a server that sends the given pieces of a stream, a tenth of a second apart."""
    listener, posts = socket.create_server(("127.0.0.1", 0)), []

    def answer(pieces):
        while True:
            try:
                connection, _ = listener.accept()
            except OSError:
                return
            with connection:
                if connection.recv(65536).startswith(b"POST"):
                    posts.append(1)
                    try:
                        connection.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
                        for piece in pieces:
                            time.sleep(0.1)
                            connection.sendall(piece.encode())
                        connection.shutdown(socket.SHUT_WR)
                        while connection.recv(65536):
                            pass
                    except OSError:
                        pass

    def start(pieces):
        threading.Thread(target=answer, args=(pieces,), daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        return Endpoint("m", url, stream=True, timeout=1.5, max_retries=0), posts

    with listener:
        yield start


def test_the_time_limit_is_on_silence(drip):
    endpoint, posts = drip([stream(delta(content="No.")).body] * 25 + [stream(delta("stop")).body])
    assert (run(endpoint, "irrelevance", 1)["correct_samples"], len(posts)) == (1, 1)


def test_keeping_the_connection_alive_is_silence(drip):
    endpoint, _ = drip([": waiting\n\n"] * 60 + [stream(delta("stop", content="No.")).body])
    assert "sent nothing for 1.5 s" in str(run(endpoint, "irrelevance", 1)["errors"])


@pytest.mark.parametrize("drops", [False, True])
def test_a_server_that_drops_old_messages_is_noticed(serve, drops):
    def script(request):
        count = len(request["messages"])
        tokens = 3000 + 100 * (count % 4 if drops else count)
        return completion(text_message("Ok."), usage={"prompt_tokens": tokens})

    results = run(serve(script), "multi_turn_base", 1, first=True)
    assert any("OLLAMA_CONTEXT_LENGTH" in line for line in results["warnings"]) == drops
    assert results["causes"][0]["side"] == ("set-up" if drops else "model")
