import asyncio
import errno
import os
import socket
import urllib.request
from email.utils import formatdate

import aiohttp
import httpx
import openai
import pytest
import requests
from aiohttp import web
from mcp import MCPError
from slack_sdk import WebClient

from memory.gatekeeper.calls import Call
from memory.gatekeeper.declarations import UNDECLARED
from memory.gatekeeper.diagnosis import diagnose
from memory.gatekeeper.kinds import Kind
from tests.doubles.server import Server

NOW = 1_800_000_000


def diagnosed(detail, **args):
    return diagnose(detail, Call("tool", args, None, UNDECLARED, ()), NOW)


@pytest.fixture(scope="module")
async def server():
    async def answer(request):
        status, headers, body = server.answer
        return web.json_response({"ok": False, "error": body}, status=status, headers=headers)

    server = Server()
    server.app.router.add_route("*", "/{path:.*}", answer)
    async with server:
        yield server


async def with_aiohttp(url):
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await session.get(url)


CLIENTS = {
    "httpx": lambda url: httpx.get(url, verify=False).raise_for_status(),
    "requests": lambda url: requests.get(url).raise_for_status(),
    "aiohttp": lambda url: asyncio.run(with_aiohttp(url)),
    "openai": lambda url: openai.OpenAI(base_url=url, api_key="unused", max_retries=0).models.list(),
    "slack": lambda url: WebClient(base_url=f"{url}/", retry_handlers=[]).auth_test(),
    "urllib": urllib.request.urlopen,
}


async def raised_by(client, url):
    [error] = await asyncio.gather(asyncio.to_thread(CLIENTS[client], url), return_exceptions=True)
    assert isinstance(error, Exception)
    return diagnosed(error)


@pytest.mark.parametrize("client", CLIENTS)
async def test_the_errors_of_real_clients(server, client):
    for status, headers, kind, wait in [
        (429, {"Retry-After": "120"}, Kind.RATE_LIMIT, 120),
        (503, {"Retry-After": formatdate(NOW + 90, usegmt=True)}, Kind.OUTAGE, 90),
        (401, {}, Kind.CREDENTIALS, None),
        (403, {}, Kind.FORBIDDEN, None),
        (404, {"X-RateLimit-Remaining": "7", "X-RateLimit-Reset": str(NOW + 5)}, Kind.NOT_FOUND, None),
        (422, {}, Kind.INVALID, None),
    ]:
        server.answer = status, headers, "timed out"  # the status outranks the wording
        found = await raised_by(client, server.url)
        assert (found.kind, found.wait) == (kind, wait)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert (await raised_by(client, f"http://127.0.0.1:{closed.getsockname()[1]}")).kind is Kind.OUTAGE


@pytest.mark.parametrize(
    ("client", "status", "body", "kind"),
    [
        ("slack", 200, "channel_not_found", Kind.NOT_FOUND),
        ("slack", 200, "invalid_auth", Kind.CREDENTIALS),
        ("slack", 200, "token_revoked", Kind.CREDENTIALS),
        ("slack", 200, "not_in_channel", Kind.FORBIDDEN),
        ("slack", 200, "missing_scope", Kind.FORBIDDEN),
        ("slack", 200, "invalid_blocks", Kind.INVALID),
        ("openai", 429, {"code": "insufficient_quota"}, Kind.CREDENTIALS),
        ("httpx", 403, "API rate limit exceeded", Kind.RATE_LIMIT),
        ("requests", 400, "API key not valid", Kind.CREDENTIALS),
    ],
)
async def test_the_body_refines_an_ambiguous_status(server, client, status, body, kind):
    server.answer = status, {}, body
    assert (await raised_by(client, server.url)).kind is kind


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        (errno.ENOENT, Kind.NOT_FOUND),
        (errno.EACCES, Kind.FORBIDDEN),
        (errno.EROFS, Kind.FORBIDDEN),
        (errno.ECONNRESET, Kind.OUTAGE),
        (errno.EHOSTUNREACH, Kind.OUTAGE),
        (errno.EISDIR, Kind.INVALID),
    ],
)
def test_os_errors_also_when_wrapped(code, kind):
    wrapper = RuntimeError("The tool failed")
    wrapper.__cause__ = error = OSError(code, os.strerror(code))
    assert {diagnosed(each).kind for each in (error, wrapper, ExceptionGroup("tasks", [error]))} == {kind}


