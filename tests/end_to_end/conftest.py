"""The installed command, on Slack and Discord at once. Tests share one bot per module where they can."""

import pytest

from tests.end_to_end.world import World


@pytest.fixture(scope="module")
async def shared_world(request, tmp_path_factory):
    """Started with the module's SETTINGS, if it has any."""
    async with World(tmp_path_factory.mktemp("bot"), **getattr(request.module, "SETTINGS", {})) as world:
        yield world


@pytest.fixture
def world(shared_world):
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
