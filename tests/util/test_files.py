"""The official files as a view of the runs, and the folders that labels get."""

import csv
import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from bfclkit.testing import GroundTruth
from tests.support import all_files, cli, on, read_rows, run, write_rows

RESULT = "result/scripted/non_live/BFCL_v4_simple_python_result.json"


def view(folder="result", kind="result"):
    return sorted(path.name[8:].rpartition("_")[0] for path in Path(folder).rglob(f"*_{kind}.json"))


def table(name):
    with Path("score", name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_each_category_goes_to_its_official_folder(serve):
    run(
        serve(lambda request: "No."), "irrelevance,live_relevance,multi_turn_base,memory_rec_sum", 1
    )
    for kind in ("result", "score"):
        root = Path(kind, "scripted")
        assert sorted(p.relative_to(root).as_posix() for p in root.rglob("BFCL_v4_*")) == [
            f"agentic/memory/rec_sum/BFCL_v4_memory_rec_sum_{kind}.json",
            f"live/BFCL_v4_live_relevance_{kind}.json",
            f"multi_turn/BFCL_v4_multi_turn_base_{kind}.json",
            f"non_live/BFCL_v4_irrelevance_{kind}.json",
        ]


def test_the_view_shows_each_categorys_latest_run_and_never_blends_settings(serve):
    server = serve(GroundTruth("simple_python,multiple,parallel"))
    earliest = run(server, samples=7, repeats=2)["run_dir"]
    run(server, "multiple")
    run(server, samples=8)
    assert (view(), len(read_rows(RESULT))) == (["multiple", "simple_python"], 8)
    run(server, "parallel", 13, mode="prompt")
    assert view() == view("score", "score") == ["parallel"]
    assert cli("export", Path(earliest).name).status == 0
    assert (view(), len(read_rows(RESULT))) == (["simple_python"], 7)
    assert not list(Path().rglob("*.bak"))


def test_a_file_that_bfclkit_did_not_write_is_moved_aside(serve):
    theirs = write_rows(RESULT, [{"id": "simple_python_0", "result": "paid for"}]).read_bytes()
    write_rows("score/data_overall.csv", ["theirs"])
    server = serve(GroundTruth())
    run(server)
    Path(RESULT).write_text("edited by hand")
    run(server)
    kept = {path.read_bytes() for path in Path().rglob("*.bak")}
    assert kept == {theirs, b"edited by hand", b'"theirs"\n'}
    assert len(read_rows(RESULT)) == 5


def test_labels_get_legal_folders_of_their_own():
    labels = [
        "a/b",
        "a_b",
        "A_B",
        "../../up",
        "..",
        "CON",
        'q:"*?<>|\\',
        "end.",
        "长" * 200,
        "长" * 201,
    ]
    labels += ["data_overall.csv", "live", "line\nbreak"]
    folders = [
        Path(run(lambda _: "No.", samples=1, model_name=n)["run_dir"]).parents[1] for n in labels
    ]
    assert {folder.parent for folder in folders} == {Path("result").absolute()}
    assert len({folder.name.casefold() for folder in folders}) == len(labels)
    assert folders[0].name == "a_b"
    for name in (folder.name for folder in folders):
        assert not set(name) & set('<>:"/\\|?*\n')
        assert name[-1] not in ". "
        assert name != "CON"
        assert len(name.encode()) < 128
    assert Path(run(lambda _: "No.", model_name="a_b")["run_dir"]).parents[1] == folders[1]
    assert len(table("data_overall.csv")) == len(labels)
    assert len(cli("score", "result", "--score-dir", "again", "--json").json["models"]) == len(
        labels
    )


def test_the_tables_have_latency_and_cost_and_nothing_of_a_stand_in(serve):
    server = serve(GroundTruth(), latency=0.05)
    cli("run", *on(server), "--input-price", 1000, "--output-price", 3000)
    rows = read_rows(RESULT)
    cost = sum(row["input_token_count"] + 3 * row["output_token_count"] for row in rows) / 1000
    [row] = table("data_overall.csv")
    assert float(row["Total Cost ($)"]) == pytest.approx(cost, abs=0.006)
    assert float(row["Latency Mean (s)"]) >= 0.05
    assert (row["Model"], row["Organization"], row["Memory Acc"]) == ("scripted", "N/A", "N/A")
    assert len(list(Path("score").glob("data_*.csv"))) == 6
    assert b"gpt-4o" not in b"".join(all_files().values())


def test_text_from_models_and_users_stays_text():
    markup = "````\n# Title <img src=x> [a](http://x.test) | \x1b[2J\n```"
    label = "=1+1, <b>*x*</b>\x1b[31m"
    results = run(lambda prompt: markup, model_name=label)
    report = Path(results["report_path"]).read_text(encoding="utf-8")
    html = MarkdownIt("commonmark").enable("table").render(report)
    assert "&lt;img src=x&gt;" in html
    assert not [tag for tag in ("<img", "<a ", "<b>", "<em>", "<h1>Title") if tag in html]
    assert "\x1b" not in report + repr(results)
    assert table("data_overall.csv")[0]["Model"].startswith("'=1+1, <b>")


def test_the_report_shows_the_question_the_answers_and_the_reason():
    wrong = "[calculate_triangle_area(base=11, height=5)]"
    results = run(lambda prompt: wrong, samples=1, first=True)
    path = Path(results["report_path"])
    report = path.read_text(encoding="utf-8")
    for part in ("Find the area", wrong, '"base": [10]', "'base' is 11, and should be 10", "░░░"):
        assert part in report
    path.unlink()
    assert cli("report", results["run_dir"]).status == 0
    assert path.read_text(encoding="utf-8") == report


def test_the_report_of_a_conversation_shows_the_turn_the_calls_and_the_state():
    replies = iter(["[mkdir(dir_name='misplaced')]"])
    results = run(lambda prompt: next(replies, "Done."), "multi_turn_base", 1, first=True)
    report = Path(results["report_path"]).read_text(encoding="utf-8")
    assert "Turn 1: GorillaFileSystem.root['document']" in report
    assert "mkdir(dir_name='misplaced')" in report
    assert "GorillaFileSystem.root['misplaced']: a folder with [], expected absent" in report


def test_a_dry_run_forecasts_and_writes_nothing(serve):
    server = serve(GroundTruth("multi_turn_base"))
    flags = ["run", *on(server), "--category", "multi_turn_base", "--samples", 30]
    forecast = cli(*flags, "--dry-run", "--json").json
    assert (server.requests, all_files()) == ([], {})
    assert f"30 samples to ask: about {forecast['requests']} requests" in cli(*flags).err
    assert forecast["requests"] == len(server.requests)
    tokens = sum(len(json.dumps(request)) for request in server.requests) / 4
    assert forecast["input_tokens"] == pytest.approx(tokens, rel=0.2)
