import asyncio
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bfclkit import load_results, save_baseline
from bfclkit.testing import GroundTruth
from tests.models import FAULT, Model, ids, result_folder, wrong_when
from tests.support import cli, on, run

BOTH = ("simple_python", "multiple")


def verdicts(summary):
    return {gate["gate"]: gate["passed"] for gate in summary["gates"]}


@pytest.mark.parametrize(
    ("floor", "errors", "status", "passed"),
    [
        ("0.7", 0, 0, True),
        ("70%", 0, 0, True),
        ("70", 0, 0, True),
        ("0.71", 0, 1, False),
        ("0.5", 2, 3, True),
        ("0.7", 2, 3, None),
        ("0.71", 2, 1, False),
    ],
)
def test_fail_under_blames_the_model_only_for_wrong_answers(serve, floor, errors, status, passed):
    model = Model(lambda n, _: "No." if n < 3 else FAULT if n < 3 + errors else None)
    flags = ["--samples", 10, "--first", "--fail-under", floor, "--json"]
    outcome = cli("run", *on(serve(model)), *flags)
    assert (outcome.status, verdicts(outcome.json)) == (status, {"fail-under": passed})


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--fail-under", "high"], "such as 0.8"),
        (["--fail-under", "nan"], "such as 0.8"),
        (["--fail-under", "101"], "such as 0.8"),
        (["--baseline", "absent"], "There is no run"),
        (["--baseline", ""], "Give a run"),
        (["--baseline", "base", "--category", "multiple"], "none of these samples"),
        (["--junit", "."], "is a folder"),
        (["--leaderboard", "absent.csv"], "Cannot read"),
        (["--progressive", "50,5"], "rising sizes"),
        (["--progressive-threshold", "0.5"], "needs --progressive"),
    ],
)
def test_a_slip_shows_before_any_request(serve, flags, words):
    result_folder("base")
    server = serve(Model())
    outcome = cli("run", *on(server), *flags)
    assert (outcome.status, words in outcome.err, server.requests) == (2, True, [])


def test_a_drop_stops_the_run_across_categories_and_leaves_no_errors(serve):
    save_baseline(result_folder("base", ids("multiple", range(30)), categories=BOTH), "base.json")
    model = wrong_when(lambda number: number % 3 == 0, categories=BOTH)
    flags = ["run", *on(serve(model)), "--concurrency", 4]
    outcome = cli(*flags, "--baseline", "base.json", "--json")
    summary, [gate] = outcome.json, outcome.json["gates"]
    assert (outcome.status, gate["passed"], summary["error_samples"]) == (1, False, 0)
    assert gate["certain_after"] <= summary["total_samples"] == len(model.asked) < 100
    assert set(summary["category_metrics"]) == set(BOTH)
    assert f"{600 - len(model.asked)} samples were not asked" in summary["ended_early"]
    assert load_results("scripted")["gates"] == summary["gates"]

    asked = len(model.asked)
    again = cli(*flags, "--baseline", "base.json", "--resume", "--json")
    assert (again.status, again.json["gates"], len(model.asked)) == (1, summary["gates"], asked)
    whole = cli(*flags, "--resume", "--json").json
    assert (whole["total_samples"], whole["gates"], whole["ended_early"]) == (600, [], None)
    assert len(model.asked) == len(set(model.asked)) == 600


def test_noise_passes_even_when_wrong_answers_come_back_first(serve):
    base = result_folder("base", ids("simple_python", range(0, 400, 5)))
    model = wrong_when(lambda number: number % 5 == 1 or number in (2, 3))

    async def script(request):
        reply = model(request)
        await asyncio.sleep(0 if isinstance(reply, str) else 0.3)
        return reply

    [gate] = run(serve(script), None, None, baseline=base, concurrency=256)["gates"]
    assert (gate["passed"], len(gate["regressions"]), len(gate["fixes"])) == (True, 82, 80)


