"""A model behind an OpenAI-compatible endpoint: where it is, and how to ask it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from bfclkit.core.errors import InputError
from bfclkit.core.secrets import Redactor, public_url, secrets_in_fields, secrets_in_url

OPENAI_URL = "https://api.openai.com/v1"
OFFICIAL_TEMPERATURE = 0.001
DEFAULT_TIMEOUT = 600.0


@dataclass(frozen=True)
class Endpoint:
    """Several base URLs are replicas of one model, and share the requests.

    What is left as None comes from `config.toml`, `.env` or the environment.
    """

    model: str | None = None
    base_url: str | Sequence[str] | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    temperature: float | None = None
    max_tokens: int | None = None
    seed: int | None = None
    headers: dict[str, str] | None = field(default=None, repr=False)
    extra_body: dict[str, Any] | None = field(default=None, repr=False)
    stream: bool | None = None
    api: str | None = None
    """Either "chat", the default, or "responses"."""
    timeout: float | None = None
    max_retries: int | None = None
    key_origin: str = field(default="", repr=False)
    """Where the key came from, or why there is none."""

    def __post_init__(self) -> None:
        if self.base_url is not None and not all(self.urls if self.base_url else [""]):
            raise InputError("The base URL is empty. Give the server's address, or leave it out.")
        for url in self.urls:
            _check_url(url)
        if self.api not in (None, "chat", "responses"):
            raise InputError(f"api must be 'chat' or 'responses', not {self.api!r}.")
        if self.api_key and not re.fullmatch("[!-~]+", self.api_key):
            raise InputError("The API key holds a space or a non-ASCII character. Copy it again.")
        for name, value in (self.headers or {}).items():
            if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not str(value).isprintable():
                raise InputError("A header must be 'Name: value', on one line.")
        if reserved := {"messages", "tools", "model", "input"} & set(self.extra_body or ()):
            raise InputError(f"extra_body cannot set {min(reserved)!r}: bfclkit fills it in.")
        if self.timeout is not None and not self.timeout > 0:
            raise InputError("timeout must be more than 0 seconds.")
        if self.max_retries is not None and self.max_retries < 0:
            raise InputError("max_retries cannot be negative.")

    @property
    def urls(self) -> list[str]:
        given = self.base_url or OPENAI_URL
        return [given] if isinstance(given, str) else list(given)

    @property
    def public_urls(self) -> list[str]:
        return [public_url(url) for url in self.urls]

    def request_fields(self) -> dict[str, Any]:
        temperature = OFFICIAL_TEMPERATURE if self.temperature is None else self.temperature
        fields = {
            "model": self.model,
            "temperature": temperature,
            "max_tokens": self.max_tokens,
            "seed": self.seed,
            **(self.extra_body or {}),
        }
        return {name: value for name, value in fields.items() if value is not None}

    def redactor(self) -> Redactor:
        """Return what masks the keys that requests carry."""
        fields = list(secrets_in_fields([self.headers, self.extra_body]))
        tokens = [value.split()[-1] for value in fields]  # Without "Bearer".
        in_urls = [secret for url in self.urls for secret in secrets_in_url(url)]
        return Redactor([self.api_key, *tokens, *fields, *in_urls])


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"\s", url):
        shown = url.rpartition("@")[2].partition("?")[0]
        raise InputError(f"{shown!r} is not a base URL. Write it as http://localhost:8000/v1.")
