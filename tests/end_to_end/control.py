"""What the tests of approvals, stop, reminders and rules have in common."""

import re

from tests.doubles.server import eventually


async def approval_in(chat, room, words=""):
    """Wait for the message with the Approve button, under a request that has these words."""

    def request():
        shown = chat.shown(room)
        has_words = words in "".join(each.text for each in shown)
        return has_words and next((each for each in shown if "Approve" in each.buttons), None)

    return await eventually(request, f"a request for approval with {words!r}")


async def answer_with(chat, room, words):
    """Wait for a finished message that has these words."""
    return await eventually(
        lambda: next((each for each in chat.shown(room) if words in each.text and not each.buttons), None),
        f"an answer with {words!r}",
    )


async def audited(world, user, what, outcome):
    """Wait for this audit line, and return where it says that it happened."""
    line = re.compile(rf"audit who=\S*{user} where=(\S+) what={what} outcome={outcome}$", re.MULTILINE)
    return (await eventually(lambda: line.search(world.bot.output), line.pattern))[1]


async def rewrite_rules(world, text):
    """Write twiceshy.toml, and wait until the bot and its workers have read it."""
    processes = [world.bot, *getattr(world, "workers", ())]
    before = [each.output.count("Rules: read") for each in processes]
    (world.directory / "twiceshy.toml").write_text(text)
    await eventually(
        lambda: all(each.output.count("Rules: read") > n for each, n in zip(processes, before, strict=True)),
        "every process to read the rules",
    )
