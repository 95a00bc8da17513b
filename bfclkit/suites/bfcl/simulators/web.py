"""The web-search categories' two tools, on a search engine and a fetcher."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, TypeVar

import aiohttp

from bfclkit._util.http import tls_context
from bfclkit.core.errors import BfclkitError, EndpointError, SetupError
from bfclkit.suites.bfcl.release.web_protocol import no_results_error
from bfclkit.suites.bfcl.simulators.fetch import Fetcher
from bfclkit.suites.bfcl.simulators.search import Hit, SearchClient, SearchEngine
from bfclkit.suites.bfcl.simulators.toolbox import Toolbox

T = TypeVar("T")

_MOST_AT_ONCE = 32


class Web:
    """Tools are plain methods, so they run in threads that wait on the event loop."""

    def __init__(self, client: SearchClient, fetcher: Fetcher) -> None:
        self._client = client
        self._fetcher = fetcher
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor(_MOST_AT_ONCE, "bfclkit-web")
        self._pending: set[Future[Any]] = set()

    async def run(self, toolbox: Toolbox, calls: Sequence[str]) -> list[str]:
        return [await self._loop.run_in_executor(self._threads, toolbox.run, c) for c in calls]

    def search(self, keywords: str, region: str) -> list[Hit] | None:
        return self._wait_for(self._client.search(keywords, region))

    def fetch(self, url: str) -> str:
        return self._wait_for(self._fetcher.fetch(url))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for future in list(self._pending):
            future.cancel()

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        self._pending.add(future)
        try:
            return future.result()
        finally:
            self._pending.discard(future)


@contextlib.asynccontextmanager
async def open_web(engine: SearchEngine, fetcher: Fetcher | None) -> AsyncIterator[Web]:
    """Open search and fetch. One search is tried, so that no model is paid in vain."""
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=tls_context())) as session:
        client = SearchClient(engine, session)
        try:
            await client.check()
        except EndpointError as error:
            raise SetupError(
                f"{error}\nSet SERPAPI_API_KEY, name another server with --search-url, "
                "or leave the web_search categories out."
            ) from None
        with contextlib.closing(Web(client, fetcher or Fetcher())) as web:
            yield web


class WebSearchAPI:
    """Names and parameters are those of the release's tool definitions."""

    def __init__(self, web: Web, show_snippets: bool) -> None:
        self._web = web
        self._fields = ("title", "href", "body") if show_snippets else ("title", "href")

    def search_engine_query(
        self, keywords: str, max_results: int | None = 10, region: str | None = "wt-wt"
    ) -> Any:
        hits = self._web.search(str(keywords), str(region or "wt-wt"))
        if hits is None:
            return no_results_error()
        return [{name: hit[name] for name in self._fields} for hit in hits[:max_results]]

    def fetch_url_content(self, url: str, mode: str = "raw") -> dict[str, str]:
        if not url.startswith(("http://", "https://")):
            raise ValueError(f"Invalid URL: {url}")
        try:
            return {"content": _rendered(self._web.fetch(url), mode)}
        except (BfclkitError, CancelledError):
            raise
        except Exception as error:  # A page can also defeat its parser.
            return {"error": f"An error occurred while fetching {url}: {error}"}


def _rendered(page: str, mode: str) -> str:
    match mode:
        case "raw":
            return page
        case "markdown":
            return _markdown(page)
        case "truncate":
            return _visible_text(page)
    raise ValueError(f"Unsupported mode: {mode}")


def _markdown(page: str) -> str:
    from html2text import HTML2Text

    return HTML2Text().handle(page)


def _visible_text(page: str) -> str:
    from bs4 import BeautifulSoup

    # `get_text` leaves scripts and styles out.
    return BeautifulSoup(page, "html.parser").get_text("\n", strip=True)
