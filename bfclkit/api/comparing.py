"""Comparing runs, and keeping one as a baseline."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bfclkit.api.baselines import write_baseline
from bfclkit.api.opening import Opener, Source
from bfclkit.api.pairing import Pairing, allow_for_many_tests, answered
from bfclkit.api.results import Shown
from bfclkit.api.stored import KIND as BFCL
from bfclkit.api.views import View
from bfclkit.bfcl import categories
from bfclkit.core.collector import collector_paused
from bfclkit.core.errors import InputError, suggest
from bfclkit.core.outputs import HTML, require_own_output
from bfclkit.core.text import say
from bfclkit.report.comparison import comparison_text


class Comparison(Shown):
    """A dict of plain data, which `json.dump` takes."""

    _pairings: Sequence[Pairing] = ()

    def to_html(self, path: str | Path) -> Path:
        """Writes one self-contained page."""
        from bfclkit.api.reporting import write_comparison

        require_own_output(Path(path).expanduser(), "--html", HTML)
        write_comparison(self, self._pairings, Path(path).expanduser())
        return Path(path).expanduser()

    def __repr__(self) -> str:
        return comparison_text(self)

    def _repr_html_(self) -> str:
        from bfclkit.report.html import notebook_comparison

        return notebook_comparison(self)


@collector_paused()
def compare(
    *runs: Source,
    category: str | Sequence[str] | None = None,
    project_root: str | Path | None = None,
    format: str | None = None,
    keep_dots: bool = False,
    bfcl_data_dir: str | Path | None = None,
) -> Comparison:
    """The second run against the first, paired on the samples that both answered.

    Each is a run's results, folder, name or label, a folder of official result files, or a
    baseline file. More than two give `comparisons`: each against the first, on the samples that
    all answered. The last three parameters are `score_files`'s, for result files.
    """
    if len(runs) < 2:
        raise InputError("Give at least two runs to compare.")
    opener = Opener(project_root, category, format, keep_dots, bfcl_data_dir)
    first, *others = views = [opener.open(run) for run in runs]
    for view in views:
        view.require_answers()
    within = _ids_in(views, category)
    if len(others) > 1:
        within.intersection_update(*({t.id for t in answered(v.scorecard.trials)} for v in views))
    pairings = [Pairing(first, other, within) for other in others]
    if not pairings[0].pairs:
        held = "; ".join(f"{v.place} has {', '.join(v.scorecard.by_category)}" for v in views)
        raise InputError(f"No sample was answered in each of the runs. {held}.")
    figures: list[dict[str, Any]] = [pairing.figures() for pairing in pairings]
    if len(figures) == 1:
        comparison = Comparison(figures[0])
    else:
        allow_for_many_tests(figures)
        left_out = len(_ids_in(views, category) - within)
        comparison = Comparison(shared_samples=len(within), left_out=left_out, comparisons=figures)
    comparison._pairings = pairings
    return comparison


def save_baseline(run: Source, path: str | Path, project_root: str | Path | None = None) -> Path:
    """Writes the verdicts of a run or a result folder to one small file, for `baseline=`."""
    view = Opener(project_root).open(run)
    view.require_answers()
    if errors := view.scorecard.overall.errors:
        say(f"Warning: {errors:,} samples have no answer, so that no gate can see them regress.")
    write_baseline(view, Path(path).expanduser())
    return Path(path).expanduser()


def _ids_in(views: Sequence[View], category: str | Sequence[str] | None) -> set[str]:
    present = {name for view in views for name in view.scorecard.by_category}
    if not category:
        wanted = present
    elif views[0].kind == BFCL:
        wanted = set(categories.resolve(category))
    else:
        wanted = {category} if isinstance(category, str) else set(category)
        for name in wanted - present:
            raise InputError(f"There is no category {name!r}. {suggest(name, sorted(present))}")
    return {t.id for view in views for t in view.scorecard.trials if t.category in wanted}
