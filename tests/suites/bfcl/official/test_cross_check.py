"""The cross-check and our score files, with the real `bfcl evaluate`."""

import csv
import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from bfclkit import SetupError
from bfclkit.core.records import Verdict
from bfclkit.suites.bfcl.data.categories import GROUPS
from bfclkit.suites.bfcl.handlers.decoder import ResultFormat
from bfclkit.suites.bfcl.official import evaluator
from bfclkit.testing import GroundTruth, Raw, expected_calls
from tests import mutations as m
from tests.support import cli, read_rows, run, samples_of, write_rows


def test_a_text_agents_answers_get_the_same_verdicts_once_exported():
    categories = "simple_python,simple_java,simple_javascript,parallel,irrelevance,live_relevance"
    by_question = {
        sample["question"][0][-1]["content"]: sample
        for name in categories.split(",")
        for sample in samples_of(name)
    }
    rng = random.Random(0)

    def marked(calls):
        pairs = ((n, ",".join(f"{k}={v}" for k, v in a.items())) for n, a in calls)
        return " ".join(f"[TOOL_CALL:{name}:{given}]" for name, given in pairs)

    def agent(prompt):
        sample = next(s for question, s in by_question.items() if prompt.endswith(question))
        calls = m.mutated_calls(rng, sample) if rng.random() < 0.3 else expected_calls(sample)
        text = rng.choice([m.as_text, m.as_json_list, m.as_hermes, marked])(calls)
        return rng.choice([text, f"```\n{text}\n```", f"<think>[f(a=1)]?</think>\n{text}"])

    results = run(agent, categories, 40, official=True)
    assert results["official"]["agreed"] is True
    assert results["official"]["compared"] == results["total_samples"] == 216
    assert 0.6 < results["overall_accuracy"] < 1


def test_conversations_are_checked_and_unsafe_text_is_withheld(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789abcdef")
    categories = "multi_turn,memory_kv,format_sensitivity,simple_python"
    truth, marker = GroundTruth("multi_turn,memory_kv"), Path("was_run").absolute()

    def script(request):
        if "base of 10 units" in request["messages"][-1]["content"]:
            return f"[calculate_triangle_area(base=open({str(marker)!r}, 'w').write('')+10)]"
        return truth(request)

    results = run(serve(script), categories, 3, official=True, first=True, mode="prompt")
    check = results["official"]
    assert (check["checked"], check["agreed"], check["withheld"]) == (
        True,
        True,
        ["simple_python_0"],
    )
    assert check["compared"] == 12 + 3 + 78 + 2
    assert not marker.exists()
    assert "sk-0123" not in str(evaluator.environment(Path()))


def test_a_disagreement_is_reported_and_fails_the_command(serve, monkeypatch):
    monkeypatch.setattr(
        "bfclkit.suites.bfcl.scoring.matcher.Matcher.match", lambda *_: Verdict(False, "bug")
    )
    server = serve(GroundTruth())
    outcome = cli("run", "--model", "m", "--base-url", server.url, "--samples", 1, "--first")
    assert outcome.status == 1
    assert "DISAGREES on 1 of 1 verdicts: simple_python_0" in outcome.out


def test_the_run_stands_where_the_official_scorer_cannot_be_installed(serve, monkeypatch):
    index = serve(lambda request: Raw(404))
    monkeypatch.setattr(evaluator, "cache_dir", lambda: Path("empty cache").absolute())
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    outcome = cli("run", "--model", "m", "--base-url", serve(GroundTruth()).url, "--json")
    assert (outcome.status, outcome.json["correct_samples"]) == (0, 5)
    assert outcome.json["official"]["checked"] is False
    assert "not cross-checked" in outcome.err


def test_the_official_scorer_has_a_time_limit():
    with pytest.raises(SetupError, match="did not finish within"):
        evaluator.evaluate({"simple_python": [("simple_python_0", "x")]}, ResultFormat("fc"), 0.05)


def test_score_files_and_tables_equal_the_official_ones(serve):
    rng, categories = random.Random(0), [c for c in GROUPS["all"] if c != "memory_vector"]
    categories = [c for c in categories if "web_search" not in c and c != "live_parallel"]
    truth = GroundTruth(categories[:-1])
    run(serve(lambda r: truth(r) if rng.random() < 0.9 else "No."), categories, 7, mode="prompt")
    model, root = evaluator.STAND_IN_MODELS["prompt"], Path("official").absolute()
    shutil.copytree("result/scripted", root / "result" / model)
    for path in (root / "result").rglob("*_result.json"):
        rows = read_rows(path)
        write_rows(path, [row | {"latency": rng.lognormvariate(0, 1)} for row in rows])
    evaluate = [evaluator.interpreter(), "-m", "bfcl_eval", "evaluate", "--model", model]
    subprocess.run([*evaluate, "--partial-eval"], env=evaluator.environment(root), check=True)
    cli("score", root / "result", "--score-dir", "ours", "--format", "prompt")

    files = [path.relative_to(root / "score") for path in (root / "score").rglob("*.*")]
    assert len(files) == len(categories) + 6
    about_the_stand_in = ("Model", "Model Link", "Total Cost ($)", "Organization", "License")
    for name in files:
        both = (Path("ours", name), root / "score" / name)
        if name.suffix == ".csv":
            ours, theirs = (next(csv.DictReader(p.read_text().splitlines())) for p in both)
            assert list(ours) == list(theirs)
            assert ours == theirs | {k: ours[k] for k in about_the_stand_in if k in ours}
        else:
            ours, theirs = map(read_rows, both)
            assert json.dumps(ours[0]) == json.dumps(theirs[0])
            assert [row["id"] for row in ours[1:]] == [row["id"] for row in theirs[1:]]