WORDINGS = {
    Kind.RATE_LIMIT: [
        "Request failed with status code 429",
        "An error occurred (ThrottlingException) when calling GetItem: Rate exceeded",
        "Quota exceeded for metric 'Read requests per minute'",
        "Zu viele Anfragen",
    ],
    Kind.OUTAGE: [
        "dial tcp: lookup db.example on 10.0.0.2:53: no such host",
        "getaddrinfo ENOTFOUND api.example.com",
        "upstream returned 502",
        "context deadline exceeded",
        "(2006, 'MySQL server has gone away')",
        "系统繁忙，请稍后再试",
    ],
    Kind.CREDENTIALS: [
        'FATAL: password authentication failed for user "app"',
        "The security token included in the request is expired",
        "Your credit balance is too low",
        "(535, b'5.7.8 Error')",
    ],
    Kind.NOT_FOUND: ["Order 503 not found", "NoSuchKey", "Kunde nicht gefunden", "注文が見つかりません"],
    Kind.FORBIDDEN: ["permission denied for table salaries", "AccessDenied"],
    Kind.INVALID: [
        "HTTP 400: put the value in quotation marks",
        "timeout must be between 1 and 60",
        "(501, b'5.1.3 Bad recipient address syntax')",
        "invalid literal for int() with base 10: 'x'",
    ],
    Kind.UNKNOWN: ["500 seats are taken", "409 Conflict", "Max 429 rows", "Insufficient funds", ""],
}


@pytest.mark.parametrize(
    ("text", "kind"), [(text, kind) for kind, texts in WORDINGS.items() for text in texts]
)
def test_plain_text(text, kind):
    assert diagnosed(text).kind is kind


@pytest.mark.parametrize(
    ("error", "value"),
    [
        ("No page found for rate limit", "rate limit"),
        ("No such table: 'timeout'", "SELECT * FROM timeout"),
        ("HTTP 503, retry after 999s: not found", "HTTP 503, retry after 999s"),
        ("503: no such room", 503),
        ("Not found: https://example.com/unauthorized", 1),
    ],
)
def test_an_echo_of_the_arguments_decides_nothing(error, value):
    found = diagnosed(error, q=value)
    assert (found.kind, found.wait) == (Kind.NOT_FOUND, None)


@pytest.mark.parametrize(
    ("text", "wait"),
    [
        ("retry after 3600s", 3600),
        ("Retry-After: 30", 30),
        ('{"retry_after": 1.5}', 1.5),
        ('"retryDelay": "41s"', 41),
        ("Please try again in 6m30s.", 390),
        ("try again in 250ms", 0.25),
        ("try again in an hour", 3600),
        ("Wait 1 hour and 5 minutes", 3900),
        ("limit resets at 2027-01-15T08:10:00Z", 600),
        ("Retry-After: Fri, 15 Jan 2027 08:02:00 GMT", 120),
        ("请 30 分钟后重试", 1800),
        ("Réessayez dans 20 secondes", 20),
        ("Bitte in 2 Minuten erneut versuchen", 120),
        ("timed out after 30 seconds", None),
        ("will not retry after 3 attempts", None),
        ("100 requests per 60 seconds", None),
    ],
)
def test_stated_retry_times(text, wait):
    assert diagnosed(text).wait == wait


@pytest.mark.parametrize(
    "error",
    [
        'Error: [ { "code": "invalid_type", "expected": "number", "path": [ "timeout_ms" ] } ]',
        "MCP error -32602: timeout_ms is out of bounds, status 500",
        "-32602 api_key required",
        MCPError(-32602, "timeout_ms"),
    ],
)
def test_a_validators_code_outweighs_the_names_of_arguments(error):
    assert diagnosed(error).kind is Kind.INVALID
