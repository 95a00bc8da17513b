"""Scoring official result files: the score files, the summaries and the gates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bfclkit.api.folders import ScoredFolder, judge_folders
from bfclkit.api.junit_file import red_until_done
from bfclkit.api.summary import summarise
from bfclkit.bfcl.score_files import write_scores
from bfclkit.bfcl.usage import Prices, checked_prices
from bfclkit.core.collector import collector_paused
from bfclkit.core.errors import InputError


@collector_paused()
def score_files(
    path: str | Path,
    category: str | Sequence[str] | None = None,
    format: str | None = None,
    keep_dots: bool = False,
    score_dir: str | Path | None = "score",
    *,
    bfcl_data_dir: str | Path | None = None,
    prices: Prices | None = None,
    fail_under: float | str | None = None,
    baseline: str | Path | Mapping[str, Any] | None = None,
    max_drop: float | str | None = None,
    junit: str | Path | None = None,
    leaderboard: bool | str | Path | None = None,
    project_root: str | Path | None = None,
) -> list[dict[str, Any]]:
    """A summary for each model under `path`. With `score_dir=None`, nothing is written.

    The last six parameters are as for a run: `project_root` is where `baseline` is looked for.
    """
    with red_until_done(junit):
        prices = None if prices is None else checked_prices(*prices)
        models = judge_folders(path, category, format, keep_dots, bfcl_data_dir, prices)
        summaries = _write(models, score_dir)
        if any(check is not None for check in (fail_under, baseline, max_drop, junit, leaderboard)):
            # Importing these takes as long as scoring a category.
            from bfclkit.api.bfcl_views import FolderView
            from bfclkit.api.gates import Checks
            from bfclkit.api.opening import Opener

            opener = Opener(project_root, bfcl_data_dir=bfcl_data_dir)
            kind = FolderView.kind
            checks = Checks.open(opener, kind, fail_under, baseline, max_drop, junit, leaderboard)
            runs = list(zip(summaries, map(FolderView, models), strict=True))
            for summary, view in runs:
                ids = [trial.id for trial in view.scorecard.trials]
                checks.require_shared_samples(kind, None, ids)
                summary |= checks.decide(view, summary)
            checks.write_junit(runs)
        return summaries


def _write(models: Sequence[ScoredFolder], score_dir: str | Path | None) -> list[dict[str, Any]]:
    names = [model.name for model in models]
    if len(set(names)) < len(names):
        twins = [str(model.folder) for model in models if names.count(model.name) > 1]
        raise InputError(f"{' and '.join(twins)} have one name. Score each on its own.")
    target = None if score_dir is None else Path(score_dir).expanduser().absolute()
    if target is not None:
        for model in models:
            name, label = model.name, model.card.label
            write_scores(target, name, label, model.scores, model.fingerprint, exclusive=False)
    return [
        summarise(model.card) | {"score_dir": target and str(target / model.name)}
        for model in models
    ]
