"""One HTTP exchange with a replica, and the errors that it can end in."""

from __future__ import annotations

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import aiohttp
from yarl import URL

from bfclkit.agents.endpoint import DEFAULT_TIMEOUT, Endpoint
from bfclkit.agents.replicas import Replica, Replicas
from bfclkit.core import jsonio
from bfclkit.core.errors import EndpointError, MisconfiguredError, Rejection, TransientError
from bfclkit.core.http import tls_context
from bfclkit.core.refusals import refusal_of
from bfclkit.core.version import VERSION

MAX_REPLY_BYTES = 64 * 2**20
_CONNECT_SECONDS = 10.0
_RETRIES_OF_A_TIMEOUT = 5
# Blank lines and comments keep a connection open, but are no part of an answer.
_KEEP_ALIVE = re.compile(rb"(?:\s|:[^\n]*\n|event: ?ping\r?\n[^\n]*\n)*")
_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    text: str

    @property
    def is_stream(self) -> bool:
        return self.text.lstrip().startswith(("data:", "event:", ":", "id:", "retry:"))

    def events(self) -> Iterator[Any]:
        """Yield the data of each server-sent event, which may span several lines."""
        pending = ""
        for line in _LINE_END.split(self.text):
            if line.startswith("data:"):
                pending += line[5:].removeprefix(" ")
                # Not every server leaves a blank line after an event.
                if pending.strip() == "[DONE]":
                    yield "[DONE]"
                    pending = ""
                elif pending.rstrip().endswith("}"):
                    with contextlib.suppress(ValueError):
                        event, pending = jsonio.loads(pending), ""
                        yield event
            elif line.startswith("error:"):  # As llama.cpp has sent them.
                yield {"error": jsonio.loads(line[6:])}
            elif not line and pending.strip():
                raise ValueError("an event is not JSON")


@contextlib.asynccontextmanager
async def open_transport(endpoint: Endpoint) -> AsyncIterator[Transport]:
    headers = {"Content-Type": "application/json", "User-Agent": f"bfclkit/{VERSION}"}
    if endpoint.api_key and not any(URL(url).user for url in endpoint.urls):
        headers["Authorization"] = f"Bearer {endpoint.api_key}"
    headers |= {name.title(): value for name, value in (endpoint.headers or {}).items()}
    uses_tls = any(url.startswith("https") for url in endpoint.urls)
    silence = endpoint.timeout or DEFAULT_TIMEOUT
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=tls_context() if uses_tls else True),
        headers=headers,
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=silence),
        cookie_jar=aiohttp.DummyCookieJar(),
    ) as session:
        yield Transport(endpoint, session, silence)


class Transport:
    """The time limit is on silence, so that a stream may take as long as it keeps arriving."""

    def __init__(self, endpoint: Endpoint, session: aiohttp.ClientSession, silence: float) -> None:
        self.replicas = Replicas(endpoint.urls)
        self.redactor = endpoint.redactor()
        self._session = session
        self._silence = silence

    async def send(self, replica: Replica, path: str, body: bytes | None = None) -> Response:
        replica.in_flight += 1
        try:
            opening = self._session.request(
                "GET" if body is None else "POST",
                replica.url(path),
                data=body,
                proxy=replica.proxy,
                allow_redirects=False,
            )
            # The session's limit starts only once the whole request is sent.
            async with await asyncio.wait_for(opening, self._silence) as response:
                content = await self._content(response, replica)
                text = content.decode("utf-8-sig", errors="replace")
                return Response(response.status, response.headers, text)
        except (aiohttp.ClientError, asyncio.TimeoutError) as error:
            raise self._connection_error(replica, error) from None
        finally:
            replica.in_flight -= 1

    async def _content(self, response: aiohttp.ClientResponse, replica: Replica) -> bytearray:
        content, last_data = bytearray(), time.monotonic()
        async for chunk in response.content.iter_any():
            content += chunk
            if len(content) > MAX_REPLY_BYTES:
                raise EndpointError(f"{replica.name} sent a reply of more than 64 MiB.")
            if not _KEEP_ALIVE.fullmatch(chunk):
                last_data = time.monotonic()
            elif time.monotonic() - last_data > self._silence:
                raise asyncio.TimeoutError
        return content

    def _connection_error(self, replica: Replica, error: Exception) -> EndpointError:
        detail = self.redactor.error(str(error) or type(error).__name__)
        if isinstance(error, aiohttp.ClientSSLError):
            return MisconfiguredError(
                f"No secure connection to {replica.name}: {detail}. Check http against https in "
                "--base-url, or name your certificate authority in SSL_CERT_FILE."
            )
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            replica.failed()
            message = f"Cannot reach {replica.name}: {detail}. Check --base-url, and that it is up."
            is_last = all(other.is_resting for other in self.replicas.all)
            return TransientError(message, unreachable=is_last)
        if isinstance(error, asyncio.TimeoutError):
            replica.failed(self._silence)
            message = f"{replica.name} sent nothing for {self._silence:g} s (see --timeout)."
            return TransientError(message, overloaded=True, most_retries=_RETRIES_OF_A_TIMEOUT)
        message = f"The connection to {replica.name} broke: {detail}."
        return Rejection(message, "dropped", refusal_of(None, "it drops the connection"))
