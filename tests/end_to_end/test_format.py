"""Data that the real command wrote in format 1, until it was killed. Every later release must open it."""

import json
import shutil
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

from bots.admin.backup import restore
from bots.sessions.gaps import WATCHES
from bots.settings import Settings
from memory import MemoryGatekeeper
from memory.store import FORMAT_VERSION, META, Record, open_store
from tests.doubles.bot import Bot
from tests.doubles.chat import Room
from tests.doubles.model import ModelDouble
from tests.doubles.server import eventually
from tests.doubles.slack import SlackDouble
from tests.end_to_end.control import answer_with
from tests.end_to_end.probes import idle, texts
from tests.end_to_end.world import TOOLS, said
from tests.memory.store.schemas import buckets

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
RELEASE = FORMAT_1.with_name("release-0.1")  # every bucket filled; its record.py says how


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


@pytest.fixture
def released_data(store_options, request):
    if "data_dir" in store_options:
        Path(store_options["data_dir"]).mkdir()
        shutil.copy(RELEASE / "twiceshy.db", store_options["data_dir"])
        return {}
    redis, keys = request.getfixturevalue("redis_server"), json.loads((RELEASE / "redis.json").read_text())
    for name, members in keys["hash"].items():
        redis.client.hset(name, mapping=members)
    for name, members in keys["zset"].items():
        redis.client.zadd(name, members)
    return redis.env


def lost(written, read, path=""):
    """The paths at which what was read lacks what was written. New fields do not count."""
    if isinstance(written, dict) and isinstance(read, dict):
        pairs = [(key, each, read.get(key, ...)) for key, each in written.items()]
    elif isinstance(written, list) and isinstance(read, list) and len(written) == len(read):
        if all(isinstance(each, str) for each in written + read):  # a set has no order
            written, read = sorted(written), sorted(read)
        pairs = zip(range(len(read)), written, read, strict=True)
    else:
        return [] if written == read else [path]
    return [found for key, old, new in pairs for found in lost(old, new, f"{path}.{key}")]


def assert_is_whole(store):
    known, filled, stored = buckets(), set(), {record[:2]: record for record in store.dump()}
    for line in (RELEASE / "backup.jsonl").read_text("utf-8").splitlines()[1:]:
        old = Record(*json.loads(line))
        name = "/".join(old.bucket.split("/")[: 2 if old.bucket.startswith("gate/") else 1])
        filled.add(name)
        if name == "doctor":  # the one record that a migration drops
            assert old[:2] not in stored
        if name in ("doctor", META.name):
            continue
        record, codec = stored[old[:2]], known[name].codec
        assert (record.due, record.expires) == (old.due, old.expires)
        read = codec.dump_python(codec.validate_json(record.value), mode="json")
        assert lost(json.loads(old.value), read, f"{old.bucket} {old.key}") == []
    assert len(filled) == 36  # all that the release has
    assert store.get(META.name, "format") == str(FORMAT_VERSION)


def test_every_field_that_the_release_stored_opens_plain_and_encrypted(released_data, store_options):
    with closing(open_store(**store_options)) as store:
        assert_is_whole(store)
    with closing(open_store(**store_options, key="a key of some length")) as store:
        store.encrypt_all()
        assert_is_whole(store)


def test_every_field_of_a_released_backup_is_restored(store, tmp_path):
    restore(Settings(bot_data_dir=tmp_path), store, RELEASE / "backup.jsonl", replace=False)
    assert_is_whole(store)


async def test_a_turn_that_the_release_parked_is_approved_with_its_old_button(released_data, tmp_path):
    async with SlackDouble() as slack, ModelDouble(lambda request: ", ".join(request.tool_results)) as model:
        with patch.object(slack.workspace, "new_id", side_effect=["U1002", "C1006"]):  # as they were then
            ada, general = await slack.add_user("Ada"), await slack.add_channel("general")
        question, request = json.loads((RELEASE / "slack.json").read_text())
        slack.inject(general, question)
        slack.inject(thread := Room(general.channel, question["ts"]), request)
        async with Bot(tmp_path, slack, model, BOT_TOOLS=TOOLS, **released_data):
            assert (await slack.press(ada, slack.shown(thread)[0], "Approve")).text == "Approved."
            await answer_with(slack, thread, "all green, deployed")
    assert (tmp_path / "runs.txt").read_text() == "heron\n"
