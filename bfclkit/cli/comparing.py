"""`bfclkit compare`, `bfclkit baseline` and `bfclkit explain`."""

from __future__ import annotations

import argparse
from typing import Any

from bfclkit.cli import flags, output
from bfclkit.core.text import for_terminal, say


def register(commands: flags.Commands) -> None:
    parser = flags.add_command(commands, "compare", "say whether a run is better than another")
    add = parser.add_argument
    add("runs", metavar="RUN", nargs="+", help=f"two or more: {flags.ANY_RUN}, or a baseline file")
    add("--category", metavar="C[,C...]", action="append", help="default: all that they share")
    add("--html", metavar="FILE", help="also write the comparison as one page")
    _add_common(parser, _compare)

    parser = flags.add_command(commands, "explain", "show why one sample passed or failed")
    parser.add_argument("run", metavar="RUN", help=flags.ANY_RUN)
    parser.add_argument("sample_id", metavar="ID", type=flags.typed_text, help="a sample's id")
    parser.add_argument("--repeat", type=int, metavar="N", help="default: the first that failed")
    _add_common(parser, _explain)

    parser = flags.add_command(commands, "baseline", "save a run's verdicts as one small file")
    parser.add_argument("run", metavar="RUN", help=flags.ANY_RUN)
    parser.add_argument("file", metavar="FILE", help="to commit, and to give to --baseline")
    flags.add_project_root(parser)
    parser.set_defaults(handle=_baseline)


def _add_common(parser: argparse.ArgumentParser, handle: Any) -> None:
    flags.add_result_format(parser)
    flags.add_data(parser, prices=False)
    flags.add_project_root(parser)
    flags.add_json(parser)
    parser.set_defaults(handle=handle)


def _compare(arguments: argparse.Namespace) -> int:
    from bfclkit.api.comparing import compare

    comparison = compare(*arguments.runs, category=arguments.category, **_reading(arguments))
    output.print_result(comparison, repr(comparison), as_json=arguments.json)
    if arguments.html:
        say(f"Page: {comparison.to_html(arguments.html)}")
    output.add_to_github_summary([comparison])
    return output.DONE


def _explain(arguments: argparse.Namespace) -> int:
    from bfclkit.api.explaining import explain

    found = explain(arguments.run, arguments.sample_id, arguments.repeat, **_reading(arguments))
    if arguments.json:
        output.print_json(found)
    else:
        print(found)
    return output.DONE


def _baseline(arguments: argparse.Namespace) -> int:
    from bfclkit.api.comparing import save_baseline

    print(for_terminal(str(save_baseline(arguments.run, arguments.file, arguments.project_root))))
    return output.DONE


def _reading(arguments: argparse.Namespace) -> dict[str, Any]:
    named = {name: getattr(arguments, name) for name in ("project_root", "format", "keep_dots")}
    return named | {"bfcl_data_dir": arguments.data}
