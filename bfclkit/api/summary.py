"""A scorecard's figures, as plain data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from bfclkit.bfcl import causes, leaderboard
from bfclkit.bfcl.categories import split_variant
from bfclkit.core.records import Trial
from bfclkit.core.scorecard import Scorecard, Tally
from bfclkit.stats.causes import CauseOf, group_by_cause
from bfclkit.stats.intervals import Cluster, Proportion
from bfclkit.stats.repeats import pass_all_k, pass_at_k, standard_deviation


def figures(card: Scorecard, cause_of: CauseOf) -> dict[str, Any]:
    """What holds for a run of any kind."""
    overall = card.overall
    return {
        "label": card.label,
        "overall_accuracy": overall.accuracy,
        "interval": list(proportion(card.trials).interval),
        "correct_samples": overall.correct,
        "total_samples": overall.total,
        "error_samples": overall.errors,
        "refused_samples": sum(trial.unanswerable is not None for trial in card.trials),
        "is_complete": not overall.errors and not card.doubts,
        "category_metrics": {
            name: {
                "total": tally.total,
                "correct": tally.correct,
                "accuracy": tally.accuracy,
                "interval": list(proportion(card.by_category[name]).interval),
                "errors": tally.errors,
                "samples_run": card.samples_run(name),
                "samples_available": card.sizes[name],
            }
            for name, tally in card.tallies.items()
        },
        "repeats": _repeats(card),
        "causes": group_by_cause(card.trials, cause_of, overall.total),
        "errors": {trial.id: trial.error for trial in card.trials if trial.verdict is None},
        "repairs": _repairs(card),
        "warnings": card.warnings,
        "settings": card.settings,
        "gates": [],
    }


def summarise(card: Scorecard) -> dict[str, Any]:
    """`figures`, and what BFCL adds to them."""
    columns = leaderboard.columns(card)
    earned = {name: proportion(trials) for name, trials in card.by_category.items()}
    shares = {column: leaderboard.weights(column) for column in leaderboard.COLUMNS}
    # The first rows of a file say little about the rest.
    is_random = not card.settings.get("first")
    estimates = {
        column: _estimate(card, earned, weights)
        for column, weights in shares.items()
        if is_random and columns[column] is None and weights.keys() <= earned.keys()
    }
    available = sum(card.sizes[name] for name in earned)
    is_sampled = is_random and any(card.samples_run(name) < card.sizes[name] for name in earned)
    by_size = {name: card.sizes[name] / available for name in earned}
    summary = figures(card, causes.cause_of) | {
        "full_run_estimate": _estimate(card, earned, by_size) if is_sampled else None,
        "leaderboard": columns,
        "leaderboard_intervals": {
            column: _estimate(card, earned, weights)["interval"]
            for column, weights in shares.items()
            if columns[column] is not None
        },
        "leaderboard_estimate": estimates,
        "not_ranked": {
            column: card.not_ranked[category]
            for column, weights in shares.items()
            for category in weights
            if (columns[column] is not None or column in estimates) and category in card.not_ranked
        },
    }
    if card.settings.get("mode") == "agent":
        strict = proportion(card.trials, _is_strictly_correct)
        summary["strict_prompt_accuracy"] = strict.value
        summary["strict_prompt_interval"] = list(strict.interval)
    return summary


def clusters(values: Iterable[tuple[str, int, int]]) -> list[Cluster]:
    """Adds up sums and counts, each with its sample's id, by the question that they are of."""
    by_question: dict[str, Cluster] = {}
    for sample_id, value, count in values:
        question = split_variant(sample_id)[1] if ":" in sample_id else sample_id
        before = by_question.get(question, (0, 0))
        by_question[question] = before[0] + value, before[1] + count
    return list(by_question.values())


def proportion(
    trials: Iterable[Trial], counts: Callable[[Trial], bool] = lambda trial: bool(trial.verdict)
) -> Proportion:
    return Proportion.of(clusters((trial.id, counts(trial), 1) for trial in trials))


def by_sample(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    samples: dict[str, list[Trial]] = {}
    for trial in trials:
        samples.setdefault(trial.id, []).append(trial)
    return samples


def _repairs(card: Scorecard) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for trial in card.trials:
        if trial.repairs:
            counts.update(trial.repairs)
    return dict(counts.most_common())


def _is_strictly_correct(trial: Trial) -> bool:
    notes = () if trial.verdict is None else trial.verdict.notes
    return "right_only_strictly" in notes or (
        bool(trial.verdict) and "right_only_leniently" not in notes
    )


def _estimate(
    card: Scorecard, earned: dict[str, Proportion], weights: dict[str, float]
) -> dict[str, Any]:
    """Errors earn nothing, and the interval reaches up to what they could have earned."""
    least = Proportion.weighted([(weight, earned[name]) for name, weight in weights.items()])
    most = least
    if any(card.tallies[name].errors for name in weights):
        most = Proportion.weighted(
            [
                (weight, proportion(card.by_category[name], lambda t: t.status != "wrong"))
                for name, weight in weights.items()
            ]
        )
    return {"estimate": least.value, "interval": [least.interval[0], most.interval[1]]}


def _repeats(card: Scorecard) -> dict[str, Any] | None:
    """Over the samples that were answered every time, so that an error is never a flip."""
    count = 1 + max((trial.repeat for trial in card.trials), default=0)
    if count == 1:
        return None
    answered = by_sample(trial for trial in card.trials if trial.verdict is not None)
    whole = {name: trials for name, trials in answered.items() if len(trials) == count}
    if not whole:
        return None
    right = {name: Tally.of(trials).correct for name, trials in whole.items()}
    samples = [(correct, count) for correct in right.values()]
    accuracies = [Tally.of(column).accuracy for column in zip(*whole.values(), strict=True)]
    return {
        "count": count,
        "samples": len(whole),
        "accuracies": accuracies,
        "mean": sum(right.values()) / (count * len(whole)),
        "std": standard_deviation(accuracies),
        "pass_at_k": {str(k): pass_at_k(samples, k) for k in range(1, count + 1)},
        "pass_all_k": {str(k): pass_all_k(samples, k) for k in range(1, count + 1)},
        "flips": {name: correct for name, correct in right.items() if 0 < correct < count},
    }
