import asyncio
import base64
import json
import sys

import pytest
from aiohttp import web

from bots.features.mcp import connection, results
from tests.doubles import mcp_raw
from tests.doubles.mcp_client import running
from tests.doubles.server import Server, eventually

OBJECT = {"type": "object"}
ROWS = {"rows": [{"city": "Zürich"}]}


def tool(name, **fields):
    return {"name": name, "inputSchema": OBJECT} | fields


def text(words):
    return {"type": "text", "text": words}


def blob(data, kind):
    return {
        "type": "resource",
        "resource": {"uri": "file:///a", "mimeType": kind, "blob": base64.b64encode(data).decode()},
    }


@pytest.fixture(scope="module")
async def raw(tmp_path_factory):
    """Gives what the model is told of a result, from a tool whose output schema no result meets."""
    script = tmp_path_factory.mktemp("raw") / "script.json"
    listing = {"tools": [tool("write", outputSchema={"type": "object", "required": ["id"]})]}
    mcp_raw.write(script, listing=listing)
    async with running(script.parent, {"raw": mcp_raw.entry(script)}) as (_, tools):

        async def told(result):
            mcp_raw.write(script, listing=listing, write=result)
            return await tools["raw_write"].ainvoke({})

        yield told


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"content": [text("Saved.")]}, "Saved."),
        (
            {"content": [text("Found 1 row.")], "structuredContent": ROWS},
            'Found 1 row.\n{"rows": [{"city": "Zürich"}]}',
        ),
        ({"content": [text("")], "structuredContent": ROWS}, '{"rows": [{"city": "Zürich"}]}'),
        ({"structuredContent": {"count": 0}}, '{"count": 0}'),
        ({"content": [text('{\n"a": 1}')], "structuredContent": {"a": 1}}, '{\n"a": 1}'),
        ({"content": [text("7")], "structuredContent": {"result": 7}}, "7"),
        ({"content": [text("a"), text("b")], "structuredContent": {"result": ["a", "b"]}}, "a\nb"),
        ({"content": [text("Two.")], "structuredContent": [1, 2]}, "Two.\n[1, 2]"),
        ({"content": [text("[1]")], "structuredContent": {"ids": [1]}}, "[1]"),
        ({"content": "Saved."}, "Saved."),
        ({"content": []}, "No output."),
        (
            {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}, text("A cat.")]},
            [text("A cat."), {"type": "image", "base64": "AAAA", "mime_type": "image/png"}],
        ),
        (
            {"content": [{"type": "video", "data": "AAAA"}, {"type": "json", "json": 1}, text("Done.")]},
            '[video left out: only text is passed on]\n{"type": "json", "json": 1}\nDone.',
        ),
        (
            {
                "content": [
                    {
                        "type": "resource_link",
                        "name": "plan",
                        "uri": "https://a.example/1",
                        "description": "Q3",
                    }
                ]
            },
            "plan: https://a.example/1 Q3",
        ),
        (
            {"content": [{"type": "resource", "resource": {"uri": "file:///a", "text": "Hi"}}]},
            "file:///a:\nHi",
        ),
        ({"content": [blob("a,é".encode(), "text/csv")]}, "file:///a:\na,é"),
        (
            {"content": [blob(b"\x1f\x8b", "application/gzip")]},
            "[file file:///a (application/gzip) left out: only text is passed on]",
        ),
    ],
)
async def test_every_part_of_a_result_arrives_or_is_named(raw, result, expected):
    assert await raw(result) == expected


async def test_a_long_result_is_whole_up_to_the_limit(raw):
    whole = "x" * results.MAX_RESULT_CHARS
    assert await raw({"content": [text(whole)]}) == whole
    assert (await raw({"content": [text(whole + "yz")]})).startswith(whole + "\n[2 more characters left out")


