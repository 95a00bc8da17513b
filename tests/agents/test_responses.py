"""The Responses API: how it says that a reply ended, and what its streams leave out."""

import pytest

from bfclkit.testing import Raw
from tests.agents.replies import stream
from tests.support import is_probe, run

pytestmark = pytest.mark.usefixtures("quick_retries")

CALL = {"type": "function_call", "id": "f", "call_id": "c", "name": "calculate_triangle_area"}
ARGUMENTS = '{"base": 10, "height": 5}'


def first(server, **settings):
    return run(server, samples=1, first=True, settings={"api": "responses", **settings})


@pytest.mark.parametrize(
    ("status", "reason", "cause"),
    [
        ("completed", None, "no_call"),
        ("incomplete", "content_filter", "content_filter"),
        ("incomplete", "max_output_tokens", "cut_off"),
        ("incomplete", "reasoning_deadline_exceeded", "refused"),
        ("incomplete", None, "cut_off"),
        ("cancelled", None, "refused"),
    ],
)
def test_an_unfinished_reply_never_passes_for_a_whole_one(serve, status, reason, cause):
    item = {"type": "message", "content": [{"type": "output_text", "text": "Let me"}]}
    payload = {"output": [item], "status": status, "incomplete_details": {"reason": reason}}
    results = first(serve(lambda request: "OK." if is_probe(request) else Raw(200, payload)))
    assert results["detailed_results"][0]["cause"] == cause


def event(kind, **fields):
    return {"type": f"response.{kind}", "output_index": 0, **fields}


@pytest.mark.parametrize("output", [[], None, [CALL | {"arguments": ""}]])
@pytest.mark.parametrize(
    "events",
    [
        [event("output_item.done", item=CALL | {"arguments": ARGUMENTS})],
        [
            event("output_item.added", item=CALL | {"arguments": ""}),
            event("function_call_arguments.delta", item_id="f", delta=ARGUMENTS[:9]),
            event("function_call_arguments.delta", delta=ARGUMENTS[9:]),
            event("output_item.done", item=CALL | {"arguments": ""}),
        ],
        [
            event("output_item.added", item=CALL),
            event("function_call_arguments.done", item_id="f", arguments=ARGUMENTS),
        ],
    ],
)
def test_a_call_that_the_last_event_lacks_is_read_from_the_others(serve, events, output):
    last = event("completed", response={"status": "completed", "output": output})
    results = first(serve(lambda request: stream(*events, last)), stream=True)
    assert (results["correct_samples"], results["repairs"]) == (1, {"items_only_in_events": 1})