def test_a_small_but_real_drop_fails_at_the_end(serve):
    model = wrong_when(lambda number: number < 7)
    results = run(serve(model), None, None, baseline=result_folder("base"))
    [gate] = results["gates"]
    assert (gate["passed"], gate["certain_after"], results["ended_early"]) == (False, None, None)
    assert gate["p_value"] == pytest.approx(2 / 2**7)


def test_errors_neither_fail_nor_pass_the_gate_until_they_are_answered(serve):
    model = Model(lambda number, times: FAULT if number % 3 == 0 and not times else None)
    flags = [
        "run",
        *on(serve(model)),
        "--baseline",
        result_folder("base", rows=slice(60)),
        "--json",
    ]
    outcome = cli(*flags)
    assert (outcome.status, verdicts(outcome.json)) == (3, {"baseline": None})
    assert outcome.json["gates"][0]["regressions"] == []
    assert "UNDECIDED" in outcome.err
    outcome = cli(*flags, "--resume")
    assert (outcome.status, outcome.json["gates"][0]["shared_samples"]) == (0, 60)


def test_a_label_as_the_baseline_is_its_run_before_this_one(serve):
    run(serve(Model()), samples=30, seed=7)
    server = serve(wrong_when(lambda number: True))
    assert cli("run", *on(server), "--baseline", "scripted").status == 1
    latest = max(Path("result/scripted/runs").iterdir())
    outcome = cli("run", *on(server), "--baseline", latest, "--resume")
    assert (outcome.status, "this very run" in outcome.err) == (2, True)


def test_a_gate_that_could_not_fail_says_so(serve):
    results = run(serve(wrong_when(lambda number: True)), baseline=result_folder("base"))
    assert "more than --max-drop 5, but may be noise" in results["gates"][0]["message"]
    assert "395 of the baseline's samples were not run" in results["gates"][0]["message"]


def test_a_baseline_with_repeats_and_prerequisites():
    base = run(GroundTruth("memory_kv"), "memory_kv", 12, repeats=2)
    results = run(lambda prompt: "I forget.", None, None, baseline=base, repeats=2, concurrency=1)
    assert (verdicts(results), results["error_samples"]) == ({"baseline": False}, 0)


def test_stored_runs_and_result_files_are_gated_too(serve):
    base, bad = result_folder("base"), result_folder("bad", ids("simple_python", range(20)))
    assert cli("score", bad, "--baseline", base).status == 1
    assert cli("score", base, "--baseline", bad, "--fail-under", "1").status == 0
    run(serve(wrong_when(lambda number: number < 10)), samples=20, first=True)
    outcome = cli("report", "scripted", "--baseline", base)
    assert outcome.status == 1
    assert "Gate baseline FAILED" in Path(outcome.out.strip()).read_text(encoding="utf-8")


def test_junit_and_the_github_summary(serve, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    Path("summary.md").write_text("An earlier step.")
    model = Model(lambda number, _: {0: "No.", 1: FAULT}.get(number))
    flags = ["--first", "--samples", 5, "--model-name", "<模型>&\x1b\uffff", "--fail-under", 0.9]
    base = result_folder("base")
    cli("run", *on(serve(model)), *flags, "--baseline", base, "--junit", "out/junit.xml")

    root = ElementTree.parse("out/junit.xml").getroot()
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["7", "2", "2"]
    faults = {case.get("name"): case[0] for case in root.iter("testcase") if len(case)}
    assert {name: fault.tag for name, fault in faults.items()} == {
        "fail-under": "failure",
        "baseline": "error",
        "simple_python_0": "failure",
        "simple_python_1": "error",
    }
    assert faults["simple_python_0"].get("message").startswith("Regressed.")
    assert root[0].get("name").startswith("<模型>&")

    cli("compare", base, base)
    summary = Path("summary.md").read_text(encoding="utf-8")
    for part in ("An earlier step.\n", "Gate fail-under FAILED", "| 23.1 to 88.2 |", "B against A"):
        assert part in summary
