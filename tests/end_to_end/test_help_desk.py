"""A question that the bot cannot answer goes to a person, and the next asker gets their answer."""

import json

import pytest

from tests.bots.features.saved_answers.desk import ANSWER, QUESTION, Desk
from tests.doubles.bot import Bot
from tests.doubles.discord import DiscordDouble
from tests.doubles.model import ModelDouble
from tests.doubles.slack import SlackDouble
from tests.end_to_end.probes import idle


@pytest.mark.parametrize(
    ("double", "has_docs"), [(SlackDouble, False), (DiscordDouble, False), (SlackDouble, True)]
)
async def test_a_persons_answer_is_saved_and_the_next_asker_gets_it_with_its_source(
    tmp_path, double, has_docs
):
    async def open_questions():
        return [
            each["question"]
            for each in json.loads((await bot.run("report", "--json")).stdout)["open_questions"]
        ]

    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/vpn.md").write_text(f"# {QUESTION}\n\nRenew the VPN certificate by fax.")
    async with double() as chat, ModelDouble() as model:
        desk = Desk(chat, model)
        await desk.set_up()
        settings = {"BOT_EMBEDDER": model.embedder, "BOT_DOCS": "docs" if has_docs else None}
        async with Bot(tmp_path, chat, model, **settings) as bot:
            await desk.hand_over("Hi, how can I renew my VPN certificate?")
            await desk.hand_over("Who renews the office lease?")
            assert desk.staff in (await desk.hand_over()).pings
            await idle(bot)
            assert len(await open_questions()) == 3

            await chat.press(desk.sam, await desk.answer(), "Save")
            assert await open_questions() == ["Who renews the office lease?"]

            shown = await chat.ask(desk.ben, desk.channel, "How can I renew a VPN certificate?")
            prompt = model.requests[-1].last_user
            assert ANSWER in prompt.partition("\n[2]")[0] and ("by fax" in prompt) == has_docs
            assert "vpnctl renew" in shown.text and chat.link(desk.asked) in shown.text and not shown.pings
        assert chat.refusals + model.refusals == []
