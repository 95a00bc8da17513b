"""`bfclkit replay`."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from bfclkit.cli import flags, output
from bfclkit.suites.audit.options import AuditOptions

HELP = "run an audit again from one step on, reusing the steps before it"


def register(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The agent or the tools, the model and the judge are by default the run's."
    add, step = parser.add_argument, "its number from 1, or its name"
    add("run", metavar="RUN", help="an audit's folder or name, or a label")
    add("--from", dest="step", metavar="STEP", required=True, type=flags.typed_text, help=step)
    add("--cases", metavar="FILE", help="edited cases (default: the run's)")
    flags.add_agent(parser)
    flags.add_options(parser, AuditOptions, without=("resume", "traces"))
    flags.add_json(parser)


def handle(arguments: argparse.Namespace) -> int:
    from bfclkit.api.suites import SUITES
    from bfclkit.cli.runs import show_outcome
    from bfclkit.runner.life_cycle import Runner
    from bfclkit.suites.audit.replay import ReplaySuite
    from bfclkit.suites.audit.run_data import open_audit

    suite = ReplaySuite(open_audit(arguments.run, arguments.project_root), arguments.step)
    given = flags.options_of(arguments) | {"cases": arguments.cases}
    agent, options = suite.with_defaults(arguments.agent, given)

    def how_to_resume(folder: Path) -> str:
        sources = {"--agent": agent and agent.text, "--tools": options.get("tools")}
        words = [word for pair in sources.items() if pair[1] for word in pair]
        return shlex.join(["bfclkit", "audit", *words, "--resume", str(folder)])

    with output.kept_for_the_result():
        outcome = Runner(suite, SUITES, how_to_resume).run(agent, options, suite.source)
    return show_outcome(outcome, as_json=arguments.json)
