"""What commands print on standard output, and the status that they end with."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bfclkit.core.text import CI_COMMAND, for_terminal, say

DONE = 0
CHECK_FAILED = 1
BAD_INPUT = 2
INCOMPLETE = 3
INTERRUPTED = 130


def print_json(value: object) -> None:
    import msgspec

    try:
        # With `indent`, json does its work in Python, several times slower.
        text = msgspec.json.format(json.dumps(value), indent=2)
    except msgspec.DecodeError:  # NaN, or a lone surrogate.
        text = json.dumps(value, indent=2)
    print(CI_COMMAND.sub(r"\\u0023", text) if "##" in text else text)


def print_result(data: object, text: str, *, as_json: bool) -> None:
    if as_json:
        say(text)
        print_json(data)
    else:
        print(for_terminal(text))


def conclude(summaries: Sequence[Mapping[str, Any]], *, as_json: bool) -> int:
    """Prints the summaries, and returns the status to end with."""
    from bfclkit.report.terminal import summary_text

    data = summaries[0] if len(summaries) == 1 else {"models": summaries}
    print_result(data, "\n\n".join(map(summary_text, summaries)), as_json=as_json)
    add_to_github_summary(summaries)
    return status_of(summaries)


def add_to_github_summary(results: Sequence[Mapping[str, Any]]) -> None:
    """Shows summaries or comparisons on the page of the job, when in GitHub Actions."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        from bfclkit.report.markdown import render_overview

        try:
            with Path(path).open("a", encoding="utf-8") as file:
                file.writelines(f"\n{render_overview(result)}\n" for result in results)
        except OSError as error:  # As in a container that has the variable but not the file.
            say(f"Warning: cannot write GitHub's summary {path}: {error.strerror}.")


def status_of(summaries: Sequence[Mapping[str, Any]]) -> int:
    gates = [gate["passed"] for summary in summaries for gate in summary["gates"]]
    checks = [summary.get("official", {}).get("agreed") for summary in summaries]
    if False in gates or False in checks:
        return CHECK_FAILED
    is_incomplete = None in gates or not all(summary["is_complete"] for summary in summaries)
    return INCOMPLETE if is_incomplete else DONE
