"""Data that the real command wrote in format 1, until it was killed. Every later release must open it."""

import shutil
from contextlib import closing
from pathlib import Path

from bots.sessions.gaps import WATCHES
from memory import MemoryGatekeeper
from memory.store import FORMAT_VERSION, META, open_store
from tests.doubles.bot import Bot
from tests.doubles.model import ModelDouble
from tests.doubles.server import eventually
from tests.doubles.slack import SlackDouble
from tests.end_to_end.probes import idle, texts
from tests.end_to_end.world import TOOLS, said

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


async def test_data_of_format_1_opens_whole(tmp_path):
    data = shutil.copytree(FORMAT_1, tmp_path / "data")
    with closing(open_store(data)) as store:
        made_at = store.transact(lambda tx: tx.get(WATCHES, "slack")).heard_until
        gate = MemoryGatekeeper(store=store, clock=lambda: made_at + 60)  # its block has expired since
        assert "fail" in str(gate.blocks())

    async with SlackDouble() as slack, ModelDouble(lambda request: "I am back.") as model:
        ada = await slack.add_user("Ada")  # the double gives her the id that she had then
        dm = await slack.dm(ada)
        async with Bot(tmp_path, slack, model, BOT_TOOLS=TOOLS) as bot:
            await eventually(lambda: "I am back." in texts(slack, dm))
            await idle(bot)
            request = next(each for each in model.requests if said(each) == "Ada: are you there?")
            assert "Ada's build is called Heron." in request.system
            assert "Friday it is." in request.text
            assert "Ada keeps bees" in request.last_user
            assert request.tool_results == ["kept result"]
            assert not (tmp_path / "runs.txt").exists()
            assert "renew the domain" in (await slack.command(ada, dm, "reminders")).text


async def test_data_of_a_newer_format_is_refused_untouched(tmp_path):
    data = shutil.copytree(FORMAT_1, tmp_path / "data")
    with closing(open_store(data)) as store:
        store.transact(lambda tx: tx.put(META, "format", FORMAT_VERSION + 1))
    before = (data / "twiceshy.db").read_bytes()
    result = await Bot(tmp_path).run("memory", "show")
    assert result.returncode == 1
    assert "Nothing was changed. Upgrade twiceshy" in result.stderr
    assert (data / "twiceshy.db").read_bytes() == before
