import pytest

from tests.bots.features.saved_answers.desk import Desk
from tests.doubles.discord import DiscordDouble
from tests.doubles.model import ModelDouble
from tests.doubles.slack import SlackDouble


@pytest.fixture(params=["slack", "discord"])
async def desk(request):
    async with (
        {"slack": SlackDouble, "discord": DiscordDouble}[request.param]() as chat,
        ModelDouble() as model,
    ):
        made = Desk(chat, model)
        await made.set_up()
        yield made
        assert chat.refusals + model.refusals == []
