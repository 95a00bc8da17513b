"""`bfclkit report` and `bfclkit export`, which write a stored run's files again."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from bfclkit.cli import flags, output
from bfclkit.core.text import for_terminal, say

if TYPE_CHECKING:
    from bfclkit.engine.store import Project


def register(commands: flags.Commands) -> None:
    report = flags.add_command(commands, "report", "write a run's Markdown and HTML reports again")
    report.add_argument("run", metavar="RUN", help=flags.ANY_RUN)
    flags.add_checks(report)
    flags.add_result_format(report)
    flags.add_data(report, prices=False)
    flags.add_project_root(report)
    report.set_defaults(handle=_report)

    job = "make the official result and score files show a run"
    export = flags.add_command(commands, "export", job)
    export.add_argument("run", metavar="RUN", help="a run's folder or name, or a label")
    flags.add_project_root(export)
    export.set_defaults(handle=_export)


def _home(arguments: argparse.Namespace, run: Path) -> Project:
    from bfclkit.engine.store import Project, project_of

    project = Project(arguments.project_root)
    return project if arguments.project_root else project_of(run) or project


def _report(arguments: argparse.Namespace) -> int:
    from bfclkit.api.gates import Checks
    from bfclkit.api.opening import Opener
    from bfclkit.api.reporting import write_reports
    from bfclkit.report.wording import gate_line

    root, data = arguments.project_root, arguments.data
    view = Opener(root, None, arguments.format, arguments.keep_dots, data).open(arguments.run)
    checks = Checks.open(
        Opener(root, bfcl_data_dir=data), view.kind, **flags.checks_from(arguments)
    )
    summary = view.summary()
    decisions = checks.decide(view, summary)
    summary = write_reports(view, _home(arguments, view.place), summary | decisions)
    checks.write_junit([(summary, view)])
    print(for_terminal(summary["report_path"]))
    say(f"Page: {summary['html_report_path']}")
    if "gates" not in decisions:
        return output.DONE
    say("\n".join(map(gate_line, summary["gates"])))
    output.add_to_github_summary([summary])
    return output.status_of([summary])


def _export(arguments: argparse.Namespace) -> int:
    from bfclkit.api.publishing import publish
    from bfclkit.api.stored import StoredRun
    from bfclkit.engine.store import Project

    run = Project(arguments.project_root).find_run(arguments.run)
    stored, project = StoredRun(run), _home(arguments, run)
    publish(stored, project)
    print(for_terminal(str(project.label_folder(stored.manifest.label))))
    return output.DONE
