"""`bfclkit fetch`."""

from __future__ import annotations

import argparse

from bfclkit.cli import flags, output
from bfclkit.core.text import for_terminal

_PARTS = ("benchmark", "official", "model", "embeddings")


def register(commands: flags.Commands) -> None:
    parser = flags.add_command(commands, "fetch", "fill the cache, for a machine with no network")
    parser.epilog = (
        "Copy the cache folder to a machine with the same system and Python version, "
        "and name it there in BFCLKIT_CACHE."
    )
    parser.add_argument(
        "--without", nargs="+", choices=_PARTS, default=[], metavar="PART", help=", ".join(_PARTS)
    )
    parser.set_defaults(handle=handle)


def handle(arguments: argparse.Namespace) -> int:
    from bfclkit.api.fetching import fetch
    from bfclkit.core.files import cache_dir

    status = output.DONE
    for part, problem in fetch([part for part in _PARTS if part not in arguments.without]):
        print(for_terminal(f"{part:<11} {problem or 'ready'}"), flush=True)
        status = output.INCOMPLETE if problem else status
    print(for_terminal(f"Cache: {cache_dir()}"))
    return status
