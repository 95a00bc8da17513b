"""Judging official result files, whoever made them."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from bfclkit.bfcl import categories
from bfclkit.bfcl.categories import CATEGORIES, GROUPS
from bfclkit.bfcl.data import Benchmark, Sample, open_benchmark
from bfclkit.bfcl.decoding import Shape
from bfclkit.bfcl.diagnosis import NOTES, judge_with_notes, set_up_warnings
from bfclkit.bfcl.result_files import (
    INFERENCE_ERROR,
    ModelFiles,
    find_result_files,
    is_unanswered,
    own_field,
    read_rows,
)
from bfclkit.bfcl.score_files import CategoryScores, Judged
from bfclkit.bfcl.shape_detection import detect_shape
from bfclkit.bfcl.usage import Prices, Usage
from bfclkit.core.collector import collector_paused
from bfclkit.core.errors import InputError, Unanswerable
from bfclkit.core.files import Oversized
from bfclkit.core.ledger import Ledger
from bfclkit.core.records import Trial
from bfclkit.core.refusals import recorded_refusal, refusal_cause, verdict_on
from bfclkit.core.scorecard import Scorecard
from bfclkit.core.secrets import Redactor
from bfclkit.core.text import clip

_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class ScoredFolder:
    folder: Path
    card: Scorecard
    """The headline: failed requests earn nothing here, though the official score files say so."""
    scores: list[CategoryScores]
    fingerprint: str
    name: str
    """Of its folder among the scores."""
    wanted: Sequence[str] = ()
    """The categories that were asked for, by default all."""


@collector_paused()
def judge_folders(
    path: str | Path,
    category: str | Sequence[str] | None = None,
    format: str | None = None,
    keep_dots: bool = False,
    bfcl_data_dir: str | Path | Benchmark | None = None,
    prices: Prices | None = None,
) -> list[ScoredFolder]:
    shape = Shape(format.lower(), keep_dots) if format else None
    wanted = categories.resolve(category) if category else list(CATEGORIES)
    models = find_result_files(Path(path).expanduser())
    benchmark = open_benchmark(bfcl_data_dir)
    scored = []
    for model in models:
        files = {name: model.files[name] for name in wanted if name in model.files}
        if one := _judge_model(replace(model, files=files), benchmark, shape, keep_dots, prices):
            named = [name for name in wanted if name in categories.words(category or "")]
            missing = [name for name in named if name not in one.card.by_category]
            one.card.doubts += [f"There are no rows of {name}." for name in missing]
            one.card.warnings += one.card.doubts
            scored.append(replace(one, wanted=wanted))
    if not scored:
        present = sorted({name for model in models for name in model.files})
        raise InputError(f"{path} has no rows to score. Its files are of: {', '.join(present)}.")
    return scored


def _judge_model(
    model: ModelFiles,
    benchmark: Benchmark,
    shape: Shape | None,
    keep_dots: bool,
    prices: Prices | None,
) -> ScoredFolder | None:
    ledger = Ledger(model.folder)
    samples = {name: {s["id"]: s for s in benchmark.samples(name)} for name in model.files}
    rows = {c: read_rows(file, samples[c], model.warnings) for c, file in model.files.items()}
    rows = {category: by_id for category, by_id in rows.items() if by_id}
    if not rows:
        return None
    # Of the files that bfclkit exported, it knows more than their rows say.
    notes = {
        name: ledger.notes(model.files[name].path.relative_to(model.folder).as_posix()) or {}
        for name in rows
    }
    own = next(iter(notes.values())) if all(notes.values()) else {}
    for name, noted in notes.items():
        if noted and noted["data_hash"] != benchmark.data_hash(name):
            raise InputError(
                f"{model.files[name].path} holds answers to other data than {benchmark.source}. "
                "Name that data with --data, or use `bfclkit export` on its run."
            )

    def detected_shape() -> Shape:
        answers = (
            (samples[name][i], row["result"])
            for name, by_id in rows.items()
            for i, row in by_id.items()
            if not is_unanswered(row)
        )
        return Shape(own["shape"]) if own else detect_shape(answers, model.name, keep_dots)

    if shape is None:
        shape = detected_shape()
        if shape.keep_dots and not keep_dots:
            model.warnings.append(
                "Names have dots, so --keep-dots was assumed. If the model was shown underscores, "
                "as officially, give --format fc: those calls then fail."
            )

    scores = []
    headline: list[Trial] = []
    for name, by_id in rows.items():
        # Exports of format 1 kept their errors in the ledger alone.
        left_out = msgspec.convert(notes[name].get("left_out", []), list[Trial])
        judged = [_judge(s, by_id[i], shape) for i, s in samples[name].items() if i in by_id]
        judged += [Judged(samples[name][trial.id], None, trial) for trial in left_out]
        usage = Usage.of_rows(by_id.values(), prices or notes[name].get("prices"))
        scores.append(CategoryScores(name, judged, shape, usage))
        headline += map(_without_credit_for_failures, judged)

    warnings = [*model.warnings, *set_up_warnings(headline), *_notices(scores, headline)]
    if sum(trial.status == "correct" for trial in headline) < len(headline) / 2:
        with contextlib.suppress(InputError):
            if (likely := detected_shape().name) != shape.name:
                warnings.append(f"{model.name} was read as {shape.name}, but looks like {likely}.")
    settings: dict[str, object] = {"format": shape.name, "keep_dots": shape.keep_dots}
    if any(_are_first_rows(part, list(samples[part.category])) for part in scores):
        settings["first"] = True
    card = Scorecard(
        own.get("label", model.name),
        headline,
        {name: len(samples[name]) for name in rows},
        settings | {"data": benchmark.source},
        warnings,
        {
            name: "the data is not the release's"
            for name in rows
            if not benchmark.equals_release(name)
        }
        | {name: notes[name]["not_ranked"] for name in rows if notes[name].get("not_ranked")},
    )
    source = hashlib.sha256(os.fsencode(f"{model.folder / model.name} {shape} {benchmark.source}"))
    fingerprint = own.get("settings") or source.hexdigest()[:16]
    return ScoredFolder(model.folder, card, scores, fingerprint, model.name)


def _are_first_rows(part: CategoryScores, ids: list[str]) -> bool:
    """Whether it is a part of the category that was not picked at random."""
    present = {row.trial.id for row in part.rows}
    return len(present) < len(ids) * _NEARLY_ALL and present == set(ids[: len(present)])


def _judge(sample: Sample, row: dict[str, Any], shape: Shape) -> Judged:
    name, category, answer, own = sample["id"], sample["category"], row["result"], own_field(row)
    if "error" in own:
        return Judged(sample, None, Trial(name, category, error=str(own["error"])))
    if "refused" in own:
        said = str(own["refused"])
        verdict = verdict_on(recorded_refusal(said))
        return Judged(sample, answer, Trial(name, category, verdict=verdict, unanswerable=said))
    if isinstance(answer, Oversized):
        error = "Its row is nested too deeply, or holds too long a number, to be read."
        return Judged(sample, clip(answer.text, 1000), Trial(name, category, error=error))
    try:
        verdict = judge_with_notes(sample, answer, shape)
    except InputError:
        raise
    except Exception as bug:
        error = f"bfclkit failed on this row ({type(bug).__name__}: {bug}). Please report this."
        return Judged(sample, answer, Trial(name, category, error=error))
    if isinstance(noted := own.get("notes"), list):
        verdict.notes += [note for note in NOTES if note in noted and note not in verdict.notes]
    return Judged(sample, answer, Trial(name, category, verdict=verdict))


def _without_credit_for_failures(row: Judged) -> Trial:
    is_failure = isinstance(row.answer, str) and row.answer.startswith(INFERENCE_ERROR)
    if not is_failure or row.trial.unanswerable:
        return row.trial
    said = clip(Redactor().error(row.answer), 300)
    if cause := refusal_cause(row.answer):
        verdict = verdict_on(Unanswerable(cause, said))
        return Trial(row.trial.id, row.trial.category, verdict=verdict, unanswerable=said)
    return Trial(row.trial.id, row.trial.category, error=said)


def _notices(scores: list[CategoryScores], headline: list[Trial]) -> list[str]:
    notices = [
        f"{part.category} names no variant, so that it counts in no leaderboard column."
        for part in scores
        if part.category not in GROUPS["all"]
    ]
    official = sum(row.trial.status == "correct" for part in scores for row in part.rows)
    if unearned := official - sum(trial.status == "correct" for trial in headline):
        notices.append(
            f"{unearned:,} rows hold a failed request's error, which the official scorer passes. "
            "The score files count them as it does; the figures here give them no credit."
        )
    return notices
