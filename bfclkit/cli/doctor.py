"""`bfclkit doctor`."""

from __future__ import annotations

import argparse
from pathlib import Path

from bfclkit.cli import flags, output
from bfclkit.core.text import for_terminal


def register(commands: flags.Commands) -> None:
    job = "show where each setting comes from, and try what the endpoint can do"
    parser = flags.add_command(commands, "doctor", job)
    flags.add_endpoint(parser)
    flags.add_project_root(parser)
    parser.set_defaults(handle=handle)


def handle(arguments: argparse.Namespace) -> int:
    from bfclkit.api.doctor import diagnose

    status = output.DONE
    root = Path(arguments.project_root or ".")
    for finding in diagnose(flags.endpoint_from(arguments), root, arguments.config):
        print(for_terminal(f"{finding.status:<5} {finding.topic:<15} {finding.text}"), flush=True)
        status = output.BAD_INPUT if finding.status == "fail" else status
    return status