async def test_one_bad_tool_does_not_lose_its_server(tmp_path, caplog):
    listed = [
        tool("good"),
        {"name": "no_schema"},
        tool("untyped", inputSchema={"properties": {"a": {"type": "string"}}}),
        tool("odd_output", outputSchema={"type": "array"}),
        tool("odd_hint", annotations={"readOnlyHint": "perhaps"}),
        tool("needs_task", execution={"taskSupport": "required"}),
        {"description": "no name"},
        None,
    ]
    mcp_raw.write(tmp_path / "a.json", listing={"tools": listed, "nextCursor": "for ever"})
    mcp_raw.write(tmp_path / "b.json")
    entries = {"raw": mcp_raw.entry(tmp_path / "a.json"), "toolless": mcp_raw.entry(tmp_path / "b.json")}
    async with running(tmp_path, entries) as (servers, tools):
        assert list(tools) == ["raw_good", "raw_no_schema", "raw_odd_output", "raw_untyped"]
        assert servers.status() == {"raw": None, "toolless": None}
    assert "'odd_hint' is left out" in caplog.text


async def test_a_failed_listing_ends_no_call_and_a_change_is_heard(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(connection, "RELIST_PAUSE_SECONDS", 0)
    script, done = tmp_path / "script.json", {"content": [text("Done.")]}
    mcp_raw.write(script, listing={"tools": [tool("slow")]})
    async with running(tmp_path, {"raw": mcp_raw.entry(script)}) as (servers, tools):
        mcp_raw.write(script, listing={"error": {"code": -32603, "message": "busy"}}, slow=done)
        call = asyncio.create_task(tools["raw_slow"].ainvoke({"wait_for": str(tmp_path / "go")}))
        await eventually(lambda: "could not list" in caplog.text)
        (tmp_path / "go").touch()
        assert await call == "Done."
        assert servers.tools() == [tools["raw_slow"]]

        mcp_raw.write(script, listing={"tools": [tool("slow"), tool("new")]}, slow=done)
        await tools["raw_slow"].ainvoke({"wait_for": str(tmp_path / "go")})
        await eventually(lambda: len(servers.tools()) == 2)


@pytest.mark.parametrize("fault", ["status", "cut"])
async def test_over_http_a_long_streamed_result_outlasts_a_failed_listing(
    tmp_path, caplog, monkeypatch, fault
):
    monkeypatch.setattr(connection, "RELIST_SECONDS", 0.3)
    site, called, may_end, long = Server(), asyncio.Event(), asyncio.Event(), "x" * 1_500_000

    async def answer(request):
        message = await request.json()
        method = message["method"]
        if "id" not in message:
            return web.Response(status=202)
        if method == "tools/list" and called.is_set():
            if fault == "cut":
                request.transport.abort()
            return web.Response(status=502)
        if method == "tools/call":
            called.set()
            await may_end.wait()
        results = {
            "initialize": mcp_raw.HELLO,
            "tools/list": {"tools": [tool("slow")]},
            "tools/call": {"content": [text(long)]},
        }
        body = {"result": results[method]} if method in results else mcp_raw.UNKNOWN
        event = json.dumps({"jsonrpc": "2.0", "id": message["id"], **body})
        return web.Response(text=f"data: {event}\n\n", content_type="text/event-stream")

    site.app.router.add_post("/", answer)
    async with site, running(tmp_path, {"raw": {"url": site.url}}) as (_, tools):
        call = asyncio.create_task(tools["raw_slow"].ainvoke({}))
        await eventually(lambda: "could not list" in caplog.text)
        may_end.set()
        assert await call == long


async def test_the_end_of_standard_error_is_for_the_doctor_and_has_no_secret(tmp_path, caplog):
    code = (
        r"import os; raise SystemExit('start' + '\nnoise' * 99999 + '\n\x1b[31mBad key ' + os.getenv('KEY'))"
    )
    entry = {"command": sys.executable, "args": ["-Sc", code], "env": {"KEY": "plainsecretword"}}
    async with running(tmp_path, {"dies": entry}) as (servers, _):
        await eventually(lambda: servers.status()["dies"].endswith("| Bad key [redacted]"))
        assert "start" not in servers.status()["dies"]
    assert "MCP server dies" in caplog.text and "Bad key" not in caplog.text
