"""An admin makes a help desk from chat. A person's answer is saved, given again, and checked."""

import json

import pytest

from tests.bots.features.saved_answers.desk import ANSWER, QUESTION, Desk, script
from tests.doubles.bot import Bot
from tests.doubles.discord import DiscordDouble
from tests.doubles.model import ModelDouble, call
from tests.doubles.slack import SlackDouble
from tests.end_to_end.probes import idle
from tests.end_to_end.world import using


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

    async def configure(**wanted):
        model.script = using(call("configure_channel", **wanted))
        card = await chat.ask(meg, desk.channel, f"Be a help desk with {chat.mention(desk.sam)}")
        assert "found nothing" not in card.text
        assert "Applied" in (await chat.press(meg, card, "Apply")).text
        model.script = script

    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/vpn.md").write_text(f"# {QUESTION}\n\nRenew the VPN certificate by fax.")
    async with double() as chat, ModelDouble() as model:
        desk = Desk(chat, model)
        await desk.set_up()
        (tmp_path / "twiceshy.toml").unlink()
        meg = await chat.add_user("Meg")
        settings = {"BOT_EMBEDDER": model.embedder, "BOT_DOCS": "docs" if has_docs else None}
        async with Bot(tmp_path, chat, model, BOT_ADMINS=meg, **settings) as bot:
            preset = await chat.press(meg, await chat.command(meg, desk.channel, "settings"), "Help desk")
            await chat.press(meg, preset, "Apply")
            assert "help desk" not in (await desk.prompt_for("Hello", desk.other)).last_user
            await configure(hand_over_to=["@Sam"])
            await desk.hand_over("Hi, how can I renew my VPN certificate?")
            await desk.hand_over("Who renews the office lease?")
            assert "do not answer a question, call hand_over" in model.requests[-1].last_user
            assert desk.sam in (await desk.hand_over()).pings
            await idle(bot)
            assert len(await open_questions()) == 3

            await chat.press(desk.sam, await desk.answer(), "Save")
            for task in (call("schedule", task="Call Bo", in_minutes=60), call("read_guide")):
                model.script = using(task)
                assert "found nothing" not in (await chat.ask(desk.ben, desk.channel, "Could you?")).text
            model.script = script
            assert await open_questions() == ["Who renews the office lease?"]

            shown = await chat.ask(desk.ben, desk.channel, "How can I renew a VPN certificate?")
            prompt = model.requests[-1].last_user
            assert ANSWER in prompt.partition("\n[2]")[0] and ("by fax" in prompt) == has_docs
            assert "vpnctl renew" in shown.text and chat.link(desk.asked) in shown.text and not shown.pings

            await chat.command(desk.sam, desk.channel, "answers export")
            [cases] = [each.files["saved-answers.csv"] for each in chat.whispered(desk.sam) if each.files]
            (tmp_path / "cases.csv").write_bytes(cases)
            passed = await bot.run("eval", "cases.csv")
            assert (passed.returncode, passed.stdout.splitlines()[0]) == (0, "1 of 1 passed (100%).")

            await configure(prompt="The router's password is swordfish.")
            (tmp_path / "cases.csv").write_bytes(cases + f"{QUESTION},Ben,#help,,vpnctl,swordfish".encode())
            assert "Meg: $0" not in (await chat.command(meg, desk.channel, "report")).text
            leaked = await bot.run("eval", "cases.csv")
            assert leaked.returncode == 1 and "1 of 2 passed" in leaked.stdout
            assert 'LEAK: "swordfish" reached the prompt' in leaked.stdout
        assert chat.refusals + model.refusals == []
