"""`bfclkit doctor`."""

from __future__ import annotations

import argparse

from bfclkit._util.text import for_terminal
from bfclkit.cli import flags, output
from bfclkit.runner.options import EndpointOptions

HELP = "show where each setting comes from, and try what the endpoint can do"


def register(parser: argparse.ArgumentParser) -> None:
    flags.add_options(parser, EndpointOptions)


def handle(arguments: argparse.Namespace) -> int:
    from bfclkit.agents.doctor import diagnose
    from bfclkit.api.suites import SUITES
    from bfclkit.runner.life_cycle import open_config
    from bfclkit.runner.target import endpoint_from

    status, options = output.DONE, flags.options_of(arguments)
    config = open_config(SUITES.values(), options)
    for finding in diagnose(endpoint_from(options, config), config):
        print(for_terminal(f"{finding.status:<5} {finding.topic:<15} {finding.text}"), flush=True)
        status = output.BAD_INPUT if finding.status == "fail" else status
    return status
