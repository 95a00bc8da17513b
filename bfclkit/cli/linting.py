"""`bfclkit lint`."""

from __future__ import annotations

import argparse
import contextlib
import sys

from bfclkit.cli import flags, output
from bfclkit.core.text import for_terminal


def register(commands: flags.Commands) -> None:
    parser = flags.add_command(commands, "lint", "find what misleads a model in tools' definitions")
    parser.epilog = "Exit status: 1 if anything was found."
    add = parser.add_argument
    add("tools", metavar="TOOLS", help="module:name, or a JSON, JSON Lines or YAML file")
    add("--ignore", metavar="RULE[,RULE...]", action="append", default=[], help="leave these out")
    flags.add_json(parser)
    parser.set_defaults(handle=handle)


def handle(arguments: argparse.Namespace) -> int:
    import msgspec

    from bfclkit.api.auditing.functions import findings_on

    ignored = [rule.strip() for rules in arguments.ignore for rule in rules.split(",")]
    with contextlib.redirect_stdout(sys.stderr):
        findings = findings_on(arguments.tools, ignored)
    count = f"{len(findings) or 'No'} finding{'s' * (len(findings) != 1)}."
    text = for_terminal("\n".join([*map(str, findings), count]))
    output.print_result({"findings": msgspec.to_builtins(findings)}, text, as_json=arguments.json)
    return output.CHECK_FAILED if findings else output.DONE
