"""What the tests of crashes and outages look at."""

import re
from contextlib import closing

from bots.jobs.queue import JOBS
from memory.store import open_store
from tests.doubles.server import eventually


def store_of(bot):
    return closing(open_store(bot.data_dir, bot.env.get("REDIS_URL"), verify_tls=False))


async def idle(bot):
    """Wait until no turn and no catch-up is owed, so that nothing more will be posted."""
    with store_of(bot) as store:
        await eventually(
            lambda: all(
                key.startswith("reminder")
                for queue in ("slack", "discord")
                for key in store.read(JOBS.of(queue).name)
            ),
            "the bot to owe nothing",
        )


def texts(chat, room):
    return [shown.text for shown in chat.shown(room)]


def answered(chat, room):
    """The messages that the `echo` script has answered there, in order, however they were merged."""
    return re.findall(r"\w+: (.+)", "\n".join(texts(chat, room)))


async def cast(chat, name="Ada"):
    """A new person, and a new channel."""
    return await chat.add_user(name), await chat.add_channel("general")
