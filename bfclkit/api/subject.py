"""The thing under test: an endpoint, the local default model, or the user's agent."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bfclkit.agents.adapters import UserAgent
from bfclkit.agents.endpoint import DEFAULT_TIMEOUT, Endpoint
from bfclkit.agents.importing import Reference
from bfclkit.agents.local import model as local
from bfclkit.api.config import Config, Found
from bfclkit.api.resolution import resolve_endpoint
from bfclkit.core import jsonio
from bfclkit.core.blocking import run_blocking
from bfclkit.core.code_digest import code_digest
from bfclkit.core.errors import BfclkitError, InputError
from bfclkit.core.messages import Agent
from bfclkit.core.records import Note, Served
from bfclkit.core.secrets import MASK, Redactor, keys_of_user_code, without_secret_fields
from bfclkit.core.text import list_some, say
from bfclkit.engine.asker import DEFAULT_RETRIES
from bfclkit.engine.crew import Pace
from bfclkit.engine.manifest import FILE_NAME, Manifest

_ANSWER_SETTINGS = ("temperature", "max_tokens", "seed", "extra_body", "api", "stream")

Notify = Callable[[Note], None]


@dataclass(frozen=True)
class EndpointSubject:
    endpoint: Endpoint
    is_local: bool = False
    served: Served = field(default_factory=Served)
    takes_text = False

    @property
    def name(self) -> str:
        return local.NAME if self.is_local else str(self.endpoint.model)

    def identity(self) -> dict[str, Any]:
        """The settings that decide its answers."""
        settings = {name: getattr(self.endpoint, name) for name in _ANSWER_SETTINGS}
        settings["temperature"] = self.endpoint.request_fields().get("temperature")
        settings["api"] = None if settings["api"] == "chat" else settings["api"]
        settings["stream"] = settings["stream"] or None
        settings["extra_body"] = without_secret_fields(settings["extra_body"] or None)
        if self.is_local:
            settings["local_model"] = f"{local.REPOSITORY} at {local.REVISION[:8]}, 8-bit, on CPU"
            settings["max_tokens"] = settings["max_tokens"] or local.MAX_REPLY_TOKENS
        known = {name: value for name, value in settings.items() if value is not None}
        return {"model": self.name, **known}

    def options(self) -> dict[str, Any]:
        """The settings that may change when a run is resumed."""
        return {
            "base_url": None if self.is_local else self.endpoint.public_urls,
            "headers": sorted(self.endpoint.headers or ()) or None,
        }

    def pace(self, concurrency: int | None) -> Pace:
        retries = self.endpoint.max_retries
        return Pace(
            1 if self.is_local else concurrency,  # The local server has one slot.
            DEFAULT_RETRIES if retries is None else retries,
            # A stream's length says nothing of how near it is to the time limit.
            None if self.endpoint.stream else self.endpoint.timeout or DEFAULT_TIMEOUT,
        )

    @contextlib.asynccontextmanager
    async def connect(self, on_note: Notify) -> AsyncIterator[Agent]:
        from bfclkit.agents.client import connect

        served = local.serve if self.is_local else contextlib.nullcontext
        with served(self.endpoint) as endpoint:
            async with connect(endpoint, on_note, self.served) as client:
                yield client

    def prepare(self) -> None:
        """Does the slow downloads where Ctrl-C can reach them."""
        if self.is_local:
            say(f"No model or agent was named, so {local.REPOSITORY} runs on this CPU.")
            local.weights()


@dataclass(frozen=True)
class AgentSubject:
    agent: UserAgent

    @property
    def name(self) -> str:
        return self.agent.name

    @property
    def takes_text(self) -> bool:
        return self.agent.takes_text

    def identity(self) -> dict[str, Any]:
        return {"agent": self.name}

    def options(self) -> dict[str, Any]:
        return {"agent_code": self.agent.entry_digest(), "code": code_digest(self.agent.code())}

    def pace(self, concurrency: int | None) -> Pace:
        allowed = self.agent.concurrency(concurrency)
        if allowed < (concurrency or 0):
            say("One agent object gets one call at a time. To run several, give a factory of it.")
        return Pace(allowed)

    @contextlib.asynccontextmanager
    async def connect(self, on_note: Notify) -> AsyncIterator[Agent]:
        with contextlib.closing(self.agent):
            yield self.agent

    def prepare(self) -> None:
        """A user's agent is ready as it is."""


