"""A summary as plain text."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from bfclkit.core.text import for_terminal, printable
from bfclkit.report import audit, wording
from bfclkit.report.wording import Summary

_MOST_CAUSES = 6
_PLACES = {
    "run_dir": "Run",
    "report_path": "Report",
    "html_report_path": "Page",
    "evaluation_report_path": "JSON",
}


def summary_text(summary: Summary) -> str:
    if "category_metrics" not in summary:
        return repr(dict(summary))
    rows = [("category", "accuracy", "95% interval", "correct", "errors", "samples")]
    rows += [
        (
            name,
            wording.percent(metrics["accuracy"]),
            wording.span(metrics["interval"]),
            f"{metrics['correct']}/{metrics['total']}",
            str(metrics["errors"]),
            f"{metrics['samples_run']} of {metrics['samples_available']}",
        )
        for name, metrics in summary["category_metrics"].items()
    ]
    official, places = summary.get("official", {}), {**_PLACES, "score_dir": "Scores"}
    return paragraphs(
        [wording.headline(summary), *wording.estimate_lines(summary)],
        table(rows),
        *(
            [*section.lines, *table(section.rows, section.left)]
            for section in audit.sections(summary)
        ),
        wording.repeat_lines(summary["repeats"]) if summary["repeats"] else (),
        _leaderboard_lines(summary),
        _rank_lines(summary),
        cause_lines(summary["causes"]),
        [
            *wording.problem_lines(summary),
            *([official["message"]] if official.get("agreed") else ()),
            *(f"{title}: {summary[key]}" for key, title in places.items() if summary.get(key)),
        ],
        map(wording.gate_line, summary["gates"]),
    )


def paragraphs(*groups: Iterable[str]) -> str:
    """Groups of lines, with a blank line between those that have any."""
    return for_terminal("\n\n".join(filter(None, ("\n".join(group) for group in groups))))


def table(rows: Sequence[Sequence[str]], left: Collection[int] = (0,)) -> list[str]:
    """The columns numbered in `left` are aligned to the left, and the others to the right."""
    cells = [[printable(" ".join(cell.split())) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(index: int, cell: str) -> str:
        gap = " " * (widths[index] - _width(cell))
        return cell + gap if index in left else gap + cell

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in cells]


def cause_lines(causes: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """The largest, and every one that is not the model's."""
    if not causes:
        return
    shown = [c for n, c in enumerate(causes) if n < _MOST_CAUSES or c["side"] != "model"]
    yield wording.cost_by_side(causes)
    rows = [
        (
            f"{cause['points']:.2f}",
            cause["side"],
            cause["title"],
            f"{cause['count']:,}, such as {cause['example']['sample_id']}",
        )
        for cause in shown
    ]
    yield from (f"  {line}" for line in table(rows, left=(1, 2, 3)))


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def _leaderboard_lines(summary: Summary) -> Iterator[str]:
    if columns := wording.leaderboard_columns(summary):
        yield "Leaderboard columns:"
        yield from (f"  {column.name:<29} {column}" for column in columns)


def _rank_lines(summary: Summary) -> Iterator[str]:
    if standing := summary.get("leaderboard_rank"):
        yield standing["message"]
    if rows := wording.rank_rows(summary):
        heading = ("column", "score", "rank", "next above", "next below")
        yield from (f"  {line}" for line in table([heading, *rows], left=(0, 3, 4)))
