"""Figures in words, the same in every medium. None of this text is escaped yet."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bfclkit.core.repairs import REPAIRS
from bfclkit.core.text import clip, list_some

_MOST_ERROR_CAUSES = 5
_HEADLINE_COLUMNS = (
    *("overall", "non_live", "live", "irrelevance_detection"),
    *("multi_turn", "web_search", "memory"),
)
_GATE_STATES = {True: "passed", False: "FAILED", None: "UNDECIDED"}

Summary = Mapping[str, Any]


def percent(share: float) -> str:
    return f"{share:.2%}"


def span(interval: Sequence[float]) -> str:
    return f"{interval[0] * 100:.1f} to {interval[1] * 100:.1f}"


def signed(delta: float) -> str:
    return f"{round(delta * 100, 2) or 0.0:+.2f}"


def signed_span(interval: Sequence[float]) -> str:
    return f"{interval[0] * 100:+.1f} to {interval[1] * 100:+.1f}"


def p_value(p: float) -> str:
    return "<0.0001" if p < 0.0001 else f"{p:.4f}" if p < 0.1 else f"{p:.2f}"


def with_interval(share: float, interval: Sequence[float]) -> str:
    return f"{percent(share)} (95% interval {span(interval)})"


def manner(summary: Summary) -> str:
    """How the answers were asked for or read."""
    settings = summary["settings"]
    parts = [f"{settings[name]} {name}" for name in ("mode", "format") if name in settings]
    return ", ".join(parts + ["dots kept"] * bool(settings.get("keep_dots")))


def headline(summary: Summary) -> str:
    how = manner(summary)
    text = (
        f"{summary['label']}{f' ({how})' if how else ''}: {summary['correct_samples']:,} of "
        f"{summary['total_samples']:,} correct, "
        f"{with_interval(summary['overall_accuracy'], summary['interval'])}"
    )
    if summary["refused_samples"]:
        text += f"; {summary['refused_samples']:,} refused by the server"
    if "strict_prompt_accuracy" in summary:
        strict = with_interval(summary["strict_prompt_accuracy"], summary["strict_prompt_interval"])
        text += f"; read strictly, as in prompt mode, {strict}"
    return text


def estimate_lines(summary: Summary) -> Iterator[str]:
    metrics = summary["category_metrics"].values()
    if (found := summary.get("full_run_estimate")) and len(metrics) > 1:
        size = sum(category["samples_available"] for category in metrics)
        shown = with_interval(found["estimate"], found["interval"])
        yield f"Estimate for all {size:,} samples of these categories: {shown}"


def problem_lines(summary: Summary) -> Iterator[str]:
    """Whatever makes the figures less than they seem."""
    if summary.get("ended_early"):
        yield summary["ended_early"]
    if summary["error_samples"]:
        unjudged = " or were not judged" * bool(summary.get("summary", {}).get("not_judged"))
        yield (
            f"{summary['error_samples']:,} of {summary['total_samples']:,} samples ended in an "
            f"error{unjudged}. They earn nothing, and count in every total."
        )
        by_cause: dict[str, list[str]] = {}
        for name, cause in summary["errors"].items():
            by_cause.setdefault(clip(cause, 500), []).append(name)
        for cause, names in sorted(by_cause.items(), key=lambda x: -len(x[1]))[:_MOST_ERROR_CAUSES]:
            yield f"  {list_some(names, 3)}: {cause}"
    if summary["refused_samples"]:
        yield (
            f"The server refused {summary['refused_samples']:,} samples while it answered others. "
            "They count as wrong, and a resume asks for them again."
        )
    if summary["repairs"]:
        counts = (f"{REPAIRS.get(name, name)} ({n:,})" for name, n in summary["repairs"].items())
        yield f"Repaired in replies: {'; '.join(counts)}."
    if summary["settings"].get("data", "").startswith("custom"):
        yield "Warning: the data is not the release's, so the scores are not the leaderboard's."
    yield from (f"Warning: {warning}" for warning in summary["warnings"])
    official = summary.get("official")
    if official and not official["agreed"] and official["attempted"]:
        yield official["message"]


def gate_line(gate: Mapping[str, Any]) -> str:
    return f"Gate {gate['gate']} {_GATE_STATES[gate['passed']]}: {gate['message']}"


def cost_by_side(causes: Sequence[Mapping[str, Any]]) -> str:
    sides: dict[str, float] = {}
    for cause in causes:
        sides[cause["side"]] = sides.get(cause["side"], 0) + cause["points"]
    return "Points lost: " + ", ".join(f"{side} {points:.2f}" for side, points in sides.items())


def advice(cause: Mapping[str, Any]) -> str:
    won = cause["recoverable_points"] if cause["side"] != "benchmark" else 0
    return str(cause["remedy"]) + (
        f" {won:.2f} points are of calls that were right." if won else ""
    )


def repeat_lines(repeats: Mapping[str, Any]) -> Iterator[str]:
    count, accuracies, flips = repeats["count"], repeats["accuracies"], list(repeats["flips"])
    yield (
        f"{count} repeats of {repeats['samples']:,} samples: mean {percent(repeats['mean'])}, "
        f"standard deviation {repeats['std'] * 100:.2f} points, "
        f"from {percent(min(accuracies))} to {percent(max(accuracies))}."
    )
    yield (
        f"pass@{count} {percent(repeats['pass_at_k'][str(count)])} (right at least once), "
        f"pass^{count} {percent(repeats['pass_all_k'][str(count)])} (right every time)."
    )
    yield f"Samples that flip: {list_some(flips) or 'none'}."


@dataclass(frozen=True)
class Column:
    name: str
    score: float | None = None
    interval: Sequence[float] | None = None
    is_estimate: bool = False
    note: str = ""

    def __str__(self) -> str:
        if self.score is None or self.interval is None:
            return self.note
        shown = "estimate: " * self.is_estimate + with_interval(self.score, self.interval)
        return f"{shown} ({self.note})" if self.note else shown


def leaderboard_columns(summary: Summary) -> list[Column]:
    """None at all, unless one has a figure."""
    if "leaderboard" not in summary:
        return []
    scores, columns = summary["leaderboard"], []
    for name in _HEADLINE_COLUMNS:
        note = f"not ranked: {reason}" if (reason := summary["not_ranked"].get(name)) else ""
        if scores[name] is not None:
            interval = summary["leaderboard_intervals"][name]
            columns.append(Column(name, scores[name], interval, False, note))
        elif found := summary["leaderboard_estimate"].get(name):
            columns.append(Column(name, found["estimate"], found["interval"], True, note))
        else:
            columns.append(Column(name, note="not run in full"))
    spreads = [
        Column(name, note=f"{scores[name]:.2f} points")
        for name in ("format_sensitivity_max_delta", "format_sensitivity_std")
        if scores[name] is not None
    ]
    return columns + spreads if spreads or any(c.interval for c in columns) else []


def rank_rows(summary: Summary) -> list[tuple[str, str, str, str, str]]:
    """Column, score, rank, and the nearest models above and below."""

    def nearest(models: Sequence[Mapping[str, Any]]) -> str:
        return f"{models[0]['model']} {percent(models[0]['score'])}" if models else "-"

    return [
        (
            name,
            percent(place["score"]),
            f"{place['rank']} of {place['of']}",
            nearest(place["above"]),
            nearest(place["below"]),
        )
        for name, place in (summary.get("leaderboard_rank") or {"columns": {}})["columns"].items()
    ]


def verdict(test: Mapping[str, Any]) -> str:
    """Of a paired test."""
    if not test["significant"]:
        return "no significant change"
    return "better" if test["delta"] > 0 else "worse"


def change(test: Mapping[str, Any]) -> str:
    p = p_value(test["p_value"])
    return (
        f"{signed(test['delta'])} points (95% interval {signed_span(test['interval'])}), "
        f"p {p.replace('<', '< ') if '<' in p else f'= {p}'}; {len(test['regressions']):,} "
        f"regressed and {len(test['fixes']):,} fixed, of {test['shared_samples']:,} shared samples"
    )


def set_apart_lines(comparison: Mapping[str, Any]) -> Iterator[str]:
    """What a comparison leaves out."""
    if comparison.get("left_out"):
        yield f"Left out: {comparison['left_out']:,} samples that some run has no answer to."
    for pair in comparison.get("comparisons", [comparison]):
        for side in "ab":
            if errors := pair["errors"][side]:
                yield (
                    f"Set apart: {len(errors):,} samples that ended in an error in {side.upper()} "
                    f"({list_some(errors, 3)})."
                )
            if count := pair["unshared"][side]:
                yield f"Left out: {count:,} samples that only {side.upper()} has."
        yield from (f"Warning: {warning}" for warning in pair["warnings"])
