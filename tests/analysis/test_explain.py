import json
from pathlib import Path

import pytest

from bfclkit import Verdict, explain, save_baseline, score_answer, score_files
from bfclkit.suites.bfcl.data.categories import GROUPS
from bfclkit.suites.bfcl.data.unpassable import flaw_of
from bfclkit.suites.bfcl.scoring.causes import cause_of
from bfclkit.testing import GroundTruth, Raw, call_message
from tests.models import FAULT, Model, result_folder
from tests.support import CORPUS, cli, needs_corpus, run, sample, samples_of

CALL = "[math.factorial(number=5)]"
TAGGED = '<tool_call>{"name": "math_factorial", "arguments": {"number": %d}}</tool_call>'


def test_it_shows_the_request_the_reply_the_calls_and_the_argument_that_differs(serve):
    reply = call_message(("calculate_triangle_area", '{"base":  11, "height": 5}'))
    server = serve(lambda request: reply | {"reasoning_content": "Hm \x1b[2J."})
    run(server, samples=1, first=True)
    text = cli("explain", "scripted", "Simple_Python_0").out
    for part in (
        "[user] Find the area of a triangle",
        r"[thinking] Hm \x1b[2J.",
        '[call] calculate_triangle_area({"base":  11, "height": 5})',
        "Parsed\n  calculate_triangle_area(base=11, height=5)",
        "calculate_triangle_area(base)\n    given:    11\n    accepted: 10",
        "Cause (model): Argument with the wrong value",
    ):
        assert part in text


@pytest.mark.parametrize("mode", ["fc", "prompt"])
@pytest.mark.parametrize("category", ["simple_java", "multi_turn_miss_func", "memory_kv"])
def test_the_conversation_is_the_one_that_was_sent(serve, category, mode):
    truth = GroundTruth(category)

    def script(request):
        if category == "memory_kv" and len(server.requests) == 1:
            call = ("core_memory_add", {"key": "pet", "value": "a tortoise"})
            return (
                call_message(call) if mode == "fc" else "[core_memory_add(key='pet', value='cat')]"
            )
        return truth(request)

    server = serve(script)
    results = run(server, category, 1, first=True, mode=mode)
    found = explain(results, results["detailed_results"][0]["sample_id"])
    assert found["messages"][:-1] == server.requests[-1]["messages"]
    assert mode == "prompt" or found["tools"] == server.requests[-1]["tools"]


def test_it_picks_the_repeat_that_failed_and_explains_an_error(serve):
    model = Model(lambda number, times: {(0, 1): "No.", (1, 0): FAULT}.get((number, times)))
    results = run(serve(model), samples=2, first=True, repeats=2, concurrency=1)
    assert "wrong in repeat 1 (all repeats: correct, wrong)" in repr(
        explain(results, "simple_python_0")
    )
    assert explain(results, "simple_python_0", 0)["status"] == "correct"
    assert "Not now" in repr(explain(results, "simple_python_1"))
    for arguments, words in (
        (["scripted", "simple_python_0", "--repeat", 2], "from 0 to 1"),
        (["scripted", "simple_python_10"], "The nearest: simple_python_"),
        ([save_baseline(results, "base.json"), "simple_python_0"], "verdicts only"),
    ):
        outcome = cli("explain", *arguments)
        assert (outcome.status, words in outcome.err) == (2, True)


@needs_corpus
def test_a_conversation_from_result_files_gets_its_tools_results_again():
    found = cli("explain", CORPUS / "gpt-oss-20b", "multi_turn_base_4", "--json").json
    assert found["cause"] == "wrong_state"
    assert found["differences"]
    assert any(message["role"] == "tool" for message in found["messages"])


@pytest.mark.parametrize(
    ("answer", "format", "cause", "side", "was_right"),
    [
        (TAGGED % 5, "fc", "call_in_text", "set-up", True),
        (TAGGED % 6, "fc", "call_in_text", "set-up", False),
        (f"```python\n{CALL}\n```", "prompt", "in_code_fence", "set-up", True),
        (f"<think>Easy.</think>{CALL}", "prompt", "after_thinking", "set-up", True),
        (f"{CALL}<|im_end|>\n", "prompt", "stop_token", "set-up", True),
        (f"```python\n{CALL}\n```", "hermes", "other_syntax", "model", True),
        ("<think>First I", "prompt", "cut_off", "set-up", False),
        ([{"math.factorial": '{"number": 5}'}], "fc", "dots_for_underscores", "set-up", True),
        ([{"math.factorial": '{"number": 6}'}], "fc", "dots_for_underscores", "set-up", False),
        ("[math_factorial(number=5)]", "prompt", "underscores_for_dots", "set-up", True),
        ([{"math_factorial": {"number": 5}}], "fc", "arguments_as_object", "set-up", True),
        ("[math.factorial(5)]", "prompt", "positional_arguments", "model", False),
        ("[math.gamma(number=5)]", "prompt", "wrong_function", "model", False),
        ("[math.factorial(number='5')]", "prompt", "wrong_type", "model", False),
        ("[math.factorial()]", "prompt", "missing_argument", "model", False),
        ("[math.factorial(number=5, x=1)]", "prompt", "extra_argument", "model", False),
        ("It is 120.", "fc", "no_call", "model", False),
    ],
)
def test_each_failure_has_its_cause(answer, format, cause, side, was_right):
    verdict = score_answer(sample("simple_python_1"), answer, format)
    assert (verdict.correct, cause_of(verdict).name, cause_of(verdict).side) == (False, cause, side)
    assert ("right_call" in verdict.notes) == was_right


