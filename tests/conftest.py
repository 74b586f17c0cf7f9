import gc
import logging
import os
import re
import signal
import subprocess

import pytest

from bots.host import DOCKER_IMAGE_VARIABLE, HOST_BY_VARIABLE
from memory.store import open_store
from tests.doubles.bot import Bot
from tests.doubles.redis_server import RedisServer
from tests.doubles.warm_start import WarmProcess

OWN_SETTINGS = re.compile(
    r"(BOT|OPENAI|ANTHROPIC|GEMINI|GOOGLE|SLACK|DISCORD|REDIS|DOCKET|LANGCHAIN|LANGSMITH)_.*"
    rf"|.*_PROXY|PORT|{DOCKER_IMAGE_VARIABLE}|{'|'.join(HOST_BY_VARIABLE)}",
    re.IGNORECASE,
)


class Loggers(dict):
    """pytest loops over all loggers around each test, while a thread that loads a library may add one."""

    def values(self):
        return list(super().values())


logging.root.manager.loggerDict = Loggers(logging.root.manager.loggerDict)


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_developers_settings(tmp_path_factory):
    directory = tmp_path_factory.mktemp("session")
    with pytest.MonkeyPatch.context() as patch:
        for name in filter(OWN_SETTINGS.fullmatch, list(os.environ)):
            patch.delenv(name)
        patch.setenv("XDG_DATA_HOME", str(directory))
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each start compiles the bot anew
        patch.chdir(directory)  # .env is read from the current directory
        yield


@pytest.fixture(scope="session", autouse=True)
def _children_hear_ctrl_c():
    """A shell starts a background job with SIGINT ignored, and children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module", autouse=True)
def _how_the_command_starts(request):
    is_cold = request.config.getoption("--cold-starts") or request.node.get_closest_marker("cold_starts")
    Bot.Process = subprocess.Popen if is_cold else WarmProcess


@pytest.fixture(autouse=True)
def _own_directories(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user-data"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    """Shared: a test that stops it starts it again. For other settings, make your own RedisServer."""
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    redis_server.client.flushall()
    return redis_server.url


@pytest.fixture(scope="session")
def postgres_server():
    from tests.doubles.postgres_server import PostgresServer  # slow to import, and few tests need it

    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    return postgres_server.new_database()


@pytest.fixture(params=["sqlite", "redis"])
def store_options(request, tmp_path):
    """What `open_store` needs to open the `store` fixture's data again."""
    if request.param == "redis":
        return {"redis_url": request.getfixturevalue("redis_url")}
    return {"data_dir": str(tmp_path / "data")}


@pytest.fixture
def store(store_options):
    opened = open_store(**store_options)
    yield opened
    opened.close()


@pytest.fixture(scope="module")
async def shared_world(request, tmp_path_factory):
    """The command on Slack and Discord at once, started with the module's SETTINGS if it has any."""
    from tests.end_to_end.world import World  # The SDKs are slow to import, and most tests need none.

    async with World(tmp_path_factory.mktemp("bot"), **getattr(request.module, "SETTINGS", {})) as world:
        yield world


@pytest.fixture(scope="module")
async def admins(shared_world):
    from tests.end_to_end.world import ADMINS

    chats = shared_world.slack, shared_world.discord
    return {chat.name: await chat.add_user("Root", roles=[ADMINS]) for chat in chats}


@pytest.fixture
def world(shared_world, admins):
    """The admins are made before anyone speaks, since the bot keeps Slack's groups for a while."""
    shared_world.reset()
    yield shared_world
    print(shared_world.bot.output[-6000:])  # pytest shows it if the test fails
    shared_world.assert_nothing_was_malformed()


@pytest.fixture(params=["slack", "discord"])
def chat(request, world):
    return getattr(world, request.param)


@pytest.fixture
async def ada(chat):
    return await chat.add_user("Ada")


@pytest.fixture
async def ben(chat):
    return await chat.add_user("Ben")


@pytest.fixture
async def channel(chat):
    return await chat.add_channel("general")


def pytest_addoption(parser):
    parser.addoption(
        "--cold-starts", action="store_true", help="start the command anew each time, not forked"
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the imports make lives for good, and the garbage collector would walk it again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    """Files that start the command go first, so that no process is left with a slow one at the end."""
    slow = {item.path for item in items if _starts_the_command(item)}
    items.sort(key=lambda item: item.path not in slow)


def _starts_the_command(item):
    imports_bot = getattr(item.module, "Bot", None) is Bot
    return imports_bot or "shared_world" in item.fixturenames or "end_to_end" in item.path.parts


def fail_skips_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI", "").lower() == "true":
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_skips_in_ci((yield))
