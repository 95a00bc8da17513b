"""Flags that several commands share."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bfclkit.core.errors import InputError

if TYPE_CHECKING:
    from bfclkit.agents.endpoint import Endpoint
    from bfclkit.api.config import Found

ANY_RUN = "a run's folder or name, a label, or a folder of official result files"

Commands = Any
"""What `add_subparsers` returns, whose class is private."""


def typed_text(argument: str) -> str:
    """Under an ASCII locale, Python leaves the bytes of UTF-8 arguments undecoded."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")


def add_command(commands: Commands, name: str, job: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=job, description=f"{job[0].upper()}{job[1:]}.", allow_abbrev=False
    )
    return parser


def add_project_root(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--project-root",
        metavar="DIR",
        help="holds result/, score/, evaluation_reports/, config.toml and .env (default: here)",
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only JSON on standard output")


def add_data(parser: argparse.ArgumentParser, *, prices: bool = True) -> None:
    parser.add_argument(
        "--data",
        metavar="DIR",
        help="a folder of BFCL data, or hf://owner/name (default: official)",
    )
    for side in ("input", "output") if prices else ():
        parser.add_argument(
            f"--{side}-price", type=float, metavar="USD", help=f"per million {side} tokens"
        )


def add_result_format(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("result files").add_argument
    add("--format", choices=("fc", "prompt", "hermes"), type=str.lower, help="default: worked out")
    add("--keep-dots", action="store_true", help="in fc format, names kept their dots")


def add_checks(parser: argparse.ArgumentParser, *, leaderboard: bool = True) -> None:
    add = parser.add_argument_group("gates for CI").add_argument
    add("--fail-under", metavar="X", help="exit 1 if the accuracy is under X, such as 0.8")
    add("--baseline", metavar="RUN", help="exit 1 on a real drop from a run, or a baseline file")
    add("--max-drop", metavar="P", help="the drop in points that --baseline tolerates (default: 5)")
    add("--junit", metavar="FILE", help="write the gates and the samples as JUnit XML")
    if leaderboard:
        parser.add_argument(
            "--leaderboard",
            nargs="?",
            const=True,
            metavar="FILE|URL",
            help="rank the columns that were run in full (default: download the official table)",
        )


def checks_from(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("fail_under", "baseline", "max_drop", "junit", "leaderboard")
    return {name: getattr(arguments, name) for name in names if name in arguments}


def add_endpoint(parser: argparse.ArgumentParser, *, takes_model: bool = True) -> None:
    add = parser.add_argument_group("endpoint").add_argument
    if takes_model:
        add("--model", type=typed_text, metavar="M", help="the name that the server knows it by")
    add("--base-url", metavar="U", action="append", help="repeat it for replicas of one model")
    if takes_model:
        add("--api-key-env", metavar="NAME", help="the variable with this server's key")
    else:
        text = "the variable with the key; with several hosts, one for each model, or 'none'"
        add(
            "--api-key-env", dest="key_names", metavar="NAME", action="extend", nargs="+", help=text
        )
    add("--api-key", help=argparse.SUPPRESS)  # Or argparse would print it back as unknown.
    add("--config", metavar="FILE", help="default: config.toml in the project root")
    add("--api", choices=("chat", "responses"), help="default: chat")
    add("--stream", action="store_true", default=None, help="ask for streamed replies")
    add("--temperature", type=float, metavar="T", help="default: 0.001, as officially")
    add("--max-tokens", type=int, metavar="N", help="default: no limit")
    add("--request-seed", type=int, metavar="N", help="the seed in each request")
    add("--header", metavar="'NAME: VALUE'", action="append", help="may be repeated")
    add("--extra-body", type=typed_text, metavar="JSON", help="more fields for each request")
    add(
        "--timeout",
        type=float,
        metavar="S",
        help="of silence, or for an agent's call (default: 600)",
    )
    add("--max-retries", type=int, metavar="N", help="for one request (default: 10)")


def key_from(arguments: argparse.Namespace, option: str, name: str | None = None) -> Found | None:
    """Return the key in the variable `name`, by default the one that the option names."""
    if not (name := name or getattr(arguments, option, None)):
        return None
    from bfclkit.api.config import Config

    config = Config(Path(arguments.project_root or "."), arguments.config)
    if (key := config.variable(name)) is None:
        # What was typed may be the key itself, so it is not repeated.
        flag = option.replace("_", "-")
        raise InputError(f"--{flag} must name a variable that is set, here or in .env.")
    return key


def endpoint_from(arguments: argparse.Namespace) -> Endpoint:
    from bfclkit.agents.endpoint import Endpoint

    if arguments.api_key:
        raise InputError(
            "A key on the command line is kept in the shell's history. "
            "Set OPENAI_API_KEY, or name another variable with --api-key-env."
        )
    key = key_from(arguments, "api_key_env")
    headers = [header.partition(":") for header in arguments.header or ()]
    if not all(colon for _, colon, _ in headers):
        raise InputError("Write --header as 'Name: value'.")
    return Endpoint(
        model=arguments.model,
        base_url=[url for urls in arguments.base_url or () for url in urls.split(",")] or None,
        api_key=key.value if key else None,
        key_origin=key.origin if key else "",
        temperature=arguments.temperature,
        max_tokens=arguments.max_tokens,
        seed=arguments.request_seed,
        headers={name.strip(): value.strip() for name, _, value in headers} or None,
        extra_body=_json_object(arguments.extra_body) if arguments.extra_body else None,
        stream=arguments.stream,
        api=arguments.api,
        timeout=arguments.timeout,
        max_retries=arguments.max_retries,
    )


def _json_object(text: str) -> dict[str, Any]:
    try:
        if isinstance(value := json.loads(text), dict):
            return value
    except ValueError:
        pass
    raise InputError("""--extra-body must be a JSON object, such as '{"top_p": 0.9}'.""")