def test_a_call_left_in_the_text_of_a_conversation_is_the_set_ups_fault():
    conversation = sample("multi_turn_base_0")
    text = '<tool_call>{"name": "cd", "arguments": {"folder": "document"}}</tool_call>'
    for said, cause in ((text, "call_in_text"), ("Which folder (if any)?", "no_call")):
        answer = [[said]] * len(conversation["ground_truth"])
        assert cause_of(score_answer(conversation, answer, "fc")).name == cause


def test_causes_come_largest_first_and_their_points_add_up(serve):
    choice = {"message": {"role": "assistant", "content": "I will"}, "finish_reason": "length"}
    faults = dict.fromkeys((2, 3, 4), Raw(200, {"choices": [choice]}))
    faults |= {0: TAGGED % 5, 1: TAGGED % 5, 5: "No.", 6: FAULT}
    results = run(serve(Model(lambda number, _: faults.get(number))), samples=10, first=True)
    assert [
        (c["name"], c["side"], c["points"], c["recoverable_points"]) for c in results["causes"]
    ] == [
        ("cut_off", "set-up", 30, 0),
        ("call_in_text", "set-up", 20, 10),
        ("no_call", "model", 10, 0),
        ("no_answer", "error", 10, 0),
    ]
    assert results["causes"][1]["example"]["sample_id"] == "simple_python_1"
    report = Path(results["report_path"]).read_text(encoding="utf-8")
    assert "Points lost: set-up 50.00, model 10.00, error 10.00" in report
    assert "Raise the limit" in report


def test_the_samples_that_no_proper_answer_passes_are_found_from_the_data():
    categories = [*GROUPS["single_turn"], *GROUPS["multi_turn"]]
    assert {s["id"] for name in categories for s in samples_of(name) if flaw_of(s)} == {
        *("simple_java_36", "simple_java_64", "simple_java_65", "multi_turn_miss_func_49"),
        *("live_simple_106-63-0", "live_simple_112-68-0", "live_multiple_507-149-4"),
        *("live_multiple_862-181-3", "live_multiple_964-207-0"),
    }
    folder = result_folder("truth", categories=["simple_java"])
    [cause] = score_files(folder)[0]["causes"]
    assert (cause["name"], cause["side"], cause["count"]) == ("unpassable", "benchmark", 3)
    assert "'parts' must be given, but" in repr(explain(folder, "simple_java_36"))


@needs_corpus
def test_every_official_error_type_of_real_runs_has_a_cause():
    seen = {
        error_type
        for path in CORPUS.glob("*/verdicts.json")
        for category in json.loads(path.read_text()).values()
        for error_type in category["failed"].values()
    }
    unknown = {name for name in seen if cause_of(Verdict(False, name)).name == "other"}
    # Its verdict names the nearest call's fault, which is what gives the cause.
    assert unknown == {"parallel_function_checker_no_order:cannot_find_match"}


@pytest.mark.parametrize("format", ["fc", "prompt", "hermes"])
def test_no_stored_answer_breaks_a_report_a_comparison_or_an_explanation(format):
    answers = [
        *("null", "[]", "[[]]", "{}", "7", "[1, null]", '"\\ud800"', '[{"f": NaN}]', '[[{}], "x"]'),
        '[{"cd": {"folder": Infinity, "\\ud800": 1}}]',
        '[[[{"cd": "{"}, {}], null, ["x"]]]',
        "\"[f(a=1e999, b={1, 2}, c=b'x', d=10**5000)]\"",
        "[" * 300 + "]" * 300,
        "[" * 5000 + "]" * 5000,
        "9" * 5000,
    ]
    names = []
    Path("odd").mkdir()
    for category in ("simple_python", "irrelevance", "multi_turn_base", "memory_kv"):
        pairs = list(zip(samples_of(category), answers, strict=False))
        rows = (f'{{"id": "{s["id"]}", "result": {answer}}}\n' for s, answer in pairs)
        Path(f"odd/BFCL_v4_{category}_result.json").write_text("".join(rows))
        names += [s["id"] for s, _ in pairs]
    assert cli("report", "odd", "--format", format, "--junit", "junit.xml").status == 0
    assert cli("compare", "odd", "odd", "--format", format, "--html", "page.html").status == 0
    for name in names[: len(answers)] + names[2 * len(answers) : 3 * len(answers)]:
        assert f"\n{name}: " in repr(explain("odd", name, format=format))
