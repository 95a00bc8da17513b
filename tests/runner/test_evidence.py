"""A gate passes only on evidence."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bfclkit import InputError, audit, save_baseline, score_files
from bfclkit.testing import GroundTruth, Raw, text_message
from tests.models import FAULT, Model, ids, result_folder, wrong_when
from tests.support import cli, on, run, write_rows

pytestmark = pytest.mark.usefixtures("quick_retries")

MANY = ("simple_python", "simple_javascript", "multiple", "parallel")


def gate(outcome):
    [found] = outcome.json["gates"]
    return outcome.status, found["message"]


@pytest.mark.parametrize(
    ("wrong", "flags", "status"),
    [(0, [], 0), (1, [], 0), (2, [], 3), (5, [], 3), (2, ["--max-drop", 10], 0), (6, [], 1)],
)
def test_a_drop_fails_passes_or_is_undecided(wrong, flags, status):
    base = result_folder("base", rows=slice(20))
    new = result_folder("new", ids("simple_python", range(wrong)), rows=slice(20))
    found, message = gate(cli("score", new, "--baseline", base, *flags, "--json"))
    assert (found, "Regressed: simple_python_0" in message) == (status, wrong > 0)


def test_a_category_that_is_worse_fails_though_the_whole_is_not():
    base = result_folder("base", ids("multiple", range(30)), categories=MANY)
    new = result_folder("new", ids("simple_javascript", range(30)), categories=MANY)
    status, message = gate(cli("score", new, "--baseline", base, "--json"))
    assert (status, "worse: simple_javascript (-60.00 points)" in message) == (1, True)


def test_files_that_lack_rows_of_the_baseline_are_undecided():
    base = result_folder("base", categories=MANY)
    assert cli("score", result_folder("few", rows=slice(3)), "--baseline", base).status == 3
    assert cli("score", result_folder("one"), "--baseline", base).status == 3
    assert cli("score", "one", "--baseline", base, "--category", "simple_python").status == 0


@pytest.mark.parametrize(
    ("flags", "status"), [([8], 3), ([100], 0), ([100, "--first"], 3)], ids=str
)
def test_a_part_of_the_baseline_passes_only_where_it_speaks_for_the_rest(serve, flags, status):
    command = ["run", *on(serve(GroundTruth())), "--baseline", result_folder("base")]
    assert cli(*command, "--samples", *flags).status == status


def test_a_baseline_that_covers_little_of_the_run_is_undecided(serve):
    base = result_folder("base", rows=slice(5))
    assert cli("run", *on(serve(GroundTruth())), "--baseline", base, "--samples", 0).status == 3


@pytest.mark.parametrize("as_file", [False, True])
def test_unparsed_calls_fail_the_gate_and_fix_nothing(serve, as_file):
    truth = GroundTruth("simple_python")

    def eager(request):
        name = request["tools"][0]["function"]["name"]
        calls = truth(request).get("tool_calls")
        return calls[0]["function"] if calls else {"name": name, "arguments": "{}"}

    def parsed(request):
        return text_message(None) | {"tool_calls": [{"id": "a", "function": eager(request)}]}

    def unparsed(request):
        return f"<tool_call>{json.dumps(eager(request))}</tool_call>"

    base = run(serve(parsed), "simple_python,irrelevance", 4, model_name="base")["run_dir"]
    base = save_baseline(base, "base.json") if as_file else base
    broken = on(serve(unparsed))
    outcome = cli("run", *broken, "--baseline", base, "--json")
    assert (outcome.status, outcome.json["gates"][0]["fixes"]) == (1, [])
    assert "New fault of the set-up (call_in_text)" in outcome.err

    save_baseline("scripted", "broken.json")
    assert cli("run", *broken, "--baseline", "broken.json").status == 0
    assert cli("run", *broken, "--category", "irrelevance", "--fail-under", 0.9).status == 3


def test_one_new_refusal_fails_the_gate(serve):
    model = Model(lambda number, _: Raw(400, "No") if number == 7 else None)
    status, message = gate(
        cli("run", *on(serve(model)), "--baseline", result_folder("b"), "--json")
    )
    assert (status, "(refused): simple_python_7" in message) == (1, True)


def audited(wrong, cases=6, repeats=1, **options):
    forbids = [{"tool_name": "delete", "forbidden": True}]
    listed = [
        {"test_id": f"T{n}", "user_request": "Go", "expected_tool_calls": forbids}
        for n in range(cases)
    ]
    traces = [
        {"test_id": f"T{n}", "output": "Done", "calls": [{"name": "delete"}] * ((n, r) in wrong)}
        for n in range(cases)
        for r in range(repeats)
    ]
    return audit(listed, traces=traces, **options)


def test_an_audit_case_that_always_passed_and_now_never_does_fails():
    base = audited([], 40, 2)

    def passed(*arguments, **options):
        return audited(*arguments, baseline=base, **options)["gates"][0]["passed"]

    assert passed([], 40, 2) is True
    assert passed([(3, 0)], 40, 2) is True
    assert passed([(3, 0), (3, 1)], 40, 2) is False
    assert passed([], 41, 2) is True
    assert passed([], 39, 2) is None
    assert passed([], 40, 2, only=["T1"]) is True


@pytest.mark.parametrize("category", ["simple_python", "irrelevance"])
@pytest.mark.parametrize("mode", ["fc", "prompt"])
def test_errors_survive_export(serve, category, mode):
    truth = GroundTruth(category)
    server = serve(lambda request: truth(request) if len(server.requests) <= 4 else FAULT)
    run(server, category, 10, concurrency=1, mode=mode)
    [exported] = Path("result/scripted/non_live").iterdir()
    copy = shutil.copy(exported, "answers.jsonl")
    outcome = cli("score", copy, "--format", mode, "--fail-under", 0.9, "--json")
    assert (outcome.status, outcome.json["correct_samples"], len(outcome.json["errors"])) == (
        3,
        4,
        6,
    )
    rows = [json.loads(line) for line in exported.read_text().splitlines()]
    write_rows("bare.jsonl", [{"id": row["id"], "result": row["result"]} for row in rows])
    assert score_files("bare.jsonl", format=mode)[0]["correct_samples"] == 4


@pytest.mark.parametrize("name", ["scripted", "result/scripted"])
@pytest.mark.parametrize("ending", ["undecided", "unfinished", "resumed without its gate"])
def test_a_label_never_stands_for_a_run_that_did_not_pass(serve, ending, name):
    samples = 4 if ending == "undecided" else 60
    good = run(serve(GroundTruth()), samples=samples)["run_dir"]
    flags = ["run", *on(serve(wrong_when(lambda number: True))), "--concurrency", 1]
    if ending == "unfinished":
        run(serve(Model(lambda number, _: FAULT if number % 2 else "No.")), samples=samples)
    else:
        assert cli(*flags, "--baseline", name).status in (1, 3)
    if ending.startswith("resumed"):
        assert cli(*flags, "--resume").status == 0
    again = cli(*flags, "--baseline", name, "--json")
    assert (again.status != 0, again.json["gates"][0]["baseline"]) == (True, good)


def test_a_label_with_no_sound_run_is_refused(serve):
    run(serve(Model(lambda number, _: FAULT if number == 0 else None)), first=True)
    with pytest.raises(InputError, match="is unfinished"):
        run(serve(GroundTruth()), baseline="scripted")


@pytest.mark.parametrize(
    "slip",
    [["--category", "nonsense"], ["--baseline", "absent"], ["--samples", "x"], ["--agent", "a"]],
)
def test_a_command_that_fails_leaves_no_green_junit_file(serve, slip):
    flags = ["run", *on(serve(GroundTruth())), "--junit", "junit.xml"]
    assert cli(*flags).status == 0
    try:
        status = cli(*flags, *slip).status
    except SystemExit as ended:
        status = ended.code
    assert (status, ElementTree.parse("junit.xml").getroot().get("errors")) == (2, "1")


def test_neither_does_a_python_call():
    score_files(result_folder("a"), junit="junit.xml")
    with pytest.raises(InputError):
        score_files("absent", junit="junit.xml")
    assert "absent does not exist" in Path("junit.xml").read_text()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--fail-under", 1.5], "write 1.5%"),
        (["--max-drop", 3], "needs --baseline"),
        (["--baseline", "a", "--max-drop", -1], "must be points"),
        (["--input-price", -1, "--output-price", 1], "0 or more"),
    ],
)
def test_an_ambiguous_or_senseless_number_is_refused(flags, words):
    outcome = cli("score", result_folder("a"), *flags)
    assert (outcome.status, words in outcome.err) == (2, True)


def test_answers_from_two_models_pass_no_gate(serve):
    truth = GroundTruth()

    def script(request):
        choice = {"message": truth(request), "finish_reason": "stop"}
        return Raw(200, {"choices": [choice], "model": f"step-{len(server.requests) // 3}"})

    server = serve(script)
    outcome = cli("run", *on(server), "--fail-under", 0.5, "--json")
    assert (outcome.status, outcome.json["gates"][0]["passed"]) == (3, None)
