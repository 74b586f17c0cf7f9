"""Requests to one origin: paced, limited in size, and never redirected elsewhere."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple, Self

import aiohttp
from yarl import URL

from bots.chat.downloads import read_at_most
from bots.chat.proxy import proxy_for
from bots.features.search.sources.base import SourceAway
from bots.i18n import phrase

AGENT = "Twiceshy"
MAX_BYTES = 20 * 2**20  # The limit applies after decompression.
MAX_REDIRECTS = 5
MAX_URL_CHARS = 2000
MAX_WAIT_SECONDS = 60  # A longer Retry-After ends the pass.
TIMEOUT_SECONDS = 30
REDIRECT_STATUSES = (301, 302, 303, 307, 308)
LOGIN_ADDRESS = re.compile(
    r"\b(?:log_?in|sign[-_]?in|sso|saml2?|o?auth2?|authorize|accounts)\b", re.IGNORECASE
)
LOGIN_REASON = phrase("it needs a login")


class Refused(SourceAway):
    """This address gives nothing that may be read. Other addresses of the source may still work."""


class Missing(Refused):
    """The server has no such page."""


class Response(NamedTuple):
    url: URL
    status: int
    headers: Mapping[str, str]
    body: bytes = b""
    next_page: URL | None = None

    @property
    def retry_seconds(self) -> float:
        seconds = self.headers.get("Retry-After", "")
        return float(seconds) if seconds.isdecimal() else 0

    @property
    def status_reason(self) -> str:
        return phrase("it answers with HTTP {status}", status=self.status)

    def require_answer(self) -> None:
        if self.status >= 500 or self.status in (408, 429):
            raise SourceAway(self.status_reason, self.retry_seconds)

    def require_page(self) -> None:
        self.require_answer()
        if self.status in (404, 410):
            raise Missing(phrase("there is no page at that address (HTTP {status})", status=self.status))
        if self.status in (401, 403):
            raise Refused(phrase("it needs a login, or turns bots away (HTTP {status})", status=self.status))
        if self.status != 200:
            raise Refused(self.status_reason)


class Fetcher:
    def __init__(self, origin: URL, pause_seconds: float, headers: Mapping[str, str]) -> None:
        self._origin = origin
        self._headers = {"User-Agent": AGENT, **headers}
        self._last_request = 0.0
        self.pause_seconds = pause_seconds
        self.may_fetch: Callable[[URL], bool] = lambda url: True
        self.total_bytes = 0

    async def __aenter__(self) -> Self:
        timeout = aiohttp.ClientTimeout(total=TIMEOUT_SECONDS)
        self._session = aiohttp.ClientSession(headers=self._headers, timeout=timeout)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def is_own(self, url: URL) -> bool:
        return is_same_origin(url, self._origin)

    async def get(self, url: URL, headers: Mapping[str, str] | None = None) -> Response:
        """Raises `Refused`, or `SourceAway` if the server gives no answer."""
        for _ in range(MAX_REDIRECTS + 1):
            if not self.is_own(url):
                raise Refused(redirect_reason(url))
            if not self.may_fetch(url):
                raise Refused(phrase("its robots.txt forbids reading it"))
            response = await self._request(url, headers)
            if response.status in (429, 503) and 0 < response.retry_seconds <= MAX_WAIT_SECONDS:
                await asyncio.sleep(response.retry_seconds)
                response = await self._request(url, headers)
            if response.status not in REDIRECT_STATUSES:
                return response
            if (target := parse_url(response.headers.get("Location", ""), url)) is None:
                raise Refused(phrase("it redirects to no web address"))
            url = target
        raise Refused(phrase("it redirects more than {count} times", count=MAX_REDIRECTS))

    async def _request(self, url: URL, headers: Mapping[str, str] | None) -> Response:
        await asyncio.sleep(max(0, self._last_request + self.pause_seconds - time.monotonic()))
        too_large = Refused(phrase("it is larger than {size} MB", size=MAX_BYTES // 2**20))
        try:
            request = self._session.get(
                url, headers=headers, allow_redirects=False, proxy=proxy_for(str(url))
            )
            async with request as response:
                body = await read_at_most(response.content.iter_chunked(2**16), MAX_BYTES, too_large)
                self.total_bytes += len(body)
                next_page = response.links["next"]["url"] if "next" in response.links else None
                return Response(
                    url, response.status, response.headers, body, URL(next_page) if next_page else None
                )
        except TimeoutError:
            raise SourceAway(
                phrase("it did not answer within {count} seconds", count=TIMEOUT_SECONDS)
            ) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise SourceAway(_failure(error)) from None
        finally:
            self._last_request = time.monotonic()


def _failure(error: Exception) -> str:
    """The error's own text is never shown, because it can hold the proxy's password."""
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return phrase("the name of its host cannot be found")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return phrase("its certificate is not trusted. For a private authority, set SSL_CERT_FILE")
    return phrase("the connection failed ({error})", error=type(error).__name__)


def parse_url(text: str, base: URL | None = None) -> URL | None:
    """Returns a web address without its login and fragment, or None if the text is not one."""
    with suppress(ValueError):
        url = base.join(URL(text)) if base else URL(text)
        if url.scheme in ("http", "https") and url.host and url.port and len(text) <= MAX_URL_CHARS:
            return url.with_fragment(None).with_user(None)
    return None


def is_same_origin(url: URL, other: URL) -> bool:
    return (url.scheme, url.host, url.port) == (other.scheme, other.host, other.port)


def redirect_reason(target: URL) -> str:
    """Says why a redirect to another origin is not followed. Its query is left out, as it may hold a key."""
    if looks_like_login(target):
        return LOGIN_REASON
    address = str(target.with_query(None))
    return phrase("it redirects to {address}. If it has moved, name that address instead", address=address)


def looks_like_login(url: URL) -> bool:
    return bool(LOGIN_ADDRESS.search(f"{url.host}{url.path}"))
