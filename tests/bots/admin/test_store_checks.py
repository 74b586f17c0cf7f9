from contextlib import closing

import pytest

from bots.admin.store_checks import check_store
from bots.findings import Doubt
from bots.settings import Settings, SetupError
from bots.storage import configured_store, note_rules
from memory.store import Record
from tests.doubles.redis_server import RedisServer


def test_a_file_that_is_damaged_in_the_middle_is_named_with_the_fix(tmp_path):
    settings = Settings(bot_data_dir=tmp_path)
    with closing(configured_store(settings)) as store:
        store.commit([Record("notes", str(n), f'"{"quince " * 100}"') for n in range(500)], {})
    with (tmp_path / "twiceshy.db").open("r+b") as file:
        file.seek(200_000)
        file.write(bytes(9000))
    with pytest.raises(SetupError, match=r"twiceshy\.db is damaged.* restore"):
        check_store(settings)


def test_it_shows_how_full_the_store_is(tmp_path):
    assert "MB free" in check_store(Settings(bot_data_dir=tmp_path))
    with RedisServer(tmp_path) as server:
        settings = Settings(redis_url=server.url)
        assert "with no limit known" in check_store(settings)
        server.client.config_set("maxmemory", "50mb")
        assert "% full" in check_store(settings)
        server.client.config_set("maxmemory", "10mb")
        with pytest.raises(Doubt, match="too full for large files"):
            check_store(settings)
        server.client.config_set("maxmemory", 1)
        with pytest.raises(SetupError, match=r"100% full.*Raise its maxmemory"):
            check_store(settings)


def test_it_misses_the_rules_as_a_start_would(tmp_path):
    settings = Settings(bot_data_dir=tmp_path)
    with closing(configured_store(settings)) as store:
        note_rules(store, has_rules=True)
    with pytest.raises(SetupError, match="has run with rules"):
        check_store(settings)
