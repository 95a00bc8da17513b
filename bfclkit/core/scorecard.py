"""The outcome of a run or of a folder of result files, in the form that both share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from bfclkit.core.records import Trial


@dataclass(frozen=True)
class Tally:
    total: int
    correct: int
    errors: int

    @classmethod
    def of(cls, trials: Iterable[Trial]) -> Tally:
        statuses = [trial.status for trial in trials]
        return cls(len(statuses), statuses.count("correct"), statuses.count("error"))

    @property
    def accuracy(self) -> float:
        """Return the share that is correct. Errors stay in the denominator."""
        return self.correct / self.total if self.total else 0.0


@dataclass
class Scorecard:
    label: str
    trials: list[Trial]
    """Every scored trial that was planned. One that was never asked is an error."""
    sizes: dict[str, int]
    """How many samples each category has in all."""
    settings: dict[str, object] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    not_ranked: dict[str, str] = field(default_factory=dict)
    """The categories that were not run as on the leaderboard, each with the reason."""
    doubts: list[str] = field(default_factory=list)
    """Why the figures cannot be relied on, though no sample may have an error."""

    @cached_property
    def by_category(self) -> dict[str, list[Trial]]:
        groups: dict[str, list[Trial]] = {}
        for trial in self.trials:
            groups.setdefault(trial.category, []).append(trial)
        return groups

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        return {category: Tally.of(trials) for category, trials in self.by_category.items()}

    @cached_property
    def overall(self) -> Tally:
        return Tally.of(self.trials)

    def samples_run(self, category: str) -> int:
        return len({trial.id for trial in self.by_category[category]})
