"""What is decided of a run once it ends: its gates, and its rank on the leaderboard."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bfclkit.api.baseline_gate import DEFAULT_MAX_DROP, BaselineGate
from bfclkit.api.opening import Opener, Source
from bfclkit.api.pairing import require_one_kind
from bfclkit.api.views import ENDED_EARLY, RunView, View
from bfclkit.bfcl.standings import Standings, load_standings
from bfclkit.core.current_folder import absolute
from bfclkit.core.errors import InputError
from bfclkit.core.files import write_atomically
from bfclkit.core.outputs import JUNIT, require_own_output
from bfclkit.core.text import list_some
from bfclkit.report import wording


@dataclass(frozen=True)
class Checks:
    """A gate has `passed` True, False, or None where there is too little evidence to say."""

    fail_under: float | None = None
    baseline: View | None = None
    junit: Path | None = None
    standings: Standings | None = None
    max_drop: float = DEFAULT_MAX_DROP

    @classmethod
    def open(
        cls,
        opener: Opener,
        kind: str,
        fail_under: float | str | None = None,
        baseline: Source | None = None,
        max_drop: float | str | None = None,
        junit: str | Path | None = None,
        leaderboard: bool | str | Path | None = None,
        resumed: Path | None = None,
    ) -> Checks:
        """Read all that is named, so that a slip shows before anything is paid for."""
        if junit is not None:
            require_own_output(absolute(junit), "--junit", JUNIT)
        if max_drop is not None and baseline is None:
            raise InputError("--max-drop needs --baseline.")
        return cls(
            None if fail_under is None else as_accuracy(fail_under, "--fail-under"),
            None if baseline is None else opener.open_baseline(baseline, kind, resumed),
            None if junit is None else absolute(junit),
            load_standings(leaderboard) if leaderboard else None,
            DEFAULT_MAX_DROP
            if max_drop is None
            else _number(max_drop, "--max-drop", "points, such as 5"),
        )

    @property
    def names(self) -> list[str]:
        given = {"fail-under": self.fail_under, "baseline": self.baseline}
        return [name for name, value in given.items() if value is not None]

    def require_shared_samples(self, kind: str, place: Path | None, ids: Sequence[str]) -> None:
        """Of a run that is about to start. `place` is that of a resumed one."""
        if self.baseline is None:
            return
        require_one_kind(self.baseline, kind)
        if place is not None and place.resolve() == self.baseline.place.resolve():
            raise InputError(f"The baseline {place} is this very run. Name an earlier one.")
        card = self.baseline.scorecard
        if {trial.id for trial in card.trials if trial.verdict is not None}.isdisjoint(ids):
            raise InputError(
                f"The baseline {self.baseline.place} has a verdict on none of these samples. "
                f"It holds {list_some(list(card.by_category))}."
            )

    def decide(
        self, view: View, summary: Mapping[str, Any], certain_after: int | None = None
    ) -> dict[str, Any]:
        """Entries for the summary. `certain_after` is `Steering`'s."""
        decisions: dict[str, Any] = {}
        is_cut_short = bool(summary.get(ENDED_EARLY))
        gates = []
        if self.fail_under is not None:
            gates.append(_floor_gate(view, self.fail_under, is_cut_short))
        if self.baseline is not None:
            gate = BaselineGate(self.baseline, view, self.max_drop)
            gates.append(gate.decide(certain_after, is_cut_short))
        if gates:
            decisions["gates"] = gates
        if self.standings is not None:
            if "leaderboard" not in summary:
                raise InputError("Only BFCL's results can be ranked. Leave --leaderboard out.")
            place = self.standings.place(summary["leaderboard"], summary["not_ranked"])
            decisions["leaderboard_rank"] = place
        return decisions

    def settle(self, run: RunView, certain_after: int | None = None) -> None:
        """Decides of a run that has just ended, and keeps that in its manifest."""
        if self != Checks():
            summary = run.summary()
            decisions = self.decide(run, summary, certain_after)
            run.manifest.decisions |= decisions
            passed = [gate["gate"] for gate in decisions.get("gates", ()) if gate["passed"]]
            run.manifest.open_gates = [g for g in run.manifest.open_gates if g not in passed]
            run.manifest.save(run.place)
            self.write_junit([(summary | decisions, run)])

    def write_junit(self, runs: Sequence[tuple[Mapping[str, Any], View]]) -> None:
        if self.junit is not None:
            from bfclkit.report.junit import render_junit

            write_atomically(self.junit, render_junit([(s, view.scorecard) for s, view in runs]))


def as_accuracy(given: float | str, flag: str) -> float:
    """Read 0.8, 80 or "80%"."""
    number = _number(given, flag, "an accuracy such as 0.8 or 80%")
    if str(given).strip().endswith("%") or number >= 10:
        return round(number / 100, 12)
    if number > 1:
        raise InputError(
            f"{flag} {number:g} is ambiguous, as 1 means 100%. For a percentage, write {number:g}%."
        )
    return number


def _number(given: float | str, flag: str, form: str) -> float:
    try:
        number = float(str(given).strip().removesuffix("%"))
    except ValueError:
        number = -1.0
    if not 0 <= number <= 100:
        raise InputError(f"{flag} must be {form}, not {given!r}.")
    return number


def _floor_gate(view: View, floor: float, is_cut_short: bool) -> dict[str, Any]:
    card = view.scorecard
    tally, total = card.overall, max(1, card.overall.total)
    unearned = sum(1 for trial in card.trials if trial.verdict and view.fault(trial))
    passed: bool | None = tally.accuracy >= floor
    message = (
        f"{wording.percent(tally.accuracy)} is {'at least' if passed else 'under'} {floor:.2%}"
    )
    if not passed and (tally.correct + tally.errors) / total >= floor:
        passed, message = None, f"{message}, but {tally.errors:,} errors could make up for that"
    elif passed and (tally.correct - unearned) / total < floor:
        passed, message = None, f"{message}, but {unearned:,} passed only by a fault of the set-up"
    elif passed and is_cut_short:
        passed, message = None, f"{message}, but not every sample was run"
    elif passed and card.doubts:
        passed, message = None, f"{message}, but: {' '.join(card.doubts).rstrip('.')}"
    return {"gate": "fail-under", "passed": passed, "message": f"{message}.", "threshold": floor}
