"""Multi-turn and memory: clean simulators, bounded calls, and prerequisite conversations."""

import decimal
import json
import random
import sys
from collections import Counter
from pathlib import Path

import pytest

from bfclkit import score_answer
from bfclkit.suites.bfcl.data.categories import GROUPS
from bfclkit.suites.bfcl.simulators.instances import create_simulators
from bfclkit.suites.bfcl.simulators.toolbox import Toolbox
from bfclkit.testing import GroundTruth, Raw, call_message
from bfclkit.testing.ground_truth import named_call
from tests.mutations import as_native
from tests.support import cli, on, read_rows, run, sample, samples_of


def toolbox_with(simulator, category="multi_turn_base"):
    given = next(s for s in samples_of(category) if simulator in s["involved_classes"])
    return Toolbox(create_simulators(given))


@pytest.mark.parametrize("category", GROUPS["multi_turn"])
@pytest.mark.parametrize(("mode", "concurrency"), [("fc", 1), ("prompt", 200)])
def test_the_ground_truth_passes_as_an_agent(category, mode, concurrency):
    results = run(GroundTruth(category), category, 0, mode=mode, concurrency=concurrency)
    assert results["correct_samples"] == results["total_samples"] == 200


def test_the_ground_truth_passes_in_a_shuffled_order():
    given = [s for category in GROUPS["multi_turn"] for s in samples_of(category)]
    random.Random(0).shuffle(given)
    answers = (
        (s, [[as_native([named_call(call, s)]) for call in turn] for turn in s["ground_truth"]])
        for s in given
    )
    assert sum(score_answer(*pair).correct for pair in answers) == 800


def test_a_conversation_gets_the_same_results_twice_in_one_process(serve):
    server = serve(GroundTruth("multi_turn_long_context"))
    for _ in range(2):
        run(server, "multi_turn_long_context", 30, concurrency=1)
    half = len(server.requests) // 2
    assert server.requests[:half] == server.requests[half:]


def test_simulators_share_no_state_with_each_other_or_the_process():
    import mpmath

    def play():
        posts = toolbox_with("TwitterAPI")
        posts.simulators["TwitterAPI"].authenticated = True
        tweet = json.loads(posts.run("post_tweet(content='a')"))
        posts.run(f"mention(tweet_id={tweet['id']}, mentioned_usernames=['b'])")
        cards = toolbox_with("TravelAPI", "multi_turn_long_context").simulators["TravelAPI"]
        balances = [card.pop("balance", None) for card in cards.credit_card_list.values()]
        sums = toolbox_with("MathAPI")
        sums.run("logarithm(value=8, base=3, precision=3)")
        sums.run("square_root(number=2, precision=3)")
        return tweet, balances

    assert play() == play()
    assert (mpmath.mp.dps, decimal.getcontext().prec) == (15, 28)
    assert not [name for name in sys.modules if name.startswith("bfcl_eval")]


def test_a_function_is_withheld_until_its_turn(serve):
    server = serve(lambda request: "Sorry.")
    run(server, "multi_turn_miss_func", 1, first=True)
    offered = [{tool["function"]["name"] for tool in r["tools"]} for r in server.requests]
    assert ["sort" in names for names in offered] == [False, False, False, True, True]


def test_a_turn_has_21_steps(serve):
    server = serve(lambda request: call_message(("pwd", {})))
    [entry] = run(server, "multi_turn_base", 1, first=True)["detailed_results"]
    assert (len(server.requests), entry["error_type"]) == (21, "multi_turn:force_terminated")


@pytest.mark.parametrize(
    "call",
    [
        "power(base=9, exponent=387420489)",
        "power(9, 9**9)",
        "logarithm(value=2, base=3, precision=10**9)",
        "logarithm(value=2, base=3, precision='1000000000')",
        "logarithm(value=2, base=3, precision=1e9)",
        "square_root(number=2, precision=10**10)",
        "round_number(number=5, decimal_places=-10**9)",
        "mean(numbers=[1]*10**10)",
        "open(file='made', mode='w')",
        "add(a=open('made', 'w'), b=1)",
        "model_instance._load_scenario()",
        "add.__globals__.get()",
        "add(a=1, b=2).clear()",
        "add(**{'a': 1, 'b': 2})",
    ],
)
def test_a_call_that_would_hang_or_escape_fails_alone(call):
    toolbox = toolbox_with("MathAPI")
    assert toolbox.run(call).startswith("Error during execution")
    assert toolbox.run("add(a=2**3, b=2)") == '{"result": 10}'
    assert not Path("made").exists()


