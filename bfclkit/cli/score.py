"""`bfclkit score`."""

from __future__ import annotations

import argparse
import gc
from pathlib import Path

from bfclkit.cli import flags, output
from bfclkit.core.collector import collector_paused


def register(commands: flags.Commands) -> None:
    parser = flags.add_command(commands, "score", "score official result files, whoever made them")
    add = parser.add_argument
    add("path", metavar="DIR", help="a model's folder, a whole result/ tree, or one file")
    add("--category", metavar="C[,C...]", action="append", help="default: all that are there")
    add("--score-dir", metavar="OUT", help="default: score/ in the project root")
    flags.add_result_format(parser)
    flags.add_checks(parser)
    flags.add_data(parser)
    flags.add_project_root(parser)
    flags.add_json(parser)
    parser.set_defaults(handle=handle)


@collector_paused()
def handle(arguments: argparse.Namespace) -> int:
    from bfclkit.api.file_scores import score_files
    from bfclkit.bfcl.usage import checked_prices

    summaries = score_files(
        arguments.path,
        arguments.category,
        arguments.format,
        arguments.keep_dots,
        arguments.score_dir or Path(arguments.project_root or ".") / "score",
        bfcl_data_dir=arguments.data,
        prices=checked_prices(arguments.input_price, arguments.output_price),
        project_root=arguments.project_root,
        **flags.checks_from(arguments),
    )
    gc.freeze()  # The process is about to end, so nothing needs collecting.
    return output.conclude(summaries, as_json=arguments.json)
