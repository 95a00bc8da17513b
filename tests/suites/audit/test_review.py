import io
import json
from pathlib import Path

import pytest

from bfclkit import audit, compare
from tests.suites.audit.support import case, chat, expect, statuses, verdict
from tests.support import cli

CASES = [
    case(expect("look"), test_id=n, request=f"About {n}", output={"relevancy": True}) for n in "abc"
]
ARGUMENTS = {"q": "1e3", "filter": {"contains": "x"}, "on": "no"}


def agent(prompt):
    return chat(("look", {}, "[ERROR] x"), ("look", ARGUMENTS), answer=f"Answer {prompt[-1]}")


def judge(prompt):
    return verdict(8)


@pytest.fixture
def run(monkeypatch):
    """Reviewed: a with 9, and c with 3."""
    folder = audit(CASES, agent, judge=judge)["run_dir"]
    monkeypatch.setattr("sys.stdin", io.StringIO("eleven\n９\r\n很好\r\n\n3\nToo short"))
    outcome = cli("review", folder)
    assert "Answer: Answer a" in outcome.err and "'eleven' is not a score" in outcome.err
    assert "pass or fail for 1 of 2 outputs" in outcome.out
    return folder


def test_reviews_are_plain_json_and_show_how_well_the_judge_agrees(run, monkeypatch):
    stored = json.loads(Path(run, "reviews.json").read_text(encoding="utf-8"))
    assert [(r["test_id"], r["score"], r["comment"], r["output"]) for r in stored] == [
        ("a", 9, "很好", "Answer a"),
        ("c", 3, "Too short", "Answer c"),
    ]
    found = cli("review", run, "--json").json["judge_agreement"]
    assert (found["mean_absolute_difference"], found["judge_minus_person"], found["disputed"]) == (
        3,
        2,
        ["c"],
    )
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    assert "b (1 of 1)" in cli("review", run).err
    assert "for 2 of 2 outputs" in cli("review", run, "--only", "c", "--score", 8).out
    assert cli("review", run, "--only", "c", "--score", 11).status == 2


def test_reviews_are_given_as_examples_only_where_asked_for(run):
    prompts = []

    def listening(prompt):
        prompts.append(prompt)
        return agent(prompt)

    taught = audit(CASES, listening, judge=judge, examples=run)
    plain = audit(CASES, listening, judge=judge)
    assert all("Too short" in prompt and "很好" in prompt for prompt in prompts[:3])
    assert "Answer c" in prompts[0] and "Answer a" not in prompts[0]
    assert prompts[3:] == ["About a", "About b", "About c"]
    assert "examples" in repr(compare(plain, taught))


@pytest.mark.parametrize("name", ["new.json", "new.jsonl", "new.yaml"])
def test_a_good_run_becomes_cases_that_pin_its_calls(run, name):
    assert "Saved 2 of 3" in cli("review", run, "--save-cases", name).out
    assert statuses(audit(name, agent, judge=judge)) == {"a": "passed", "b": "passed"}
    changed = audit(name, lambda prompt: chat(("look", {**ARGUMENTS, "filter": "x"})), judge=judge)
    assert changed["summary"]["error_distribution"] == {"PA": 2}
    assert cli("review", run, "--save-cases", name).status == 2
