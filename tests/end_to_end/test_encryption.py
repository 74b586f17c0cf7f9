"""An operator encrypts what release 0.1 stored, changes the key, and restores a backup."""

import shutil
from contextlib import closing

import pytest

from bots.admin.backup import backup, restore
from bots.admin.encrypt import run_encrypt
from bots.settings import Settings, SetupError
from bots.storage import configured_store, single_bot_lock
from memory.store import Record, open_store
from tests.doubles.bot import Bot
from tests.doubles.model import ModelDouble
from tests.end_to_end.remembering import mind
from tests.end_to_end.test_format import RELEASE

KEY, NEW_KEY = "the first key of ours", "the second key of ours"
# Not short words, which turn up in Base64 by chance.
WORDS = ("keeps bees", "brews cider", "Owls nap", "renew the", "ship it", "榅桲", "quarterly", "walnut", KEY)
NOTE = Record("notes", "1", '"walnut"', 1, 2e9)


def readable(*paths):
    data = b"".join(path.read_bytes() for path in paths if path.is_file())
    return [word for word in WORDS if word.encode() in data]


async def test_plain_data_works_with_a_key_until_one_command_leaves_no_word_of_it(tmp_path):
    async with ModelDouble(mind) as model:
        bot = Bot(tmp_path, model, BOT_ENCRYPTION_KEY=KEY)
        bot.data_dir.mkdir()
        shutil.copy(RELEASE / "twiceshy.db", bot.data_dir)
        assert readable(*bot.data_dir.iterdir()) == list(WORDS[:-2])
        chat = await bot.run("chat", stdin="remember Likes walnut")
    assert "Kept" in chat.stdout and "twiceshy memory encrypt" in chat.stderr
    # Overdue upkeep may have rewritten, and so encrypted, some of the old records during the chat.
    plain = readable(*bot.data_dir.iterdir())
    assert "renew the" in plain and "walnut" not in plain and KEY not in plain
    (bot.data_dir / "search.db-wal").write_text("an index that says who brews cider")

    assert "Encrypted" in (await bot.run("memory", "encrypt")).stdout
    assert (await bot.run("memory", "backup", "saved")).returncode == 0
    assert readable(tmp_path / "saved", *bot.data_dir.iterdir()) == []

    before, bot.env["BOT_ENCRYPTION_KEY"] = (bot.data_dir / "twiceshy.db").read_bytes(), NEW_KEY
    refused = await bot.run("memory", "encrypt")
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1) and "not the key" in refused.stderr
    assert (bot.data_dir / "twiceshy.db").read_bytes() == before

    run_encrypt(Settings(bot_data_dir=bot.data_dir, bot_encryption_key=NEW_KEY, bot_old_encryption_key=KEY))
    with closing(open_store(bot.data_dir, key=NEW_KEY)) as store:
        held = str(list(store.dump()))
    assert [word for word in WORDS if word not in held] == [KEY]


def test_encrypting_needs_a_key_and_a_stopped_bot(tmp_path):
    with pytest.raises(SetupError, match="Set BOT_ENCRYPTION_KEY"):
        run_encrypt(Settings(bot_data_dir=tmp_path))
    settings = Settings(bot_data_dir=tmp_path, bot_encryption_key=KEY)
    with single_bot_lock(settings), pytest.raises(SetupError, match="Stop the bot"):
        run_encrypt(settings)
    assert KEY in settings.credentials()


def test_a_backup_opens_with_its_key_only_and_a_wrong_try_binds_no_store(tmp_path, store_options):
    with closing(open_store(tmp_path / "source", key=KEY)) as source:
        source.commit([NOTE], {})
        backup(source, saved := tmp_path / "saved", KEY)

    def load(key, old_key=""):
        settings = Settings(
            bot_data_dir=store_options.get("data_dir", tmp_path),
            redis_url=store_options.get("redis_url", ""),
            bot_encryption_key=key,
            bot_old_encryption_key=old_key,
        )
        with closing(configured_store(settings)) as store:
            restore(settings, store, saved, replace=False)
            assert not store.needs_encrypting()
            return list(store.dump("notes"))

    for key, fix in (("", "Set BOT_ENCRYPTION_KEY"), ("a key with a typo in it", "BOT_OLD_ENCRYPTION_KEY")):
        with pytest.raises(SetupError, match=fix):
            load(key)
    assert load(NEW_KEY, old_key=KEY) == [NOTE]
