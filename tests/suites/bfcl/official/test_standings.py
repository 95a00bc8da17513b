import csv
import functools
import http.server
import threading
from pathlib import Path

import pytest

from bfclkit import InputError, score_files
from bfclkit.suites.bfcl.official.standings import load_standings
from bfclkit.testing import GroundTruth
from tests.models import ids, result_folder
from tests.support import CORPUS, LEADERBOARD, cli, dead_url, needs_leaderboard, run

TABLE = (
    "Rank,Overall Acc,Model,Non-Live Multiple AST\n"
    "1,70.00%,First,99.50%\n2,60.00%,模型,95.00%\n3,50.00%,Third,N/A\n4,40.00%,Last,0.50%\n"
)


@pytest.fixture
def site(tmp_path):
    """Serves the test's folder, and notes the paths that were asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


@needs_leaderboard
def test_a_real_run_is_ranked_on_the_columns_that_it_has_in_full():
    table = LEADERBOARD / "data_overall.csv"
    [summary] = score_files(CORPUS / "gpt-oss-20b", "single_turn", leaderboard=table)
    places = summary["leaderboard_rank"]["columns"]
    assert {"live", "non_live", "simple_java", "irrelevance"} <= places.keys()
    assert not {"overall", "multi_turn"} & places.keys()
    for column, name, heading in (
        ("live", "data_overall.csv", "Live Acc"),
        ("irrelevance_detection", "data_overall.csv", "Irrelevance Detection"),
        ("live_irrelevance", "data_live.csv", "Irrelevance Detection"),
        ("simple_python", "data_non_live.csv", "Python Simple AST"),
    ):
        rows = csv.DictReader((LEADERBOARD / name).read_text(encoding="utf-8").splitlines())
        ours = round(summary["leaderboard"][column] * 100, 2)
        ahead = [score for row in rows if (score := float(row[heading].rstrip("%"))) > ours]
        assert (places[column]["rank"], places[column]["of"]) == (len(ahead) + 1, 110)
        assert places[column]["above"][0]["score"] == pytest.approx(min(ahead) / 100)


def test_it_is_downloaded_only_on_request(site, monkeypatch):
    url, asked = site
    monkeypatch.setattr(
        "bfclkit.suites.bfcl.official.standings.OFFICIAL_URL", f"{url}/data_overall.csv"
    )
    Path("data_overall.csv").write_text(TABLE, "utf-8")
    folder = result_folder("ours", ids("multiple", range(10)), categories=["multiple"])
    assert ("leaderboard_rank" in cli("score", folder, "--json").json, asked) == (False, [])
    outcome = cli("score", folder, "--json", "--leaderboard")
    place = outcome.json["leaderboard_rank"]["columns"]["multiple"]
    assert (place["rank"], place["of"]) == (2, 4)
    assert [model["model"] for model in place["above"] + place["below"]] == [
        "First",
        "模型",
        "Last",
    ]
    assert "2 of 4  First 99.50%" in outcome.err
    for address in (f"{url}/absent.csv?key=secret-words", dead_url()):
        outcome = cli("score", folder, "--leaderboard", address)
        assert (outcome.status, "Cannot download" in outcome.err) == (2, True)
        assert "secret-words" not in outcome.err


def test_a_sampled_or_lenient_run_is_not_ranked_and_a_full_one_is_in_its_reports():
    Path("table.csv").write_text(TABLE, "utf-8")
    truth = GroundTruth("multiple")
    for agent, count, words in ((truth, 5, "no column was run"), (lambda p: "No.", 0, "leniently")):
        standing = run(agent, "multiple", count, leaderboard="table.csv")["leaderboard_rank"]
        assert (standing["columns"], words in standing["message"]) == ({}, True)
    results = run(truth, "multiple", 0, leaderboard="table.csv")
    for path in (results["report_path"], results["html_report_path"]):
        assert "1 of 4" in Path(path).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n\r\n"),
        "Leaderboard of December\n\n" + TABLE,
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", "\t").replace("%", ""),
        TABLE.replace(",", ", ").replace("Non-Live Multiple AST", "non live multiple ast"),
        "Model,Non-Live Multiple AST\nFirst,0.995\n模型,0.95\nLast,0.005\n",
    ],
)
def test_a_table_as_people_save_it_reads_the_same(saved):
    Path("table.csv").write_bytes(saved.encode())
    expected = [("First", 0.995), ("模型", 0.95), ("Last", 0.005)]
    assert load_standings("table.csv").scores["multiple"] == expected


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        ("<html>Not found</html>", "not a CSV table"),
        ("Model,Speed\nFirst,3\n", "no scores of BFCL v4"),
        (TABLE.replace("95.00%", "good"), "line 3: 'good' is not a score"),
        (TABLE.replace(",0.50%", ""), "line 5: 3 cells"),
        (TABLE.replace("First", "First, tuned"), "line 2: 5 cells"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused(saved, words):
    Path("table.csv").write_bytes(saved.encode())
    with pytest.raises(InputError, match=words):
        load_standings("table.csv")
