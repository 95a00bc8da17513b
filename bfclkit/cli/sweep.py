"""`bfclkit sweep`."""

from __future__ import annotations

import argparse
import contextlib
import functools
import re
import sys
from dataclasses import replace
from typing import Any

from bfclkit.cli import flags, output, run
from bfclkit.core.errors import InputError


def register(commands: flags.Commands) -> None:
    job = "run several models or agents on the same samples, and compare them"
    parser = flags.add_command(commands, "sweep", job)
    add = parser.add_argument_group("what to compare, each with the first").add_argument
    for kind, metavar, text in (
        ("model", "M[@URL]", "a model, at --base-url unless it has a URL of its own"),
        ("agent", "MODULE:NAME", "your own agent, or a factory of it"),
    ):
        add(
            f"--{kind}",
            dest="entrants",
            action="extend",
            nargs="+",
            type=functools.partial(_entrant, kind),
            metavar=metavar,
            help=text,
        )
    add(
        "--model-name",
        dest="labels",
        action="extend",
        nargs="+",
        type=flags.typed_text,
        metavar="L",
        help="a label for each, in the same order",
    )
    add("--resume", action="store_true", help="go on with each label's latest run, if it has one")
    run.add_shared_flags(parser, takes_model=False)
    parser.set_defaults(handle=handle, model=None)


def _entrant(kind: str, text: str) -> tuple[str, str]:
    return kind, flags.typed_text(text)


def handle(arguments: argparse.Namespace) -> int:
    from bfclkit.agents.endpoint import Endpoint
    from bfclkit.api.sweeping import run_sweep
    from bfclkit.cli.resuming import resume_command

    given = arguments.entrants or []
    if arguments.labels and len(arguments.labels) != len(given):
        raise InputError(f"Give {len(given)} labels with --model-name, one for each, or none.")
    settings = flags.endpoint_from(arguments)
    options = run.options_from(arguments, endpoint=Endpoint(timeout=settings.timeout))
    with contextlib.redirect_stdout(sys.stderr):
        agents = _with_keys([_agent(kind, text, settings) for kind, text in given], arguments)
        redactors = [each.redactor() for each in (settings, *agents) if isinstance(each, Endpoint)]
        entrants = list(zip(arguments.labels or [None] * len(given), agents, strict=True))
        swept = run_sweep(entrants, options, lambda: resume_command(arguments, redactors))
    if arguments.dry_run:
        text = "\n".join(f"{label}: {forecast}" for label, forecast in swept.forecasts.items())
        data = {label: vars(forecast) for label, forecast in swept.forecasts.items()}
        output.print_result(data, text, as_json=arguments.json)
        return output.DONE
    comparison = swept.comparison()
    output.print_result(comparison, repr(comparison), as_json=arguments.json)
    output.add_to_github_summary([comparison])
    return output.status_of(swept.summaries) or (output.INCOMPLETE if swept.failed else output.DONE)


def _agent(kind: str, text: str, settings: Any) -> Any:
    from bfclkit.agents.importing import Reference

    if kind == "agent":
        return Reference(text)
    model, *url = re.split("@(?=https?://)", text, maxsplit=1)
    return replace(settings, model=model, base_url=url or settings.base_url)


def _with_keys(agents: list[Any], arguments: argparse.Namespace) -> list[Any]:
    """Give each model its own key. What was given once never goes to several hosts."""
    from bfclkit.agents.endpoint import Endpoint
    from bfclkit.core.http import origin_of
    from bfclkit.core.secrets import secrets_in_fields

    models = [index for index, agent in enumerate(agents) if isinstance(agent, Endpoint)]
    names = arguments.key_names or []
    hosts = {agents[i].base_url and frozenset(map(origin_of, agents[i].urls)) for i in models}
    if len(hosts) > 1 and any(
        secrets_in_fields([agents[models[0]].headers, agents[models[0]].extra_body])
    ):
        raise InputError(
            "A key in --header or --extra-body would go to several hosts. Run each model on its "
            "own, then use `bfclkit compare`."
        )
    if len(names) == 1 and len(hosts) < 2:
        names = names * len(models)
    if names and len(names) != len(models):
        raise InputError(
            f"A key goes only to its own host. Give --api-key-env {len(models)} names, one for "
            "each model in order, with 'none' for a model that needs no key."
        )
    for index, name in zip(models, names, strict=False):
        key = None if name.lower() == "none" else flags.key_from(arguments, "api_key_env", name)
        value, origin = (key.value, key.origin) if key else ("", "--api-key-env says none")
        agents[index] = replace(agents[index], api_key=value, key_origin=origin)
    return agents
