"""`bfclkit score` on real models' answers, against the verdicts of bfcl-eval."""

import json
from pathlib import Path

import pytest

from tests.support import CORPUS, cli, needs_corpus, read_rows

pytestmark = needs_corpus
RUNS = json.loads((CORPUS / "index.json").read_text()) if CORPUS.is_dir() else {}


@pytest.mark.parametrize("name", RUNS)
def test_every_row_gets_the_official_verdict_and_error_type(name):
    summary = cli("score", CORPUS / name, "--json").json

    shape = summary["settings"]["format"] + "-dots" * summary["settings"]["keep_dots"]
    assert shape == RUNS[name]["shape"]
    assert summary["total_samples"] == RUNS[name]["rows"]
    for category, official in json.loads((CORPUS / name / "verdicts.json").read_text()).items():
        [path] = Path("score", name).rglob(f"BFCL_v4_{category}_score.json")
        header, *failures = read_rows(path)
        ours = {
            row["id"]: row.get("error_type") or row["error"]["error_type"]
            for row in failures
            if row["id"] not in official["undefined"]
        }
        assert ours == official["failed"]
        assert header["total_count"] == official["total"]
        assert header["correct_count"] == official["total"] - len(failures)
