"""Data that the real command wrote in formats 1 and 2. Every later release must open it."""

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
from memory.store.damage import DAMAGED
from tests.doubles.bot import Bot
from tests.doubles.chat import Room
from tests.doubles.model import ModelDouble, call
from tests.doubles.server import eventually
from tests.doubles.slack import SlackDouble
from tests.end_to_end.control import answer_with
from tests.end_to_end.probes import idle, texts
from tests.end_to_end.world import TOOLS, said
from tests.memory.store.schemas import buckets

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
RELEASE = FORMAT_1.with_name("release-0.1")  # every bucket filled; its record.py says how
PLAIN_2, ENCRYPTED_2 = (FORMAT_1.with_name("release-0.2") / name for name in ("plain", "encrypted"))
KEYS = {RELEASE: "", PLAIN_2: "", ENCRYPTED_2: "the key of release 0.2"}
BUCKETS_FILLED = {RELEASE: 36, PLAIN_2: 40, ENCRYPTED_2: 42}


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


@pytest.fixture(params=KEYS, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def released_data(release, store_options, tmp_path, request):
    """Put the release's data in place, and return the settings that open it."""
    (data := tmp_path / "data").mkdir()
    for file in release.glob("*.db" if "data_dir" in store_options else "search.db"):
        shutil.copy(file, data)
    if "data_dir" in store_options:
        return {"BOT_ENCRYPTION_KEY": KEYS[release]}
    redis, keys = request.getfixturevalue("redis_server"), json.loads((release / "redis.json").read_text())
    for name, members in keys["hash"].items():
        redis.client.hset(name, mapping=members)
    for name, members in keys["zset"].items():
        redis.client.zadd(name, members)
    return redis.env | {"BOT_ENCRYPTION_KEY": KEYS[release]}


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


def written_by(release):
    file = release / ("records.jsonl" if KEYS[release] else "backup.jsonl")
    return [Record(*json.loads(line)) for line in file.read_text("utf-8").splitlines() if line[0] == "["]


def assert_is_whole(store, release):
    known, filled, stored = buckets(), set(), {record[:2]: record for record in store.dump()}
    for old in written_by(release):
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
    assert len(filled) == BUCKETS_FILLED[release] and not store.count(DAMAGED.name)
    assert store.get(META.name, "format") == str(FORMAT_VERSION)


def test_every_field_that_a_release_stored_opens_and_takes_a_new_key(release, released_data, store_options):
    with closing(open_store(**store_options, key=KEYS[release])) as store:
        assert_is_whole(store, release)
    with closing(open_store(**store_options, key="a key of some length", old_key=KEYS[release])) as store:
        store.encrypt_all()
        assert_is_whole(store, release)


def test_every_field_of_a_released_backup_is_restored(release, store_options, tmp_path):
    settings = Settings(bot_data_dir=tmp_path, bot_encryption_key=KEYS[release])
    with closing(open_store(**store_options, key=KEYS[release])) as store:
        restore(settings, store, release / "backup.jsonl", replace=False)
        assert_is_whole(store, release)


def script(request):
    if "disk" in said(request) and not request.tool_results:
        return call("search", query="rotate the journal")
    return ", ".join(request.tool_results)


@pytest.mark.parametrize(
    ("release", "store_options"),
    [(RELEASE, "sqlite"), (RELEASE, "redis"), (ENCRYPTED_2, "sqlite"), (PLAIN_2, "redis")],
    indirect=True,
    ids=lambda each: Path(each).name,
)
async def test_an_old_button_approves_a_parked_turn_and_an_old_index_is_searched(
    release, released_data, tmp_path
):
    has_index = (release / "search.db").exists()
    (tmp_path / "runbooks").mkdir()
    (tmp_path / "runbooks" / "disk.md").write_text("# Disk full\nRotate the journal.")
    settings = released_data | {"BOT_TOOLS": TOOLS, "BOT_DOCS": "runbooks" if has_index else None}
    async with SlackDouble() as slack, ModelDouble(script) as model:
        with patch.object(slack.workspace, "new_id", side_effect=["U1002", "C1006"]):  # as they were then
            ada, general = await slack.add_user("Ada"), await slack.add_channel("general")
        question, request = json.loads((release / "slack.json").read_text())
        slack.inject(general, question)
        slack.inject(thread := Room(general.channel, question["ts"]), request)
        async with Bot(tmp_path, slack, model, **settings):
            assert (await slack.press(ada, slack.shown(thread)[0], "Approve")).text == "Approved."
            await answer_with(slack, thread, "all green, deployed")
            if has_index:
                assert "Rotate the journal" in (await slack.ask(ada, general, "the disk?")).text
    assert (tmp_path / "runs.txt").read_text() == "heron\n"


@pytest.mark.parametrize(("release", "store_options"), [(PLAIN_2, "sqlite")], indirect=True)
async def test_an_erase_reaches_an_old_index_before_the_bot_has_run(released_data, tmp_path):
    def holds_bens_words():
        return b"walnut" in b"".join(file.read_bytes() for file in (tmp_path / "data").iterdir())

    assert holds_bens_words()
    assert (await Bot(tmp_path).run("memory", "erase", "Ben", "--yes")).returncode == 0
    assert not holds_bens_words()
