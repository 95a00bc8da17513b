import json
import re
from pathlib import Path

import pytest
from scipy import stats

from bfclkit import InputError, compare, save_baseline
from tests.models import Model, ids, result_folder, wrong_when
from tests.support import CORPUS, cli, needs_corpus, run

BOTH = ("simple_python", "multiple")


@needs_corpus
def test_one_model_on_two_servers_shows_no_significant_change():
    runs = (CORPUS / "gpt-oss-20b", CORPUS / "gpt-oss-20b-second-server")
    outcome = cli("compare", *runs, "--category", "single_turn", "--json")
    found = outcome.json
    assert (found["shared_samples"], len(found["regressions"]), len(found["fixes"])) == (
        3641,
        99,
        82,
    )
    assert found["delta"] == pytest.approx(-17 / 3641)
    assert found["p_value"] == pytest.approx(stats.binomtest(82, 181).pvalue)
    assert found["interval"][0] < 0 < found["interval"][1]
    assert not any(test["significant"] for test in (found, *found["categories"].values()))
    assert (outcome.status, "no significant change" in outcome.err) == (0, True)


def test_only_shared_answers_are_paired_and_errors_are_set_apart():
    a = result_folder("a", wrong=ids("simple_python", [0, 1]), errors=["simple_python_2"])
    regressed, failed = ids("simple_python", range(10, 22)), ids("simple_python", range(30, 60))
    b = result_folder("b", ["simple_python_1", *regressed], failed, rows=slice(100))
    found = compare(a, b)
    assert (found["regressions"], found["fixes"]) == (regressed, ["simple_python_0"])
    assert found["errors"] == {"a": ["simple_python_2"], "b": failed}
    assert (found["shared_samples"], found["unshared"]) == (69, {"a": 300, "b": 0})
    assert found["delta"] == pytest.approx(-11 / 69)
    assert "B against A: worse" in repr(found)
    assert "Set apart: 30 samples" in repr(found)
    assert "B against A: better" in repr(compare(b, a))
    assert json.loads(json.dumps(found)) == found


def test_a_category_is_significant_only_once_the_other_tests_are_allowed_for():
    a = result_folder("a", categories=BOTH)
    b = result_folder("b", ids("multiple", range(6)), categories=BOTH)
    test = compare(a, b)["categories"]["multiple"]
    assert (test["p_value"], test["adjusted_p_value"]) == pytest.approx((1 / 32, 1 / 16))
    assert not test["significant"]
    assert compare(a, b, category="multiple")["categories"]["multiple"]["significant"]


def test_runs_are_named_in_any_way_and_their_settings_are_compared(serve):
    server = serve(Model())
    a = run(server, samples=20, model_name="旧")
    b = run(server, samples=30, model_name="new", settings={"temperature": 0.7})
    for names in ((a, b), ("旧", Path(b["run_dir"]).name), ("result/旧", b["run_dir"])):
        found = compare(*names)
        assert (found["shared_samples"], found["settings"]) == (20, {"temperature": [0.001, 0.7]})
    assert compare(a, result_folder("files"))["settings"] == {}


def test_a_labels_folder_stands_for_all_that_its_result_files_show(serve):
    server = serve(Model(categories=BOTH))
    for category in BOTH:
        run(server, category)
    found = compare("result/scripted", result_folder("files", categories=BOTH))
    assert list(found["categories"]) == list(BOTH)


def test_repeats_of_one_sample_are_one_piece_of_evidence(serve):
    a = run(serve(Model()), samples=20, first=True, repeats=5)
    b = run(serve(wrong_when(lambda number: number < 3)), samples=20, first=True, repeats=5)
    found = compare(a, b)
    assert (found["delta"], found["p_value"]) == pytest.approx((-0.15, 0.25))
    assert "each run is cut to 1" in compare(result_folder("once"), b)["warnings"][0]


def test_more_than_two_runs_give_a_table_on_the_samples_that_all_answered():
    names = [
        result_folder("base"),
        result_folder("微调", ids("simple_python", range(40))),
        result_folder("other", ["simple_python_5"], errors=["simple_python_0"]),
    ]
    outcome = cli("compare", *names, "--json")
    tuned, other = outcome.json["comparisons"]
    assert (outcome.json["shared_samples"], outcome.json["left_out"]) == (399, 1)
    assert (len(tuned["regressions"]), tuned["significant"]) == (39, True)
    assert (len(other["regressions"]), other["significant"]) == (1, False)
    assert tuned["adjusted_p_value"] == pytest.approx(2 * tuned["p_value"], abs=0)
    assert re.search(r"\n2 微调 \(worse\) +399 +100.0% \S+ +90.2%", outcome.err)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a"], "at least two"),
        (["a", "absent"], "There is no run 'absent'"),
        (["a", "absent.json"], "does not exist"),
        (["a", "disjoint"], "No sample was answered in each"),
        (["a", "."], "several models"),
        (["a", "a", "--category", "simpel_python"], "Did you mean"),
    ],
)
def test_bad_input_is_named(arguments, words):
    result_folder("a")
    result_folder("disjoint", categories=["multiple"])
    outcome = cli("compare", *arguments)
    assert (outcome.status, words in outcome.err) == (2, True)


def test_a_baseline_file_keeps_every_verdict_and_no_address(serve):
    server = serve(Model(lambda number, times: "No." if (number + times) % 3 == 0 else None))
    results = run(server, samples=30, repeats=2)
    assert cli("baseline", "scripted", "ci/base.json").status == 0
    path = Path("ci/base.json")
    assert "127.0.0.1" not in path.read_text()
    as_saved_on_windows = json.dumps(json.loads(path.read_text()), indent=4).replace("\n", "\r\n")
    Path("windows.json").write_text(as_saved_on_windows, "utf-16")
    for name in (path, "windows.json"):
        found = compare(name, results)
        assert (found["shared_samples"], found["regressions"], found["fixes"]) == (30, [], [])
        assert (found["a"]["interval"], found["settings"]) == (results["interval"], {})


@needs_corpus
def test_the_baseline_of_a_whole_run_is_small():
    assert save_baseline(CORPUS / "gpt-4o-prompt", "base.json").stat().st_size < 40_000


def test_a_baseline_replaces_only_a_baseline_and_a_damaged_one_is_refused():
    folder = result_folder("a", rows=slice(5))
    Path("notes.json").write_text("{}")
    with pytest.raises(InputError, match="is not a baseline file"):
        save_baseline(folder, "notes.json")
    save_baseline(folder, "base.json")
    text = save_baseline(folder, "base.json").read_text()
    for damaged, words in (
        (text[:-30], "damaged baseline"),
        (text.replace('"+"', '"yes"'), "damaged baseline"),
        (text.replace('"1",', '"0",'), "damaged baseline"),
        (text.replace('baseline": 2', 'baseline": 3'), "newer bfclkit"),
    ):
        Path("base.json").write_text(damaged)
        with pytest.raises(InputError, match=words):
            compare("base.json", folder)
