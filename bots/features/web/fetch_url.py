"""A page's readable text, from the open internet or a host that the operator lists."""

import asyncio
import re
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import aiohttp
from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, ToolException, tool
from pydantic import BaseModel
from yarl import URL

from bots.chat.downloads import read_at_most
from bots.chat.proxy import proxy_for
from bots.documents.contents import Unreadable
from bots.documents.reading import read
from bots.features.web.addresses import is_public
from bots.i18n import translatable
from bots.tools.allow_list import AllowList
from bots.tools.context import ToolContext
from bots.tools.provenance import came_from_outside

MAX_BYTES = 10 * 2**20  # The limit applies after decompression.
MAX_REDIRECTS = 5
MAX_SECONDS = 20
MAX_URL_CHARS = 4000
REDIRECT_STATUSES = (301, 302, 303, 307, 308)
HOST_FAILURE_STATUSES = (429, 502, 503, 504)
HEADERS = {"User-Agent": "Twiceshy", "Accept": "text/html, text/*;q=0.9, */*;q=0.8"}


class FetchFailed(ToolException):
    """The gatekeeper classifies a failure by its `status`, and some classes block the whole host.

    The default, 422, blocks only this URL, so nobody can get a host blocked by asking for a bad URL.
    """

    def __init__(self, message: str, status: int | None = 422) -> None:
        super().__init__(message)
        self.status = status


class Page(NamedTuple):
    url: URL
    media_type: str
    body: bytes


class FetchUrlArguments(BaseModel):
    url: str


def fetch_url_tool(allowed_hosts: Iterable[str], timeout: float = MAX_SECONDS) -> BaseTool:
    allowed = AllowList(allowed_hosts)

    def needs_approval(arguments: Mapping[str, object], context: ToolContext) -> bool:
        url = str(arguments.get("url", "")).strip()
        try:
            return _parse_url(url) not in allowed and not came_from_outside(url, context)
        except FetchFailed:
            return False  # The URL will be refused before any request is made.

    @tool(args_schema=FetchUrlArguments)
    async def fetch_url(runtime: ToolRuntime[ToolContext], url: str) -> str:
        """Read a web page or PDF. Copy the URL exactly."""
        url = url.strip()
        start = _parse_url(url)
        # The model wrote this URL and nobody approved it, so redirects must not carry it off the allow list.
        confined = start in allowed and not came_from_outside(url, runtime.context)
        page = await _follow_redirects(start, allowed, confined, min(timeout, MAX_SECONDS))
        try:
            contents = await read(
                page.body, media_type=page.media_type, url=str(page.url), person=runtime.context.person.key
            )
        except Unreadable as error:
            raise FetchFailed(f"The page cannot be read: {error}.") from None
        return "\n".join([*contents.warnings(), contents.whole_text().decode()])

    fetch_url.metadata = {
        "needs_approval": needs_approval,
        "safe_to_repeat": True,
        "read_only": True,
        "progress": translatable("Reading a web page"),
        # The download and the parser have their own limits. A wait for a parser is not the site's fault.
        "timeout": None,
        "vouches_urls": True,
        "service": _origin,
    }
    return fetch_url


def _origin(arguments: Mapping[str, object]) -> str | None:
    """Names the service for the gatekeeper, with its port, so that a closed port does not block the host."""
    try:
        return str(_parse_url(str(arguments.get("url", "")).strip()).origin())
    except FetchFailed:
        return None


def _parse_url(text: str, base: URL | None = None) -> URL:
    with suppress(ValueError):
        url = base.join(URL(text)) if base else URL(text)
        if url.scheme in ("http", "https") and url.host and url.port and len(text) <= MAX_URL_CHARS:
            url, query = url.with_fragment(None), text.partition("#")[0].partition("?")[2]
            # yarl would turn %2F into a slash, which breaks a signed link.
            is_encoded = "%" in query and re.fullmatch(r"[!-~]+", query)
            return URL(f"{url.with_query(None)}?{query}", encoded=True) if is_encoded else url
    raise FetchFailed(
        f"Invalid URL: it must start with http:// or https://, within {MAX_URL_CHARS} characters."
    )


async def _follow_redirects(start: URL, allowed: AllowList, confined: bool, seconds: float) -> Page:
    url = start
    deadline = asyncio.get_running_loop().time() + seconds
    for _ in range(MAX_REDIRECTS + 1):
        if confined and url not in allowed:
            raise FetchFailed(f"It redirects to another host. To go on, fetch {url}")
        try:
            answer = await _page_or_redirect(url, url in allowed, deadline)
        except FetchFailed as error:
            if error.status in HOST_FAILURE_STATUSES and url.origin() != start.origin():
                # Otherwise a redirect to a dead server would get a healthy one blocked.
                raise FetchFailed("It redirects to another host, which gave no page.", None) from None
            raise
        if isinstance(answer, Page):
            return answer
        url = answer
    raise FetchFailed(f"It redirects more than {MAX_REDIRECTS} times.")


async def _page_or_redirect(url: URL, listed: bool, deadline: float) -> Page | URL:
    try:
        async with asyncio.timeout_at(deadline), aiohttp.ClientSession(headers=HEADERS) as session:
            response = await _request(session, url, listed)
            async with response:
                if response.status in REDIRECT_STATUSES and "Location" in response.headers:
                    return _parse_url(response.headers["Location"], url)
                if response.status >= 300:
                    raise _http_failure(response.status, response.headers.get("Retry-After", ""))
                too_large = FetchFailed(f"The page is larger than {MAX_BYTES // 2**20} MB.")
                body = await read_at_most(response.content.iter_chunked(2**16), MAX_BYTES, too_large)
                return Page(url, response.headers.get("Content-Type", ""), body)
    except TimeoutError:
        raise FetchFailed("The page timed out.", 504) from None
    except (aiohttp.ClientError, OSError, UnicodeError) as error:
        # Only the error's type is shown, because its text can hold the proxy's password.
        raise FetchFailed(f"The connection failed ({type(error).__name__}).", 502) from None


def _http_failure(status: int, retry_after: str) -> FetchFailed:
    message = f"HTTP {status}" + (f", retry after {retry_after}s" if retry_after.isdecimal() else "")
    # The tool has no credentials that could be wrong: a 401 is about this page alone.
    return FetchFailed(message, status if status in HOST_FAILURE_STATUSES or status in (404, 410) else 422)


async def _request(session: aiohttp.ClientSession, url: URL, listed: bool) -> aiohttp.ClientResponse:
    options: dict[str, Any] = {"allow_redirects": False, "proxy": proxy_for(str(url))}
    if listed:
        return await session.get(url, **options)
    # The request goes to the address that was checked, so that no second look-up, ours or a proxy's,
    # can give another. The certificate is still checked against the name.
    options |= {"headers": {"Host": url.host_port_subcomponent}, "server_hostname": url.raw_host}
    *others, last = await _public_addresses(url)
    for address in others:
        try:
            return await session.get(
                url.with_host(address), timeout=aiohttp.ClientTimeout(sock_connect=4), **options
            )
        except (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError, aiohttp.ConnectionTimeoutError):
            continue
    return await session.get(url.with_host(last), **options)


async def _public_addresses(url: URL) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    if not all(is_public(address) for address in addresses):
        raise FetchFailed(f"{url.host} has a private address. The operator can list it in BOT_FETCH_ALLOW.")
    return addresses
