"""Baselines against which a bad model must not pass."""

import pytest

from bfclkit import audit
from bfclkit.testing import GroundTruth
from tests.models import FAULT
from tests.suites.audit.support import case, expect, follows, model
from tests.support import cli, on, run


def test_a_drop_on_too_few_samples_is_undecided(serve):
    good = serve(GroundTruth())
    baseline = run(good)["run_dir"]
    assert cli("run", *on(good), "--baseline", baseline).status == 0
    assert cli("run", *on(serve(lambda request: "No.")), "--baseline", baseline).status == 3


def test_retrying_a_failed_job_does_not_make_it_its_own_baseline(serve):
    run(serve(GroundTruth()), samples=30)
    again = ["run", *on(serve(lambda request: "No.")), "--baseline", "scripted"]
    assert cli(*again).status == 1
    retried = cli(*again)
    assert (retried.status, "The baseline: " in retried.err) == (1, True)


def test_a_run_without_answers_is_named_as_such(serve):
    run(serve(GroundTruth()), model_name="good")
    run(serve(lambda request: FAULT))
    for arguments in (["baseline", "scripted", "base.json"], ["compare", "scripted", "good"]):
        outcome = cli(*arguments)
        assert (outcome.status, "ended in an error" in outcome.err) == (2, True)


def test_a_run_is_not_gated_against_itself(serve):
    run(serve(GroundTruth()), samples=30)
    assert "this very run" in cli("report", "scripted", "--baseline", "scripted").err
    bad = serve(lambda request: "No.")
    run(bad, samples=30)
    assert cli("report", "scripted", "--baseline", "scripted").status == 1
    assert cli("score", "result/scripted", "--baseline", "scripted").status == 1
    assert cli("run", *on(bad), "--baseline", "scripted").status == 1


def test_a_smoke_run_does_not_become_the_labels_baseline(serve):
    run(serve(GroundTruth()), samples=40)
    run(serve(GroundTruth()), samples=1)
    outcome = cli("run", *on(serve(GroundTruth())), "--baseline", "scripted", "--json")
    assert outcome.json["gates"][0]["shared_samples"] == 40


def test_an_audit_of_one_case_does_not_become_the_labels_baseline(serve):
    cases = [case(expect("look"), test_id=name, request=name) for name in "AB"]
    options = {"tools": {"look": lambda: ""}}
    audit(cases, model(serve(follows(dict.fromkeys("AB", (("look", {}), "Done."))))), **options)
    broken = model(serve(follows({"A": [("look", {}), "Done."]})))
    for only, passed in ((None, False), ("A", True), (None, False)):
        [gate] = audit(cases, broken, only=only, baseline="scripted", **options)["gates"]
        assert gate["passed"] is passed


def test_a_run_that_ended_early_stays_undecided_once_exported(serve):
    run(serve(lambda request: "No."), samples=None, progressive=True)
    assert cli("score", "result/scripted", "--fail-under", 0).status == 3


@pytest.mark.parametrize(
    "form",
    [
        "to=functions.{} <|constrain|>json<|message|>{{}}",
        '<｜tool▁sep｜>{}\n```json\n{{"a": 1}}',
        'functions.{}:0<|tool_call_argument_begin|>{{"a": 1}}',
    ],
)
def test_a_call_in_an_unknown_markup_does_not_earn_irrelevance(serve, form):
    server = serve(lambda request: form.format(request["tools"][0]["function"]["name"]))
    assert cli("run", *on(server), "--category", "irrelevance", "--fail-under", 0.9).status == 3
