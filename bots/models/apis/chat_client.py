"""Posts a request, and hands over the answer as it arrives.

aiohttp does that with about 2 ms less CPU than httpx. It reads proxy settings and passwords in an address
differently, though, so where there are any, httpx stays in charge, as it is for the other APIs.
"""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import cached_property
from typing import NamedTuple
from urllib.request import getproxies

import aiohttp
import httpx2
import yarl

OUT_OF_REACH = (aiohttp.ClientError, httpx2.HTTPError)
IDLE_SECONDS = 4  # uvicorn, and so vLLM, hangs up after five


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    blocks: AsyncIterator[bytes]

    async def text(self) -> str:
        return b"".join([block async for block in self.blocks]).decode(errors="replace")


class ChatClient:
    def __init__(self, url: httpx2.URL, headers: httpx2.Headers, http: httpx2.AsyncClient) -> None:
        self._url, self._headers, self._http = url, headers, http
        has_proxy = os.environ.get("OPENAI_PROXY") or getproxies().keys() & {url.scheme, "all"}
        self._is_direct = not (has_proxy or url.userinfo)

    def post(self, body: bytes) -> AbstractAsyncContextManager[Response]:
        """Raises one of `OUT_OF_REACH`."""
        return self._by_aiohttp(body) if self._is_direct else self._by_httpx(body)

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        tls = httpx2.create_ssl_context()  # so that both trust the same certificates
        # The watchdog is the only timeout, and the queue the only limit.
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS, ssl=tls),
            headers=dict(self._headers),
            timeout=aiohttp.ClientTimeout(),
        )

    @asynccontextmanager
    async def _by_aiohttp(self, body: bytes) -> AsyncIterator[Response]:
        async with self._session.post(yarl.URL(str(self._url), encoded=True), data=body) as response:
            yield Response(response.status, response.headers, response.content.iter_any())

    @asynccontextmanager
    async def _by_httpx(self, body: bytes) -> AsyncIterator[Response]:
        async with self._http.stream("POST", self._url, content=body, headers=self._headers) as response:
            yield Response(response.status_code, response.headers, response.aiter_bytes())
