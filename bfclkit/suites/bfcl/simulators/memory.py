"""The memory categories' chains of conversations, and the snapshots that pass along them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from bfclkit._util import jsonio
from bfclkit.core.errors import InputError
from bfclkit.suites.bfcl.data.benchmark import Sample, is_prerequisite


def with_prerequisites(
    questions: Sequence[Sample], entries: Sequence[Sample]
) -> Iterator[tuple[Sample, str | None]]:
    """Yield each conversation to hold, with the id of the one whose memory it starts from."""
    for scenario in dict.fromkeys(question["scenario"] for question in questions):
        previous = None
        for entry in entries:
            if is_prerequisite(entry) and entry["scenario"] == scenario:
                yield entry, previous
                previous = entry["id"]
        if previous is None:
            raise InputError(f"The data has no prerequisite conversations for {scenario!r}.")
        yield from ((q, previous) for q in questions if q["scenario"] == scenario)


def snapshot(memory: Any) -> dict[str, Any]:
    """Return a memory's state in the form that the release's simulators load."""
    parts = {
        name: part.export() if hasattr(part, "export") else part
        for name, part in vars(memory).items()
        if name in ("memory", "core_memory", "archival_memory")
    }
    return jsonio.clone(parts)
