"""The user's own openai client gives the outcomes that an `Endpoint` gives."""

import asyncio

import openai
import pytest

from bfclkit import BFCLEvaluationTool, Endpoint, InputError, audit
from bfclkit.testing import GroundTruth, Raw
from tests.models import Model
from tests.suites.audit.support import case, verdict
from tests.support import all_files, dead_url, outcomes, run

pytestmark = pytest.mark.usefixtures("quick_retries")

KEY = "a-key-of-the-clients-own"
KINDS = [openai.OpenAI, openai.AsyncOpenAI]


def faults(number, times):
    busy = Raw(429, {"error": f"Slow down, {KEY}"})
    by_number = {0: Raw(400, "No"), 1: busy, 2: times < 2 and Raw(500), 3: not times and Raw(0)}
    return by_number.get(number, "I cannot." if number == 4 else None)


@pytest.mark.parametrize("kind", KINDS)
def test_requests_retries_and_outcomes_equal_an_endpoints(serve, kind):
    plain, through = serve(Model(faults)), serve(Model(faults))
    options = {"samples": 12, "first": True, "max_retries": 5}
    expected = run(Endpoint("m", plain.url, KEY), **options)
    client = kind(base_url=through.url, api_key=KEY, default_headers={"x-team": "a"})
    results = run(client, model="m", **options)
    assert outcomes(results) == outcomes(expected)
    counts = [results[f"{name}_samples"] for name in ("correct", "refused", "error")]
    assert counts == [9, 1, 1]
    assert (
        plain._script.asked.count("simple_python_1"),
        through._script.asked.count("simple_python_1"),
    ) == (6, 6)
    assert all(request in through.requests for request in plain.requests[:4])
    assert (through.headers[0]["Authorization"], through.headers[0]["x-team"]) == (
        f"Bearer {KEY}",
        "a",
    )
    assert KEY not in str(all_files())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("settings", [{}, {"stream": True}, {"api": "responses"}])
def test_a_conversation_goes_through_a_client(serve, kind, settings):
    client = kind(base_url=serve(GroundTruth("multi_turn_base")).url, api_key=KEY)
    results = run(Endpoint("m", client=client, **settings), "multi_turn_base", 3)
    assert results["correct_samples"] == 3


def test_an_azure_client_keeps_its_deployment_version_and_sign_in(serve):
    server, seen = serve(GroundTruth()), []

    def to_the_server(request):
        seen.append((str(request.url), request.headers["Authorization"]))
        request.url = type(request.url)(f"{server.url}/chat/completions")

    client = openai.AzureOpenAI(
        azure_endpoint=server.url.removesuffix("/v1"),
        api_version="2025-01-01",
        azure_ad_token_provider=lambda: "signed-in",
        http_client=openai.DefaultHttpxClient(event_hooks={"request": [to_the_server]}),
    )
    assert run(Endpoint("mine", client=client))["correct_samples"] == 5
    assert seen[-1][0].endswith("/deployments/mine/chat/completions?api-version=2025-01-01")
    assert seen[-1][1] == "Bearer signed-in"


def test_a_judge_shares_the_audited_models_client(serve):
    server = serve(lambda request: verdict(9) if request["model"] == "judge" else "Hello.")
    client = openai.OpenAI(base_url=server.url, api_key=KEY)
    cases = [case(output={"rubric": "It greets."})]
    results = audit(cases, client, model="m", tools={"look": lambda: ""}, judge_model="judge")
    assert results["details"][0]["judgements"][0]["score"] == 9


def test_a_client_that_reaches_nothing_stops_the_run():
    client = openai.OpenAI(base_url=dead_url(), api_key=KEY)
    assert "stopped early. Cannot reach" in run(client, model="m")["warnings"][0]
    with pytest.raises(InputError, match="its own address"):
        run(client, model="m", base_url=dead_url())


def test_an_async_client_can_move_between_event_loops(serve):
    client = openai.AsyncOpenAI(base_url=serve(GroundTruth()).url, api_key=KEY)

    async def main():
        awaited = await BFCLEvaluationTool().arun(client, model="m", no_official=True)
        return awaited, run(client, model="m")

    assert [results["correct_samples"] for results in asyncio.run(main())] == [5, 5]
