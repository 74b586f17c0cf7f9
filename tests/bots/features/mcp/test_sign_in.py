import asyncio
import json
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web

from bots import logs
from bots.chat.cleaning import callback_in, clean
from bots.features import mcp
from bots.features.audit import lines_since
from bots.features.mcp.accounts.callback import callback_routes
from bots.features.mcp.accounts.for_everyone import run_sign_in
from bots.features.mcp.accounts.sign_in import SignInFailed, SignIns
from bots.features.mcp.servers import McpServers
from bots.settings import Settings
from bots.turns.feature import Core
from tests.doubles.mcp_oauth import OAuthServer
from tests.doubles.server import Server

ADA, KEY = "discord:1", "a key that is long enough"
CALLBACK = f"/oauth/{'0a' * 16}/callback?code=c0de-1&state=s_t-"


@pytest.fixture(scope="module")
async def mail():
    async with OAuthServer() as server:
        yield server


@pytest.fixture
def new_core(mail, monkeypatch):
    """Each is like another worker, on the same store."""
    configure({"url": mail.url, "oauth": True})
    defaults, made = {"bot_data_dir": "data", "bot_mcp_config": "mcp.json"}, []

    def new(key=KEY, **settings):
        monkeypatch.setenv("BOT_ENCRYPTION_KEY", key)
        made.append(Core(Settings(**defaults | settings)))
        return made[-1]

    yield new
    for core in made:
        core.store.close()


def configure(entry):
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"mail": entry}}))


def sign_ins(core):
    return SignIns(core, McpServers(Path("mcp.json")))


async def connect(server, starting, finishing):
    address = await server.sign_in(await starting.start(ADA, "mail"), "ada")
    assert await finishing.finish(ADA, callback_in(address)) == "mail"


@pytest.mark.parametrize("backend", ["sqlite", "redis"])
async def test_workers_refresh_a_token_once(mail, new_core, backend, request):
    where = {"redis_url": request.getfixturevalue("redis_url")} if backend == "redis" else {}
    cores = [new_core(**where) for _ in range(3)]
    workers = [sign_ins(core) for core in cores]
    await connect(mail, workers[0], workers[1])
    old, before = await workers[2].auth(ADA, "mail").get_access_token(), mail.provider.refreshes
    new = await asyncio.gather(*(w.auth(ADA, "mail").get_access_token(rejected_token=old) for w in workers))
    assert mail.provider.refreshes == before + 1 and len(set(new)) == 1 and new[0] != old
    assert all(new[0] in core.credentials for core in cores)
    for _ in range(3):
        await workers[0].auth(ADA, "mail").refresh()
    assert len(cores[0].credentials) == len(cores[0].settings.credentials()) + 4


async def test_nothing_is_stored_without_the_key(new_core):
    core = new_core(key="")
    with pytest.raises(SignInFailed, match="BOT_ENCRYPTION_KEY"):
        await sign_ins(core).start(ADA, "mail")
    with pytest.raises(Exception, match="OAuth store failed"):
        await sign_ins(core).auth(ADA, "mail").start_authorization(session_id=ADA)
    assert not list(core.store.dump("oauth"))
    (finding,) = await mcp.feature(core).check()
    assert finding.level == "FAIL" and "BOT_ENCRYPTION_KEY" in finding.text


async def test_erase_reaches_tokens_after_mcp_is_turned_off(mail, new_core):
    worker = sign_ins(new_core())
    await connect(mail, worker, worker)
    await worker.start(ADA, "mail")
    core = new_core(bot_mcp_config=None)
    (kind,) = mcp.feature(core).records
    assert [each["server"] for each in (await kind.export(ADA))["accounts"]] == ["mail"]
    assert await kind.erase(ADA)
    assert ADA not in str(list(core.store.dump()))


