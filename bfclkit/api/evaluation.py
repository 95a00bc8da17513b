"""The classes that run BFCL from Python."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bfclkit.api.comparing import Comparison
from bfclkit.api.dataset import BFCLDataset
from bfclkit.api.opening import open_run
from bfclkit.api.options import take_endpoint
from bfclkit.api.planning import RunOptions
from bfclkit.api.publishing import result_lines
from bfclkit.api.reporting import markdown_report
from bfclkit.api.results import Results, results_of
from bfclkit.api.running import Forecast, run_bfcl
from bfclkit.api.stored import StoredRun
from bfclkit.api.sweeping import run_sweep
from bfclkit.bfcl import categories
from bfclkit.core.errors import InputError
from bfclkit.core.files import write_atomically
from bfclkit.core.outputs import MARKDOWN, RESULT_FILE, require_own_output
from bfclkit.core.text import say
from bfclkit.engine.store import Project
from bfclkit.report.wording import gate_line, problem_lines

# The others have parameters of their own.
_FREE_OPTIONS = {field.name for field in dataclasses.fields(RunOptions)} - {
    *("category", "samples", "official", "data", "project_root", "endpoint")
}


class BFCLEvaluationTool:
    """Runs an agent, writes the official files and the reports, and cross-checks the verdicts."""

    def __init__(
        self, bfcl_data_dir: str | Path | None = None, project_root: str | Path | None = None
    ) -> None:
        self.bfcl_data_dir = bfcl_data_dir
        self.project_root = project_root

    def run(
        self,
        agent: Any = None,
        category: str | Sequence[str] | None = None,
        max_samples: int | None = None,
        run_official_eval: bool = True,
        model_name: str | None = None,
        **options: Any,
    ) -> Results:
        """By default, 5 samples of `simple_python`; `max_samples=0` is all.

        `options` are the command line's: `mode`, `resume`, `repeats`, `baseline`, `fail_under`, ...
        """
        return _run(
            agent,
            {"model_name": model_name, **options},
            category=category,
            samples=max_samples,
            official=run_official_eval,
            data=self.bfcl_data_dir,
            project_root=self.project_root,
        )

    def sweep(
        self,
        agents: Mapping[str, Any] | Sequence[Any],
        category: str | Sequence[str] | None = None,
        max_samples: int | None = None,
        run_official_eval: bool = True,
        **options: Any,
    ) -> Comparison | Results:
        """Runs each on the same samples, and compares it with the first. Keys are labels."""
        settings = _options(
            options,
            category=category,
            samples=max_samples,
            official=run_official_eval,
            data=self.bfcl_data_dir,
            project_root=self.project_root,
        )
        labels = list(agents) if isinstance(agents, Mapping) else [None] * len(agents)
        given = agents.values() if isinstance(agents, Mapping) else agents
        entrants = list(zip(labels, given, strict=True))
        swept = run_sweep(entrants, settings, lambda: "repeat the call with resume=True")
        if settings.dry_run:
            return Results({label: vars(each) for label, each in swept.forecasts.items()})
        return swept.comparison()

    def generate_report(
        self, results: Mapping[str, Any], output_file: str | Path | None = None
    ) -> str:
        """Writes the Markdown report, by default where the run put it, and returns its text."""
        text = markdown_report(open_run(_folder_of(results)))
        if path := output_file or results.get("report_path"):
            require_own_output(Path(path), "output_file", MARKDOWN)
            write_atomically(Path(path), text.encode())
        return text


class BFCLEvaluator:
    """Runs an agent on a data set, by default on all of it and without the cross-check."""

    def __init__(
        self,
        dataset: BFCLDataset | None = None,
        category: str | None = None,
        evaluation_mode: str = "ast",
        project_root: str | Path | None = None,
    ) -> None:
        if evaluation_mode != "ast":
            raise InputError(
                f"evaluation_mode must be 'ast', not {evaluation_mode!r}: "
                "in BFCL v4 the category decides how an answer is checked."
            )
        self.dataset = (
            BFCLDataset(None, category or "simple_python") if dataset is None else dataset
        )
        if category and not set(categories.resolve(category)) <= set(self.dataset.categories):
            raise InputError(
                f"The data set is of {self.dataset.category}, not {category}. Leave category out."
            )
        self.category = category or self.dataset.category
        self.evaluation_mode = evaluation_mode
        self.project_root = project_root

    def evaluate(
        self,
        agent: Any = None,
        max_samples: int | None = None,
        *,
        run_official_eval: bool = False,
        **options: Any,
    ) -> Results:
        return _run(
            agent,
            options,
            category=self.category,
            samples=max_samples if options.get("resume") else max_samples or 0,
            official=run_official_eval,
            data=self.dataset.benchmark,
            project_root=self.project_root,
        )

    def export_to_bfcl_format(self, results: Mapping[str, Any], output_path: str | Path) -> Path:
        """Write all of a run's answers as one official result file."""
        run = StoredRun(_folder_of(results))
        trials = (trial for name in run.manifest.planned for trial in run.first_repeat(name))
        require_own_output(Path(output_path), "output_path", RESULT_FILE)
        write_atomically(Path(output_path), result_lines(map(run.row, trials)))
        return Path(output_path)


def load_results(run: str | Path, project_root: str | Path | None = None) -> Results:
    """The results of a stored run, given its folder, its name or its label."""
    view = open_run(Project(project_root).find_run(run))
    return results_of(view, view.summary())


def _options(options: dict[str, Any], **fixed: Any) -> RunOptions:
    endpoint = take_endpoint(options, _FREE_OPTIONS)
    return RunOptions(**fixed, **options, endpoint=endpoint)


def _run(agent: Any, options: dict[str, Any], **fixed: Any) -> Results:
    outcome = run_bfcl(
        agent,
        _options(options, **fixed),
        lambda folder: f"repeat the call with resume={str(folder)!r}",
    )
    if isinstance(outcome, Forecast):
        say(str(outcome))
        return Results(dataclasses.asdict(outcome))
    results = results_of(outcome.view, outcome.summary)
    for line in (*problem_lines(results), *map(gate_line, results["gates"])):
        say(line)
    if results["official"]["agreed"]:
        say(results["official"]["message"])
    return results


def _folder_of(results: Mapping[str, Any]) -> Path:
    if not isinstance(results, Mapping) or not results.get("run_dir"):
        raise InputError("Give the results of a run, as `run` or `evaluate` returned them.")
    return Path(results["run_dir"])
