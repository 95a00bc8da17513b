"""Where the data comes from, and which samples a run takes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bfclkit import BFCLDataset, BFCLEvaluator, InputError, load_results
from bfclkit.suites.bfcl.data.categories import CATEGORIES, GROUPS, PROMPT_FORMATS
from bfclkit.suites.bfcl.release import loader, pinned
from bfclkit.testing import GroundTruth
from tests.support import ROOT, cli, cli_process, read_rows, run, write_rows

DATA = "berkeley-function-call-leaderboard/bfcl_eval/data"
FILE = "BFCL_v4_simple_python.json"


def copy_of_data(folder, count=None, old="", new=""):
    for name in (FILE, f"possible_answer/{FILE}"):
        text = json.dumps(read_rows(pinned.data_dir() / name)[:count])
        write_rows(Path(folder, name), json.loads(text.replace(old, new)))
    return Path(folder)


def ids(results):
    return [entry["sample_id"] for entry in results["detailed_results"]]


def test_our_facts_about_the_benchmark_are_the_releases():
    groups = loader.load("bfcl_eval.constants.category_mapping").TEST_COLLECTION_MAPPING
    assert {k: sorted(v) for k, v in groups.items()} == {k: sorted(v) for k, v in GROUPS.items()}
    utilities = loader.load("bfcl_eval.utils")
    assert list(PROMPT_FORMATS) == utilities.get_all_format_sensitivity_configs()
    for name in GROUPS["all"]:
        assert len(BFCLDataset(category=name)) == CATEGORIES[name].size
        folder = Path(utilities.get_directory_structure_by_category(name))
        assert folder.as_posix() == CATEGORIES[name].folder


def test_a_dataset_merges_questions_with_answers_and_hands_out_copies():
    dataset = BFCLDataset()
    first = dataset.load()[0]
    assert first == dataset.get_sample(0) == next(iter(dataset))
    assert first["ground_truth"][0]["calculate_triangle_area"]["base"] == [10]
    first["ground_truth"].clear()
    run(GroundTruth(), first=True)["detailed_results"][0]["expected"].clear()
    assert dataset.get_ground_truth("simple_python_0")
    assert dataset.get_available_categories() == GROUPS["all"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("simple", "simple_python"), ("paralel", "parallel"), ("multiturn", "multi_turn")],
)
def test_an_unknown_category_gets_the_nearest_name(typed, meant):
    with pytest.raises(InputError, match=f"Did you mean '{meant}'"):
        BFCLDataset(category=typed)


def test_a_named_folder_comes_first_then_the_checkout_then_the_release():
    assert len(BFCLDataset()) == 400
    copy_of_data(f"temp_gorilla/{DATA}", 7)
    assert (len(BFCLDataset()), len(BFCLDataset(copy_of_data("mine", 3)))) == (7, 3)
    Path("empty").mkdir()
    for wrong in ("empty", "missing"):
        with pytest.raises(InputError, match="not a folder of BFCL v4 data"):
            BFCLDataset(wrong)


def test_answers_are_merged_by_id_and_not_by_place():
    answers = copy_of_data("mine", 3) / "possible_answer" / FILE
    write_rows(answers, read_rows(answers)[::-1])
    assert BFCLDataset("mine").load() == BFCLDataset().load()[:3]
    write_rows(answers, read_rows(answers)[1:])
    with pytest.raises(InputError, match="line 3: simple_python_2 has no answer"):
        BFCLDataset("mine").load()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"content"', '"text"', "missing required field `content`"),
        ('"base": [10]', '"base": 10', "Expected `array`"),
        ('"integer"', '"int"', "has the type 'int'"),
    ],
)
def test_a_sample_that_cannot_be_judged_is_refused_with_its_line(old, new, message):
    with pytest.raises(InputError, match=f"line 1: .*{message}"):
        BFCLDataset(copy_of_data("mine", 1, old, new)).load()


def test_the_releases_own_files_pass_validation_and_count_as_the_releases():
    shutil.copytree(pinned.data_dir(), "copy")
    benchmark = BFCLDataset("copy").benchmark
    assert all(benchmark.equals_release(name) for name in GROUPS["all"])


def test_other_data_is_labelled_withheld_and_kept_with_the_run():
    folder = copy_of_data("mine", 2, "area of a triangle", "三角形的面积")
    results = BFCLEvaluator(BFCLDataset(folder)).evaluate(GroundTruth(), run_official_eval=True)
    assert "not the release's" in repr(results)
    assert (results["official"]["withheld"], results["official"]["agreed"]) == (
        ["simple_python_0"],
        True,
    )
    assert "--data" in cli("score", "result").err
    shutil.rmtree(folder)
    assert "三角形的面积" in load_results(results["run_dir"])["detailed_results"][0]["question"]
    assert cli("export", results["run_dir"]).status == 0


@pytest.mark.parametrize(
    "category", ["parallel", "irrelevance", "multi_turn_miss_func", "memory_kv"]
)
def test_samples_survive_hugging_face_datasets(category):
    import datasets

    original = BFCLDataset(category=category)
    original.to_dataset().save_to_disk("saved")
    again = BFCLDataset.from_dataset(datasets.load_from_disk("saved"))
    assert again.load() == original.load()
    assert BFCLEvaluator(again).evaluate(GroundTruth(category), 3)["correct_samples"] == 3


@pytest.mark.parametrize("layout", ["official", "parquet"])
def test_a_data_set_on_the_hub_is_read_from_its_cache(layout):
    repository, commit = Path("hub/datasets--someone--calls"), "0" * 40
    snapshot = repository / "snapshots" / commit
    if layout == "official":
        copy_of_data(snapshot, 4)
    else:
        BFCLDataset().to_dataset().select(range(4)).to_parquet(snapshot / "train.parquet")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "hub", "HF_DATASETS_CACHE": "converted"}
    flags = ["--agent", "bfclkit.testing:GroundTruth", "--no-official", "--json"]
    outcome = cli_process("run", "--data", "hf://someone/calls", *flags, env=offline)
    assert outcome.json["correct_samples"] == outcome.json["total_samples"] == 4


def test_the_script_makes_a_sparse_checkout():
    copy_of_data(f"origin/{DATA}", 6)
    write_rows("origin/other/large.json", [1])
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Add data"]):
        subprocess.run(["git", "-C", "origin", *arguments], check=True)
    script = [sys.executable, ROOT / "scripts/fetch_gorilla.py", "--repository", "origin"]
    assert subprocess.run([*script, "--revision", "no-such-thing"]).returncode == 1
    subprocess.run([*script, "--revision", "HEAD"], check=True)
    assert (len(BFCLDataset()), Path("temp_gorilla/other").exists()) == (6, False)


def test_the_release_is_fetched_once_and_makes_no_folders():
    write_rows("m/BFCL_v4_irrelevance_result.json", [{"id": "irrelevance_0", "result": "No."}])
    arguments, env = ["score", "m", "--format", "prompt"], {"BFCLKIT_CACHE": "cache"}
    first, second = (cli_process(*arguments, env=env) for _ in range(2))
    assert (first.status, "Fetching" in first.err, "Fetching" in second.err) == (0, True, False)
    assert not [*Path("cache").rglob("result"), *Path().rglob(".file_locks")]


def test_a_wheel_with_another_hash_is_refused(monkeypatch):
    monkeypatch.setattr(pinned, "WHEEL_SHA256", "0" * 64)
    with pytest.raises(pinned.SetupError, match=r"(?i)hash"):
        pinned._fetch(Path("cache/release").absolute())
    assert not Path("cache/release").exists()


def test_five_samples_lie_within_fifty_and_the_seed_changes_them():
    agent = GroundTruth()
    five, fifty = ids(run(agent)), ids(run(agent, samples=50))
    assert set(five) < set(fifty)
    assert five == ids(run(agent)) != ids(run(agent, seed=1))
    assert ids(run(agent, samples=2, first=True)) == ["simple_python_0", "simple_python_1"]
    assert max(int(name.rpartition("_")[2]) for name in fifty) > 300
