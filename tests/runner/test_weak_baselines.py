"""Baselines against which a bad model must not pass."""

from bfclkit.testing import GroundTruth
from tests.models import FAULT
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
