"""What a run returns in Python."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from bfclkit.api.views import View
from bfclkit.core import jsonio
from bfclkit.core.collector import collector_paused
from bfclkit.report.terminal import summary_text

if TYPE_CHECKING:
    import datasets
    import pandas

_NESTED_COLUMNS = ("predicted", "expected", "details")


class Shown(dict[str, Any]):
    """A dict that prints as its `repr` everywhere."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))  # IPython would otherwise print every entry of the dict.


class Results(Shown):
    """A dict of plain data, which `json.dump` takes."""

    def to_dataframe(self) -> pandas.DataFrame:
        """A row for each of `detailed_results`."""
        import pandas

        return pandas.DataFrame(self._rows(as_json=()))

    def to_dataset(self) -> datasets.Dataset:
        """As `to_dataframe`, with nested columns as JSON text: Arrow cannot mix their types."""
        import datasets

        return datasets.Dataset.from_list(self._rows(as_json=_NESTED_COLUMNS))

    def _rows(self, as_json: Collection[str]) -> list[dict[str, Any]]:
        """Lone surrogates are spelled out, since Arrow holds the text of both kinds of table."""

        def cell(name: str, value: Any) -> Any:
            text = json.dumps(value, ensure_ascii=False) if name in as_json else value
            return text.encode(errors="backslashreplace").decode() if type(text) is str else text

        rows = self.get("detailed_results", ())  # A dry run has none.
        return [{name: cell(name, value) for name, value in row.items()} for row in rows]

    def __repr__(self) -> str:
        return summary_text(self)

    def _repr_markdown_(self) -> str | None:
        from bfclkit.report.markdown import render_overview

        return render_overview(self) if "category_metrics" in self else None

    def _repr_html_(self) -> str | None:
        from bfclkit.report.html import notebook_summary

        return notebook_summary(self) if "category_metrics" in self else None


@collector_paused()
def results_of(view: View, summary: dict[str, Any]) -> Results:
    details = [view.detail(trial) for trial in view.scorecard.trials]
    # The user may edit these, and the originals are the answers that later runs are judged by.
    copies = {entry["sample_id"]: jsonio.clone(entry["expected"]) for entry in details}
    for entry in details:
        entry["expected"] = copies[entry["sample_id"]]
        entry["details"] = jsonio.clone(entry["details"])
    return Results(summary, detailed_results=details)
