"""Whichever record is damaged, it is named and set aside, and the rest works."""

import re
from contextlib import closing

import pytest

from bots import clock
from bots.admin.backup import restore
from bots.admin.data import bare_core
from bots.app import add_features
from bots.features.privacy.personal_data import PersonalData
from bots.settings import Settings, SetupError
from memory.store import open_store
from memory.store.damage import DAMAGED
from tests.doubles.bot import Bot
from tests.doubles.model import call
from tests.end_to_end.control import answer_with, approval_in
from tests.end_to_end.test_format import ENCRYPTED_2, KEYS, written_by
from tests.end_to_end.world import echo, using
from tests.memory.store.test_damage import damage, set_aside

KEY = KEYS[ENCRYPTED_2]
SETTINGS = {"BOT_ENCRYPTION_KEY": KEY}
RECORDS = written_by(ENCRYPTED_2)
ADA, BEN = "slack:T1:U1002", "slack:T1:U1004"


def one_of_each_kind():
    theirs = [each for each in RECORDS if re.search(f"{ADA}|{BEN}|^document", each.bucket + each.value)]
    return {re.sub(r"/[^/]*:.*", "", each.bucket): each for each in theirs}.values()


def readable(store):
    return {
        each[:2] for each in store.dump() if re.search(f"{ADA}|{BEN}|^document", each.bucket + each.value)
    }


@pytest.mark.parametrize("removal", ["erase", "expiry"])
async def test_no_damaged_record_hides_sound_ones_from_an_erase_or_from_expiry(
    tmp_path, monkeypatch, removal
):
    core = bare_core(Settings(bot_data_dir=tmp_path, bot_encryption_key=KEY, bot_retention_days=1))
    add_features(core)
    personal, store, later = PersonalData(core), core.store, clock.now() + 400 * clock.DAY
    monkeypatch.setattr(store, "scrub", lambda: True)
    monkeypatch.setattr(clock, "now", lambda: later)

    async def left_after_removal():
        if removal == "expiry":
            for kind in filter(lambda kind: kind.expire, core.records.kinds):
                await kind.expire(later)
            store.purge(later)
        for person in (ADA, BEN) if removal == "erase" else ():
            assert (await personal.held_about(person))["person"] == person
            await personal.erase_person(person, by="operator", where="shell")
        return {(bucket, key) for bucket, key in readable(store) if bucket != DAMAGED.name}

    with closing(store):
        store.replace_all(RECORDS)
        usual = await left_after_removal()
        assert len(usual) < len(RECORDS) / 2
        left = {}
        for record in one_of_each_kind():
            store.replace_all(RECORDS)
            damage(store, *record[:2])
            left |= dict.fromkeys(await left_after_removal() - usual, record[:2])
    assert left == {}


async def test_each_data_command_names_the_record_and_works(tmp_path, store_options):
    bot = Bot(tmp_path, REDIS_URL=store_options.get("redis_url"), **SETTINGS)
    turns = [each[:2] for each in RECORDS if each.bucket.startswith("history/") and ADA in each.value]

    async def run(*arguments, damaged=None):
        if damaged:
            with closing(open_store(**store_options, key=KEY)) as store:
                store.commit([each for each in RECORDS if each[:2] == damaged], {})
                damage(store, *damaged)
        result = await bot.run("memory", *arguments)
        assert result.returncode == 0, result.stderr
        assert not damaged or " ".join(damaged) in result.stderr or "--replace" in arguments
        return result.stdout

    with closing(open_store(**store_options, key=KEY)) as store:
        store.replace_all(RECORDS)
    await run("backup", "saved", damaged=turns[0])
    await run("restore", "saved", "--replace", damaged=turns[1])
    await run("encrypt", damaged=turns[2])
    assert "could not read 2 damaged records" in await run("erase", "Ada", "--yes")
    assert (await run("damaged", "--delete")).count("history/") == 2
    with closing(open_store(**store_options, key=KEY)) as store:
        assert not set_aside(store) and "bees" not in str(list(store.dump()))
        assert "cider" in str(list(store.dump()))


@pytest.mark.parametrize("broken", [b"A", b'"', b"\xff"])
def test_a_damaged_line_of_a_backup_costs_only_its_record(tmp_path, broken):
    lines = (ENCRYPTED_2 / "backup.jsonl").read_bytes().splitlines(keepends=True)
    at = next(number for number, line in enumerate(lines) if line.startswith(b'["history/'))
    lines[at] = lines[at][:150] + broken * 4 + lines[at][154:]
    (saved := tmp_path / "saved").write_bytes(b"".join(lines))
    settings = Settings(bot_data_dir=tmp_path, bot_encryption_key=KEY)
    with closing(open_store(tmp_path, key=KEY)) as store:
        restore(settings, store, saved, replace=False)
        assert len(set_aside(store)) == 1
        assert len({each[:2] for each in RECORDS} - {each[:2] for each in store.dump()}) == 1
        with pytest.raises(SetupError, match=r"damaged in the record .* Nothing was changed"):
            restore(settings, store, saved, replace=True)


async def test_a_running_bot_answers_whichever_record_of_the_conversation_is_damaged(world):
    chat = world.slack
    ada = await chat.add_user("Ada")
    dm = await chat.dm(ada)

    def damage_one(kind):
        with closing(open_store(world.bot.data_dir, key=KEY)) as store:
            damage(store, *[each[:2] for each in store.dump(kind) if dm.channel in str(each[:2])][-1])

    world.model.script = echo
    await chat.ask(ada, dm, "the first quince")
    for kind in ("sessions", "spoke-in", "history"):
        damage_one(kind)
        await chat.say(ada, dm, f"after {kind}")
        await answer_with(chat, dm, f"after {kind}")
        assert "the first quince" in world.model.requests[-1].text
    for kind in ("attempts", "inbox"):
        world.model.script = using(call("deploy", label=kind))
        dm = await chat.dm(ada := await chat.add_user("Ada"))
        await chat.say(ada, dm, "deploy it")
        await approval_in(chat, dm)
        damage_one(kind)
        world.model.script = echo
        await chat.say(ada, dm, f"after {kind}")
        await answer_with(chat, dm, f"after {kind}")
        assert world.runs(kind) == 0
    # The next message overwrites a speaker's record without reading it.
    named = re.findall(r"the record (\w+)\b.* is damaged, and is set aside", world.bot.output)
    assert named == ["sessions", "history", "attempts", "inbox"] and "Traceback" not in world.bot.output
