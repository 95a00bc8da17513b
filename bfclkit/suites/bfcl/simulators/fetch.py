"""Fetching the pages that a model names: from public addresses only, and within limits.

It uses `requests`, as the official tool does, so that headers, cookies, redirects and character
sets are read alike.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import ipaddress
import socket
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from bfclkit._util.http import proxy_for, tls_context
from bfclkit._util.secrets import Redactor
from bfclkit.core.errors import BfclkitError
from bfclkit.suites.bfcl.release.web_protocol import browser_headers

MAX_PAGE_BYTES = 5 * 2**20
MAX_REDIRECTS = 10

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_CHUNK_BYTES = 2**14
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class FetchFailed(Exception):
    """The model is told, since it chose the address."""


def is_public(address: Address) -> bool:
    if isinstance(address, ipaddress.IPv6Address):
        if address in _NAT64:
            return is_public(ipaddress.IPv4Address(address.packed[-4:]))
        if inner := address.ipv4_mapped or address.sixtofour:
            return is_public(inner)
        if address.is_site_local or address.is_reserved:
            return False
    return address.is_global and not address.is_multicast


async def resolve_by_system(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


@dataclass(frozen=True)
class Fetcher:
    allow: Callable[[Address], bool] = is_public
    resolve: Callable[[str], Awaitable[list[str]]] = resolve_by_system
    time_limit: float = 20.0

    async def fetch(self, url: str) -> str:
        """Return the page's text, or raise `FetchFailed`."""
        try:
            return await asyncio.wait_for(self._follow(url), self.time_limit)
        except (asyncio.TimeoutError, requests.Timeout):
            raise FetchFailed(f"no answer within {self.time_limit:g} s") from None
        except requests.HTTPError as error:
            raise FetchFailed(str(error)) from None  # Only the status and the page's address.
        except (BfclkitError, FetchFailed):
            raise
        except Exception as error:  # urllib3 and http.client have kinds of their own.
            raise FetchFailed(Redactor().error(str(error))) from None

    async def _follow(self, url: str) -> str:
        loop = asyncio.get_running_loop()
        with contextlib.ExitStack() as stack:
            # Slow pages would fill the loop's own threads, which look up names.
            thread = ThreadPoolExecutor(1, "bfclkit-fetch")
            stack.callback(thread.shutdown, wait=False)
            session = stack.enter_context(requests.Session())
            session.trust_env = False  # Otherwise a model could spend the logins in ~/.netrc.
            headers = browser_headers()
            del headers["Accept-Encoding"]  # `requests` then offers only what it can unpack.
            request = session.prepare_request(requests.Request("GET", url, headers))
            for _ in range(MAX_REDIRECTS + 1):
                addresses = await self._checked_addresses(str(request.url))
                with contextlib.closing(_PinnedAdapter(addresses, self.time_limit)) as adapter:
                    session.adapters = OrderedDict({"": adapter})
                    send = functools.partial(session.send, request, allow_redirects=False)
                    response = await loop.run_in_executor(thread, send)
                if response.next is None:
                    response.raise_for_status()
                    return await loop.run_in_executor(thread, _text, response)
                request = response.next
        raise FetchFailed(f"more than {MAX_REDIRECTS} redirects")

    async def _checked_addresses(self, url: str) -> list[Address]:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not (host := parts.hostname):
            raise FetchFailed("only http and https addresses are fetched")
        is_literal = ":" in host or host.replace(".", "").isdigit()
        found = [host] if is_literal else await self.resolve(host)
        addresses = [ipaddress.ip_address(address) for address in found]
        if not addresses or not all(map(self.allow, addresses)):
            raise FetchFailed(f"{host} is not a public address")
        return addresses


def _text(response: requests.Response) -> str:
    """Decode the page, which is slow where its character set has to be guessed."""
    return response.text


class _PinnedAdapter(HTTPAdapter):
    """Sends one request to the addresses that were checked, so that DNS gets no second chance."""

    def __init__(self, addresses: list[Address], time_limit: float) -> None:
        super().__init__()
        self._addresses = addresses
        self._time_limit = time_limit
        self._lock = threading.Lock()
        self._is_closed = False
        self._sockets: list[socket.socket] = []

    def send(self, request: Any, *_: Any, **__: Any) -> requests.Response:
        # The proxy is chosen here, where its login cannot travel on with a redirect.
        proxies = {"all": proxy} if (proxy := proxy_for(request.url)) else {}
        response = super().send(request, stream=True, timeout=self._time_limit, proxies=proxies)
        content = bytearray()
        # `requests` would read any amount, also of a redirect, whose body may be unreadable.
        unreadable = (requests.RequestException,) if response.is_redirect else ()
        with response, contextlib.suppress(*unreadable):
            for chunk in response.iter_content(_CHUNK_BYTES):
                content += chunk
                if len(content) > MAX_PAGE_BYTES:
                    raise FetchFailed(f"the page is larger than {MAX_PAGE_BYTES // 2**20} MiB")
        response._content = bytes(content)
        return response

    def get_connection_with_tls_context(
        self, request: Any, verify: Any, proxies: Any = None, cert: Any = None
    ) -> Any:
        pool: Any = super().get_connection_with_tls_context(request, verify, proxies, cert)
        hosts = [pool.proxy.host.strip("[]")] if proxies else list(map(str, self._addresses))
        methods = {"_new_conn": lambda connection: self._connect(hosts, connection.port)}
        pool.ConnectionCls = type(pool.ConnectionCls.__name__, (pool.ConnectionCls,), methods)
        return pool

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """Trust the same authorities as bfclkit's other clients."""
        if conn.scheme == "https":
            conn.conn_kw["ssl_context"] = tls_context()

    def close(self) -> None:
        """Close, and end any read that is under way, as its thread cannot be cancelled."""
        with self._lock:
            self._is_closed = True
        for connected in self._sockets:
            with connected, contextlib.suppress(OSError):
                connected.shutdown(socket.SHUT_RDWR)
        super().close()

    def _connect(self, hosts: list[str], port: int) -> socket.socket:
        failure: OSError = ConnectionAbortedError()
        # An address that never answers must leave time for the others.
        seconds = self._time_limit / min(len(hosts), 4)
        for host in hosts:
            if self._is_closed:
                break
            try:
                connected = socket.create_connection((host, port), seconds)
            except OSError as error:
                failure = error
                continue
            with self._lock:
                if not self._is_closed:
                    connected.settimeout(self._time_limit)
                    self._sockets.append(connected.dup())  # TLS takes the original over.
                    return connected
            connected.close()
        raise failure
