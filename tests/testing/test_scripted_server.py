"""The scripted server and the ground truth, on the Responses API."""

import json
import urllib.request

import pytest

from bfclkit.testing import GroundTruth, Raw, call_message
from tests.support import run


def post(server, **body):
    request = urllib.request.Request(f"{server.url}/responses", json.dumps(body).encode())
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.read().decode()


@pytest.mark.parametrize(("mode", "stream"), [("fc", False), ("fc", True), ("prompt", False)])
def test_the_ground_truth_scores_perfectly(serve, mode, stream):
    category = "parallel_multiple,irrelevance,multi_turn_miss_func"
    server = serve(GroundTruth(category))
    settings = {"api": "responses", "stream": stream}
    assert run(server, category, 20, mode=mode, settings=settings)["correct_samples"] == 60
    assert set(server.paths) == {"/v1/responses"}
    assert not any("messages" in request for request in server.requests)


@pytest.mark.parametrize(
    "question", ["Hi", [{"role": "user", "content": [{"type": "input_text", "text": "Hi"}]}]]
)
def test_an_unknown_question_gets_text(serve, question):
    [item] = json.loads(post(serve(GroundTruth()), input=question))["output"]
    assert item["content"][0]["text"] == "I do not know this question."


def test_a_script_reads_either_form_and_raw_answers_are_left_alone(serve):
    server = serve(lambda request: Raw(200, [request["input"], request["messages"]]))
    body = {"instructions": "Be brief.", "input": "Hi"}
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    assert json.loads(post(server, **body)) == ["Hi", messages]
    assert server.requests == [body]


def test_a_streams_pieces_add_up_to_its_response(serve):
    server = serve(lambda request: call_message(("f", {"a": 1})) | {"content": "One moment."})
    lines = post(server, input="Hi", stream=True).splitlines()
    events = [json.loads(line[6:]) for line in lines if line.startswith("data: ")]
    whole = json.loads(post(server, input="Hi"))
    assert [event["delta"] for event in events if "delta" in event] == ["One moment.", '{"a": 1}']
    done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert done == events[-1]["response"]["output"] == whole["output"]