Subject = EndpointSubject | AgentSubject


def choose_subject(
    agent: Any,
    settings: Endpoint,
    config: Config,
    label: str | None,
    resumed: tuple[Path, Manifest] | None = None,
    adapt: Callable[[Any, float], UserAgent] = UserAgent,
) -> Subject:
    """`agent` is None, a model's name, an `Endpoint`, or any other form of agent."""
    agent = agent.load() if isinstance(agent, Reference) else agent
    if isinstance(agent, str):
        agent = Endpoint(agent)
    if isinstance(agent, Endpoint):
        settings = replace(
            agent, **{k: v for k, v in vars(settings).items() if v not in (None, "")}
        )
    elif agent is not None:
        if settings.model or settings.base_url:
            raise InputError("Give either an agent, or a model and its base URL; not both.")
        timeout = settings.timeout or config.value("model", "timeout") or DEFAULT_TIMEOUT
        return AgentSubject(adapt(agent, timeout))

    stored_url = None
    if resumed is not None:
        folder, manifest = resumed
        if "agent" in manifest.identity:
            name = manifest.identity["agent"]
            raise InputError(f"{folder} is a run of the agent {name!r}. Give that agent again.")
        settings = _inherited(settings, manifest)
        if "local_model" in manifest.identity and settings.model == local.NAME:
            return EndpointSubject(settings, is_local=True)
        if urls := manifest.options.get("base_url"):
            stored_url = Found(urls, str(folder / FILE_NAME), folder / FILE_NAME)

    resolved = resolve_endpoint(settings, config, stored_url)
    endpoint = resolved.endpoint
    if not resolved.names_an_endpoint:
        if label is not None:
            raise InputError(
                f"The label {label!r} names no model, and the local default model never runs "
                "under another name. Add --model and --base-url, or --agent."
            )
        return EndpointSubject(endpoint, is_local=True)
    if endpoint.base_url is None and endpoint.api_key is None:
        raise InputError(
            f"Nothing says where {endpoint.model!r} is served. Add --base-url, such as "
            "http://localhost:8000/v1, or set OPENAI_API_KEY to use OpenAI."
        )
    return EndpointSubject(replace(endpoint, model=endpoint.model or _only_model(endpoint)))


def resuming(subject: Subject, manifest: Manifest) -> Subject:
    """Have a subject refuse any other model than the one that gave the run's answers."""
    if isinstance(subject, AgentSubject):
        return subject
    return replace(
        subject, served=Served(list(manifest.served_models), list(manifest.served_weights))
    )


def redactor_for(
    subjects: Iterable[Subject | None],
    questions: Callable[[], object],
    more: Iterable[str] = (),
) -> Redactor:
    """Return what masks a run's keys in its records. The questions' own text is no key."""
    keys = list(more)
    for subject in filter(None, subjects):
        if isinstance(subject, EndpointSubject):
            keys += subject.endpoint.redactor().secrets
        else:
            keys += keys_of_user_code()
    return Redactor(keys).sparing(jsonio.dumps(questions())) if keys else Redactor()


def _inherited(settings: Endpoint, manifest: Manifest) -> Endpoint:
    stored = {name: manifest.identity.get(name) for name in ("model", *_ANSWER_SETTINGS)}
    unset: dict[str, Any] = {
        name: value
        for name, value in stored.items()
        if getattr(settings, name) is None and MASK not in str(value)
    }
    return replace(settings, **unset)


def _only_model(endpoint: Endpoint) -> str:
    from bfclkit.agents.client import connect

    async def served_models() -> list[str]:
        async with connect(replace(endpoint, timeout=15)) as client:
            return [model["id"] for model in await client.models()]

    try:
        names = run_blocking(served_models())
    except BfclkitError as error:
        raise InputError(
            f"Name a model with --model: the server did not list any. {error}"
        ) from None
    if len(names) != 1:
        raise InputError(f"Name a model with --model. The server has: {list_some(names, 20)}")
    return names[0]
