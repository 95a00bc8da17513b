"""Asking in an order, and in stages, that let a run end as soon as its answer is known."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tqdm import tqdm

from bfclkit.api.gates import as_accuracy
from bfclkit.api.pairing import answered
from bfclkit.api.summary import by_sample
from bfclkit.api.views import View
from bfclkit.core.errors import InputError
from bfclkit.core.records import Trial
from bfclkit.core.scorecard import Tally
from bfclkit.engine.journal import Journal
from bfclkit.engine.manifest import Manifest
from bfclkit.engine.scheduler import Job
from bfclkit.stats.sequential import DropWatch

_DEFAULT_SIZES = (5, 50)
_DEFAULT_THRESHOLD = 0.8


@dataclass(frozen=True)
class Progression:
    sizes: Sequence[int] = ()
    """Samples a category in each stage but the last, which has all that are planned."""
    threshold: float = _DEFAULT_THRESHOLD

    @classmethod
    def of(cls, stages: bool | str | Sequence[int], threshold: float | str | None) -> Progression:
        if not stages:
            if threshold is not None:
                raise InputError("--progressive-threshold needs --progressive.")
            return cls()
        given = _DEFAULT_SIZES if stages is True else stages
        text = ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
        words = text.lower().replace("，", " ").replace(",", " ").split()
        words = words[:-1] if words[-1:] in (["all"], ["0"]) else words
        sizes = [int(word) if word.isdecimal() else 0 for word in words]
        if not sizes or sizes != sorted(set(sizes) - {0}):
            raise InputError(f"--progressive takes rising sizes such as 5,50,all, not {stages!r}.")
        if threshold is None:
            return cls(sizes)
        return cls(sizes, as_accuracy(threshold, "--progressive-threshold"))


class Steering:
    """`stages` hold ids: each lies within the next, and all that are planned follow the last."""

    def __init__(
        self,
        manifest: Manifest,
        journal: Journal,
        jobs: Sequence[Job],
        baseline: View | None = None,
        stages: Sequence[Collection[str]] = (),
        threshold: float = _DEFAULT_THRESHOLD,
    ) -> None:
        planned = [name for names in manifest.planned.values() for name in names]
        self._journal = journal
        self._repeats = range(manifest.repeats)
        self._stages = [stage for stage in stages if len(stage) < len(planned)]
        self._threshold = threshold
        self._has_fallen_short: str | None = None

        scores = _scores(baseline.scorecard.trials) if baseline else {}
        # The watch needs a random order, which only the last stage has.
        earlier = self._stages[-1] if self._stages else ()
        seed = manifest.options.get("shuffle_seed", 0)
        order = shuffled([name for name in planned if name in scores and name not in earlier], seed)
        self._positions = {name: position for position, name in enumerate(order)}
        self._watch = DropWatch([scores[name] for name in order])
        pending = {(case.id, repeat) for case, repeat in jobs}
        ended = (t for t in self._trials(order) if t and (t.id, t.repeat) not in pending)
        self._ended = by_sample(answered(list(ended)))
        for name in self._ended:
            self._count_if_whole(name)

    @property
    def certain_after(self) -> int | None:
        """How many samples it took to be certain of a drop."""
        return self._watch.counted if self._watch.is_certain else None

    @property
    def reason_to_end(self) -> str | None:
        if self._watch.is_certain:
            return "The run was ended once a drop was certain, so its accuracy may read low."
        return self._has_fallen_short

    def rounds(self, jobs: Sequence[Job]) -> Iterator[Sequence[Job]]:
        """Each is to be run to its end before the next is asked for."""
        after = {case.id: case.after for case, _ in jobs}
        for stage in self._stages:
            needed = _with_prerequisites(dict.fromkeys(stage, 0), after)
            yield [job for job in jobs if job[0].id in needed]
            jobs = [job for job in jobs if job[0].id not in needed]
            if not self._holds(stage):
                return
        if not self._watch.is_certain:
            ranks, last = _with_prerequisites(self._positions, after), len(self._positions)
            yield sorted(jobs, key=lambda job: ranks.get(job[0].id, last))

    def see(self, trial: Trial) -> bool:
        """Whether to go on."""
        if trial.id in self._positions:
            self._ended.setdefault(trial.id, []).append(trial)
            self._count_if_whole(trial.id)
        return not self._watch.is_certain

    def _count_if_whole(self, name: str) -> None:
        if len(trials := self._ended[name]) == len(self._repeats):
            self._watch.record(self._positions[name], _scores(trials).get(name))

    def _trials(self, names: Collection[str]) -> list[Trial | None]:
        return [self._journal.trials.get((name, n)) for name in names for n in self._repeats]

    def _holds(self, stage: Collection[str]) -> bool:
        tally = Tally.of(trial for trial in self._trials(stage) if trial is not None)
        found = f"accuracy is {tally.accuracy:.2%} after {len(stage):,} samples"
        found += f", with {tally.errors:,} errors" if tally.errors else ""
        if tally.accuracy >= self._threshold:
            tqdm.write(f"Going on: {found}.", file=sys.stderr)
            return True
        self._has_fallen_short = f"The run was ended: {found}, under {self._threshold:.2%}."
        return False


def shuffled(names: Collection[str], seed: int) -> list[str]:
    """Alike on every Python, and unrelated to the shuffle that picks samples."""

    def rank(name: str) -> bytes:
        return hashlib.sha256(f"order {seed} {name}".encode(errors="replace")).digest()

    return sorted(names, key=rank)


def _scores(trials: Sequence[Trial]) -> dict[str, float]:
    return {name: Tally.of(own).accuracy for name, own in by_sample(answered(trials)).items()}


def _with_prerequisites(
    ranks: Mapping[str, int], after: Mapping[str, str | None]
) -> dict[str, int]:
    """A case that others start from takes the rank of the first of them."""
    found = dict(ranks)
    for name, rank in ranks.items():
        while (name := after.get(name) or "") and found.get(name, rank + 1) > rank:
            found[name] = rank
    return found
