"""The installed command, on Slack and Discord at once. Tests share one bot per module where they can."""

import pytest

from tests.end_to_end.world import ADMINS, World


@pytest.fixture(scope="module")
async def shared_world(request, tmp_path_factory):
    """Started with the module's SETTINGS, if it has any."""
    async with World(tmp_path_factory.mktemp("bot"), **getattr(request.module, "SETTINGS", {})) as world:
        yield world


@pytest.fixture(scope="module")
async def admins(shared_world):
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