async def test_the_operator_signs_in_for_everyone_and_out_again(mail, new_core, monkeypatch, capsys):
    core, loop = new_core(), asyncio.get_running_loop()

    def paste(_):
        link = capsys.readouterr().out.split()[-1]
        return asyncio.run_coroutine_threadsafe(mail.sign_in(link, "operator"), loop).result()

    monkeypatch.setattr("builtins.input", paste)
    monkeypatch.setattr(logs, "audit_listeners", [])
    await asyncio.to_thread(run_sign_in, core.settings, "Mail", out=False)
    logs.audit_listeners.clear()  # each run is a process of its own
    feature = mcp.feature(core)
    running = asyncio.create_task(feature.run())
    try:
        await feature.ready()
        (inbox,) = [tool for tool in feature.changing_tools() if tool.name == "mail_inbox"]
        assert await inbox.ainvoke({}) == "The mail of operator, read with [redacted]"
        assert "personal" not in inbox.metadata
        await asyncio.to_thread(run_sign_in, core.settings, "mail", out=True)
        assert "not signed in" in await inbox.ainvoke({})
        done = [(line.who, line.what, line.outcome) for line in lines_since(core.store)]
        assert done == [("operator", "sign-in:mail", each) for each in ("connected", "disconnected")]
    finally:
        running.cancel()
        await asyncio.wait([running])


async def test_doctor_says_how_to_register_by_hand_and_that_works(new_core):
    from mcp.shared.auth import OAuthClientInformationFull

    async with OAuthServer(registers=False) as strict:
        entry = {"url": strict.url}
        configure(entry)
        (finding,) = await mcp.feature(new_core(bot_public_url="https://bot.example/")).check()
        (redirect,) = [word.rstrip(".") for word in finding.text.split() if "/callback" in word]
        assert finding.level == "FAIL" and redirect.startswith("https://bot.example/oauth/")

        strict.provider.clients["17"] = OAuthClientInformationFull(
            client_id="17",
            client_secret="client-secret",
            redirect_uris=[redirect],
            token_endpoint_auth_method="client_secret_post",
        )
        entry["oauth"] = {"issuer": strict.issuer, "clientId": 17, "clientSecret": "client-secret"}
        configure(entry)
        core = new_core(bot_public_url="https://bot.example/")
        assert [finding.level for finding in await mcp.feature(core).check()] == ["ok"]
        assert "client-secret" in core.credentials
        await connect(strict, sign_ins(core), sign_ins(core))


async def test_a_server_that_wants_a_key_or_has_a_bad_url_is_not_taken_for_one_that_signs_in(new_core):
    async def refuse(_):
        return web.Response(status=401, headers={"WWW-Authenticate": "Bearer"})

    site = Server()
    site.app.router.add_route("*", "/mcp", refuse)
    async with site:
        for url, fix in (
            (f"{site.url}/mcp", "Check the key"),
            ("http://127.0.0.1:port/mcp", 'Check its "url"'),
        ):
            configure({"url": url, "headers": {"X-Api-Key": "wrong"}})
            (finding,) = await mcp.feature(new_core()).check()
            assert finding.level == "FAIL" and fix in finding.text


async def test_the_callback_page_only_shows_its_address():
    site = Server()
    site.app.add_routes(callback_routes("https://bot.example"))
    async with site, aiohttp.request("GET", site.url + CALLBACK) as response:
        assert f"https://bot.example{CALLBACK.replace('&', '&amp;')}" in await response.text()


@pytest.mark.parametrize(
    "typed",
    [
        "http://127.0.0.1:1{}",
        "127.0.0.1:1{}.",
        "done! `https://bot.example{}` thanks",
        "<http://127.0.0.1:1{}|127.0.0.1:1/oauth…>",
        "**http://127.0.0.1:1{}**\r\n",
        "地址：http://127.0.0.1:1{}。谢谢",
        "“http://127.0.0.1:1{}”",
        "[here](http://127.0.0.1:1{})",
    ],
)
def test_a_pasted_address_is_found_and_cut_out_however_it_is_wrapped(typed):
    for text in (typed.format(CALLBACK), typed.format(CALLBACK.replace("&", "&amp;"))):
        assert callback_in(text) == CALLBACK
        assert "c0de" not in clean(text, ())
