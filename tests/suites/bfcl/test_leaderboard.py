"""The leaderboard's aggregates."""

import csv

import pytest

from bfclkit.core.records import Trial, Verdict
from bfclkit.core.scorecard import Scorecard
from bfclkit.suites.bfcl.data.categories import CATEGORIES, GROUPS, PROMPT_FORMATS
from bfclkit.suites.bfcl.official import tables
from bfclkit.suites.bfcl.scoring import leaderboard
from tests.support import LEADERBOARD, needs_leaderboard


def published():
    """Each model's cells, under our names for them."""
    models = {}
    for name, (_, _, cells) in tables.TABLES.items():
        with (LEADERBOARD / name).open(encoding="utf-8") as file:
            headings, *rows = csv.reader(file)
        assert headings == tables.headings(name)
        for _, *values in rows:
            row = dict(zip(cells, values, strict=True))
            models.setdefault(row["model"], {}).update(row)
    return models


def share(cell):
    return 0.0 if cell == "N/A" else float(cell.removesuffix("%")) / 100


@needs_leaderboard
def test_every_published_aggregate_follows_from_the_categories():
    models = published()
    assert len(models) == 109
    for model, cells in models.items():
        accuracies = {name: share(cells[name]) for name in GROUPS["all_scoring"]}
        for column in leaderboard.AGGREGATES:
            cell = cells.get(f"+{column}") or cells[column]
            ours = leaderboard.aggregate(column, accuracies)
            assert cell == "N/A" or ours == pytest.approx(share(cell), abs=1e-4), (model, column)


@needs_leaderboard
def test_the_published_spreads_follow_from_the_variants():
    measured = [cells for cells in published().values() if cells["accuracy_std"] != "N/A"]
    assert len(measured) > 20
    for cells in measured:
        trials = [
            Trial(f"x:{variant}:{n}", "", verdict=Verdict(n < round(200 * share(cells[variant]))))
            for variant in PROMPT_FORMATS
            for n in range(200)
        ]
        spread = leaderboard.format_spread(trials)
        assert [str(spread[key]) for key in ("accuracy_max_delta", "accuracy_std")] == [
            cells["accuracy_max_delta"],
            cells["accuracy_std"],
        ]


def full_run(categories):
    return [
        Trial(f"{name}_{n}", name, verdict=Verdict("multi_turn" not in name))
        for name in categories
        for n in range(CATEGORIES[name].size)
    ]


def columns(trials):
    return leaderboard.columns(Scorecard("m", trials, {}))


def test_the_overall_needs_an_answer_to_every_weighted_sample():
    trials = full_run(name for name in GROUPS["all_scoring"] if name != "live_relevance")
    assert columns(trials)["overall"] == pytest.approx(0.7)
    assert columns(trials[:-1])["overall"] is None
    failed = Trial(trials[-1].id, trials[-1].category, error="down")
    assert columns([*trials[:-1], failed])["overall"] is None


def test_categories_that_were_not_run_have_no_score():
    found = columns(full_run(GROUPS["single_turn"] + GROUPS["multi_turn"]))
    assert (found["live"], found["multi_turn"]) == (1, 0)
    assert [found[name] for name in ("overall", "memory", "web_search", "agentic")] == [None] * 4
