from tests.bots.features.report.test_report import report
from tests.doubles.server import eventually
from tests.end_to_end.probes import idle, store_of
from tests.end_to_end.world import ADMINS

SETTINGS = {"BOT_ADMINS": ADMINS}


def open_questions(world):
    with store_of(world.bot) as store:
        return str(list(store.dump("open-questions/")))


async def test_only_public_questions_are_listed_and_they_go_with_their_message(
    world, admins, chat, ada, ben, channel
):
    private = await chat.add_channel("board", private=True, members=[ada, ben])
    secret = await chat.ask(ada, private, "the quince merger?")
    sent = await chat.say(ada, channel, "where is the walnut form?", mention=True)
    [answer] = await chat.finished(sent.room)
    await idle(world.bot)
    await chat.react(ada, answer, "👍")
    for shown in (secret, answer):
        await chat.react(ben, shown, "👎")
    await eventually(lambda: "walnut" in open_questions(world))
    assert "Only an admin" in (await chat.command(ada, channel, "report")).text
    text = (await chat.command(admins[chat.name], channel, "report")).text
    assert any("walnut" in line and "#general" in line for line in (await report(world)).splitlines())
    assert "👍 1, 👎 2" in text and "walnut" in text and "quince" not in text + open_questions(world)
    assert "0% of 2 questions" in text and chat.link(sent) in text
    await report(world, "--html", "report.html")
    page = (world.directory / "report.html").read_text("utf-8")
    assert "walnut" in page and f'href="{chat.link(sent)}"' in page and "quince" not in page

    await chat.react(ben, answer, "👎", added=False)
    await eventually(lambda: "walnut" not in open_questions(world))
    await chat.react(ben, answer, "👎")
    await eventually(lambda: "walnut" in open_questions(world))
    await chat.delete(sent)
    await eventually(lambda: "walnut" not in open_questions(world))
