"""The one place that opens what a user names: a run, a result folder or a baseline file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bfclkit.api.baselines import BaselineView, is_baseline
from bfclkit.api.bfcl_views import BFCLRunView, FolderView
from bfclkit.api.folders import judge_folders
from bfclkit.api.stored import KIND as BFCL
from bfclkit.api.stored import StoredRun
from bfclkit.api.views import RunView, View
from bfclkit.bfcl.data import Benchmark
from bfclkit.bfcl.result_files import find_result_files
from bfclkit.core.current_folder import absolute
from bfclkit.core.errors import InputError
from bfclkit.core.text import list_some, say
from bfclkit.engine.manifest import FILE_NAME as MANIFEST
from bfclkit.engine.manifest import Manifest
from bfclkit.engine.store import Project, runs_in

Source = str | Path | Mapping[str, Any]
"""A path, a run's name, a label, or the results of a run."""


def open_run(folder: Path) -> RunView:
    manifest = Manifest.load(folder)
    if manifest.kind == BFCL:
        return BFCLRunView(StoredRun(folder, manifest))
    if manifest.kind == "audit":
        from bfclkit.api.auditing.stored import AuditRun

        return AuditRun(folder, manifest)
    raise InputError(f"{folder} is a run of the kind {manifest.kind!r}. Upgrade bfclkit.")


@dataclass(frozen=True)
class Opener:
    """All but the project's root say how result files are read."""

    project_root: str | Path | None = None
    category: str | Sequence[str] | None = None
    format: str | None = None
    keep_dots: bool = False
    bfcl_data_dir: str | Path | Benchmark | None = None

    def open(self, source: Source) -> View:
        if isinstance(source, Mapping) and source.get("run_dir"):
            return open_run(Path(source["run_dir"]))
        if not isinstance(source, str | Path) or not str(source).strip():
            raise InputError("Give a run's results, folder, name or label, or a result folder.")
        project = Project(self.project_root)
        path = self._existing(source)
        if path is None and Path(source).suffix.lower() in (".json", ".jsonl"):
            raise InputError(f"{source} does not exist.")
        if path is None or (path / MANIFEST).is_file():
            return open_run(project.find_run(path or source))
        if path.is_file():
            return BaselineView(path) if is_baseline(path) else self._folder(path)
        has_files = _has_result_files(path)
        if (path / "runs").is_dir():
            # A label's result files can show several runs, but its latest run knows more.
            latest = open_run(project.find_run(path))
            shown = find_result_files(path)[0].files if has_files else {}
            if shown.keys() <= latest.manifest.planned.keys():
                return latest
        elif not has_files and (labelled := project.latest_run(str(source))):
            return open_run(labelled)
        return self._folder(path)

    def open_baseline(self, source: Source, kind: str, resumed: Path | None = None) -> View:
        """Open a gate's baseline. A label stands for its latest run that can be one.

        Otherwise a retried job would be compared with the bad run before it, and pass.
        """
        view: View | None = None
        if runs := self._runs_of_label(source, kind):
            view = _latest_sound([run for run in runs if run != resumed] or runs, str(source))
        # A label's result files can show more than its latest run does.
        if view is None or (len(runs) > 1 and self._shows_more(source, runs)):
            view = self.open(source)
        view.require_answers()
        return view

    def _runs_of_label(self, source: Source, kind: str) -> list[Path]:
        if not isinstance(source, str | Path) or not str(source).strip():
            return []
        project, path = Project(self.project_root), self._existing(source)
        if path is None or (path.is_dir() and not _holds_results(path)):
            path = project.label_folder(str(source))
        return runs_in(path, kind) or runs_in(path) if path.is_dir() else []

    def _shows_more(self, source: Source, runs: Sequence[Path]) -> bool:
        path = self._existing(source) if isinstance(source, str | Path) else None
        if path is None or not (path / "runs").is_dir() or not _has_result_files(path):
            return False
        planned = Manifest.load(runs[0]).planned
        shows_more = not find_result_files(path)[0].files.keys() <= planned.keys()
        return shows_more and not any(open_run(run).why_no_baseline() for run in runs)

    def _existing(self, source: str | Path) -> Path | None:
        places = (absolute(source), Project(self.project_root).root / source)
        return next((place for place in places if place.exists()), None)

    def _folder(self, path: Path) -> FolderView:
        models = judge_folders(path, self.category, self.format, self.keep_dots, self.bfcl_data_dir)
        if len(models) > 1:
            names = list_some([model.folder.name for model in models])
            raise InputError(f"{path} holds several models' results ({names}). Name one folder.")
        return FolderView(models[0])


def _has_result_files(folder: Path) -> bool:
    return any(folder.rglob("[Bb][Ff][Cc][Ll]_*"))


def _holds_results(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() or (folder / "runs").is_dir() or _has_result_files(folder)


def _latest_sound(runs: Sequence[Path], label: str) -> RunView:
    latest_flaw = None
    for folder in runs:
        run = open_run(folder)
        if (flaw := run.why_no_baseline()) is None:
            if latest_flaw:
                say(f"The latest run of {label} {latest_flaw}, so the baseline is {folder.name}.")
            return run
        latest_flaw = latest_flaw or flaw
    raise InputError(
        f"The latest run of {label} {latest_flaw}, and no earlier one is a sound baseline. Name a "
        f"run in {runs[0].parent}, or keep one with `bfclkit baseline RUN FILE`."
    )