def test_a_tree_that_doubles_with_each_copy_cannot_hang_the_scorer():
    calls = ["mkdir(dir_name='d0')"]
    for level in range(60):
        here, above = f"d{level}", f"d{level + 1}"
        calls += [f"mkdir(dir_name='{above}')", f"cp(source='{here}', destination='twin')"]
        calls += [f"mv(source='{name}', destination='{above}')" for name in (here, "twin")]
    calls += ["find()", "du()", "cp(source='document', destination='document')", "find()"]
    verdict = score_answer(sample("multi_turn_base_0"), [[f"[{', '.join(calls)}]"]] * 4)
    assert verdict.error_type == "multi_turn:instance_state_mismatch"


def test_a_memory_cannot_grow_without_bound():
    toolbox = Toolbox(create_simulators(sample("memory_rec_sum_0-customer-0"), {"snapshot": None}))
    toolbox.run(f"memory_update(text='{'a' * 9999}')")
    assert "not run" in toolbox.run(f"memory_replace(old_text='a', new_text='{'a' * 9999}')")


def remembering(request):
    """Notes the start of each conversation, and answers a question with its memory."""
    system, first, *later = request["messages"]
    if "For your final answer" in system["content"]:
        return "I recall: " + system["content"].partition("previous interactions:")[2][:600]
    return "Noted." if later else call_message(("memory_append", {"text": first["content"][:50]}))


def test_only_the_needed_prerequisites_run_once_and_in_order(serve):
    server = serve(remembering)
    results = run(server, "memory_rec_sum", 2, first=True)
    openings = [r["messages"] for r in server.requests if len(r["messages"]) == 2]
    assert (len(openings), results["total_samples"]) == (10 + 2, 2)
    for count, (system, _) in enumerate(openings[:11]):
        assert all(earlier[1]["content"][:50] in system["content"] for earlier in openings[:count])
    rows = read_rows("result/scripted/agentic/memory/rec_sum/BFCL_v4_memory_rec_sum_result.json")
    assert [row["id"] for row in rows] == [f"memory_rec_sum_{n}-customer-{n}" for n in (0, 1)]

    asked = len(server.requests)
    run(server, "memory_rec_sum", 3, resume=True)
    [request] = server.requests[asked:]
    assert request["messages"][0] == openings[-1][0]


def test_scenarios_run_side_by_side(serve):
    crowds = Counter()
    watcher = serve(lambda r: crowds.update([watcher.in_flight]) or "Noted.", latency=0.02)
    run(watcher, "memory_kv", 0, concurrency=5)
    assert max(crowds) == 5
    assert len({r["messages"][0]["content"] for r in watcher.requests[:5]}) == 5


def test_a_missing_snapshot_is_an_error_and_never_an_empty_memory(serve, quick_retries):
    is_down = True

    def script(request):
        return (
            Raw(400, {"error": "odd"})
            if is_down and len(server.requests) > 12
            else remembering(request)
        )

    server = serve(script)
    results = run(server, "memory_rec_sum", 2, first=True)
    assert (results["error_samples"], results["refused_samples"]) == (2, 0)
    assert "odd" in results["warnings"][0]
    is_down = False
    assert run(server, "memory_rec_sum", 2, resume=True)["error_samples"] == 0


def test_vector_memory_finds_by_meaning_without_torch(serve):
    facts = ["The user drives a red Toyota.", "The user's first name is Michael.", "It is raining."]

    def script(request):
        system, *_, last = request["messages"]
        if last["role"] == "tool":
            return last["content"]
        if "For your final answer" in system["content"]:
            return call_message(("archival_memory_retrieve", {"query": "called what?", "top_k": 1}))
        return call_message(("archival_memory_add", {"text": facts.pop()})) if facts else "Noted."

    assert run(serve(script), "memory_vector", 1, first=True)["correct_samples"] == 1
    assert "torch" not in sys.modules


def test_format_sensitivity_takes_the_same_questions_in_every_variant(serve):
    server = serve(lambda request: "No.")
    results = run(server, "format_sensitivity", 3, mode="prompt")
    parts = [entry["sample_id"].split(":") for entry in results["detailed_results"]]
    assert set(Counter(variant for _, variant, _ in parts).values()) == {3}
    assert list(Counter(question for *_, question in parts).values()) == [26] * 3


def test_format_sensitivity_is_for_prompt_mode_only(serve):
    flags = ["run", *on(serve(lambda request: "No.")), "--category"]
    mixed = cli(*flags, "format_sensitivity,multiple", "--json")
    assert (list(mixed.json["category_metrics"]), "is skipped" in mixed.err) == (["multiple"], True)
    assert cli(*flags, "format_sensitivity").status == 2
