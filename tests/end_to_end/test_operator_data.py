"""Memory in the terminal, and moving it between stores."""

import json
import stat

import pytest

from bots.admin.backup import backup, restore
from bots.settings import Settings, SetupError
from memory.store import Record, open_store
from tests.doubles.bot import Bot
from tests.doubles.model import ModelDouble
from tests.end_to_end.remembering import mind
from tests.end_to_end.world import is_turn


async def test_the_terminals_memory_moves_to_redis_and_back_and_is_erased(tmp_path, redis_url):
    async with ModelDouble(mind) as model:
        bot = Bot(tmp_path, model)

        async def run(*args, lines=()):
            done = await bot.run(*args, stdin="\n".join(lines))
            assert done.returncode == 0, done.stderr
            return done.stdout

        said = await run("chat", lines=["remember Grows 榅桲 quinces", "topic is walnut", "/memory show"])
        assert "for the first time" in said and "2 turns" in said and "Forget " in said
        await run("memory", "backup", "first")
        bot.env["REDIS_URL"] = redis_url
        await run("memory", "restore", "first")
        await run("chat", lines=["and now?", "/memory clear", "topic is hazel"])
        before, after = [each.text for each in model.requests if is_turn(each)][-2:]
        assert "walnut" in before and "walnut" not in after and "榅桲" in after
        await run("memory", "backup", "second")
        bot.env["REDIS_URL"] = None
        await run("memory", "restore", "second", "--replace")
        assert b"walnut" not in b"".join(path.read_bytes() for path in bot.data_dir.iterdir())

        said = await run("chat", lines=["/memory export", "/memory erase", "/memory erase confirm"])
    assert "cannot be undone" in said and "Erased" in said
    export = json.loads((tmp_path / "twiceshy-export.json").read_text("utf-8"))
    assert [fact["text"] for fact in export["facts"]] == ["Grows 榅桲 quinces"]
    assert export["conversations"][0]["turns"][0]["answer"] == "re topic is hazel"
    left = b"".join(path.read_bytes() for path in bot.data_dir.iterdir())
    assert b"quinces" not in left and b"hazel" not in left


@pytest.fixture
def saved(tmp_path):
    store = open_store(tmp_path / "source")
    store.commit([Record("history/a", "1", '"é\u2028\\n"', 1.5, 2.5), Record("history/a", "2", "2")], {})
    backup(store, tmp_path / "saved")
    yield store, tmp_path / "saved"
    store.close()


def load(store, path, replace=False):
    return restore(Settings(bot_data_dir=path.parent), store, path, replace=replace)


def test_a_backup_is_private_and_survives_windows(saved, store):
    source, path = saved
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    load(store, path)
    assert sorted(store.dump()) == sorted(source.dump())
    with pytest.raises(SetupError, match="already holds data"):
        load(store, path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "damaged"),
        (lambda data: data[:-5], "damaged"),
        (lambda data: data.replace(b'"2","2"', b'"2","{"'), "damaged"),
        (lambda data: b"\n".join(data.split(b"\n")[:2]), "incomplete"),
        (lambda data: data.decode().encode("utf-16"), "not UTF-8"),
        (lambda data: data.replace(b'backup":', b'backup":99'), "newer release"),
    ],
)
def test_a_bad_backup_changes_nothing(saved, damage, cause):
    store, path = saved
    before = list(store.dump())
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(SetupError, match=cause):
        load(store, path, replace=True)
    assert list(store.dump()) == before


def test_an_empty_store_does_not_replace_a_backup(saved, store):
    before = saved[1].read_bytes()
    with pytest.raises(SetupError, match="BOT_DATA_DIR"):
        backup(store, saved[1])
    assert saved[1].read_bytes() == before


@pytest.mark.parametrize("name", ["source", "source/twiceshy.db", "source/twiceshy.db-wal", "no/such/folder"])
def test_a_backup_is_not_written_over_the_database(saved, tmp_path, name):
    with pytest.raises(SetupError):
        backup(saved[0], tmp_path / name)
