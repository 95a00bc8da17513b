"""Several models or agents over the same samples, ending in one comparison."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bfclkit.agents.adapters import name_of
from bfclkit.agents.endpoint import Endpoint
from bfclkit.agents.importing import Reference
from bfclkit.api.comparing import Comparison, compare
from bfclkit.api.planning import RunOptions
from bfclkit.api.running import Forecast, run_bfcl
from bfclkit.api.stored import KIND
from bfclkit.bfcl import categories
from bfclkit.core.errors import BfclkitError, EndpointError, InputError
from bfclkit.core.text import say
from bfclkit.engine.store import Project

Entrant = tuple[str | None, Any]
"""A label, or None for its own name, and an agent in any form."""


@dataclass
class Swept:
    summaries: list[dict[str, Any]] = field(default_factory=list)
    forecasts: dict[str, Forecast] = field(default_factory=dict)
    """Of a dry run, by label."""
    failed: dict[str, str] = field(default_factory=dict)
    """Why each of these labels gave no answer at all."""

    def comparison(self) -> Comparison:
        """With `runs`, each run's summary, and `failed`."""
        if len(self.summaries) < 2:
            causes = " ".join(f"{label}: {cause}" for label, cause in self.failed.items())
            raise EndpointError(f"Fewer than two runs have answers to compare. {causes}")
        comparison = compare(*self.summaries)
        comparison.update(runs=self.summaries, failed=self.failed)
        return comparison


def run_sweep(
    entrants: Sequence[Entrant], options: RunOptions, how_to_resume: Callable[[], str]
) -> Swept:
    """One that cannot be reached does not cost the others their turn."""
    if len(entrants) < 2:
        raise InputError("A sweep needs at least two models or agents.")
    if options.resume not in (True, False) or options.junit or options.progressive:
        raise InputError(
            "A sweep resumes each label's latest run, and has neither stages nor a JUnit file."
        )
    for _, agent in entrants:
        if isinstance(agent, Reference):
            agent.load()  # A slip in the last must show before the first is paid for.
    categories.resolve(options.category or "simple_python")
    project, swept = Project(options.project_root), Swept()
    for label, (_, agent) in zip(_labels(entrants), entrants, strict=True):
        resume = bool(options.resume and project.latest_run(label, KIND))
        try:
            own = replace(options, model_name=label, resume=resume)
            outcome = run_bfcl(agent, own, lambda folder: how_to_resume())
        except BfclkitError as error:
            if isinstance(error, InputError) and not swept.summaries:
                raise
            swept.failed[label] = str(error)
        else:
            if isinstance(outcome, Forecast):
                swept.forecasts[label] = outcome
            elif outcome.summary["error_samples"] < outcome.summary["total_samples"]:
                swept.summaries.append(outcome.summary)
            else:
                swept.failed[label] = next(iter(outcome.summary["errors"].values()))
        if label in swept.failed:
            say(f"{label} is left out: {swept.failed[label]}")
    if swept.failed and not options.dry_run:
        say(f"To ask those again: {how_to_resume()}")
    return swept


def _labels(entrants: Sequence[Entrant]) -> list[str]:
    names = [label or _own_name(agent) for label, agent in entrants]
    labels = [
        _longer_name(name, agent) if names.count(name) > 1 and not label else name
        for name, (label, agent) in zip(names, entrants, strict=True)
    ]
    if twin := next((label for label in labels if labels.count(label) > 1), None):
        raise InputError(
            f"Several are called {twin!r}. Label each: with --model-name, or as keys of a dict."
        )
    return labels


def _longer_name(name: str, agent: Any) -> str:
    if isinstance(agent, Endpoint):
        return f"{name} at {agent.public_urls[0].split('/')[2]}"
    return agent.text if isinstance(agent, Reference) else name


def _own_name(agent: Any) -> str:
    agent = agent.load() if isinstance(agent, Reference) else agent
    name = agent.model if isinstance(agent, Endpoint) else agent
    if name is None:
        raise InputError("Each model in a sweep needs its name.")
    return name if isinstance(name, str) else name_of(agent)
