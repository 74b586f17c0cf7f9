from contextlib import closing

from bots.admin.evaluation.isolation import isolated_store
from bots.features.mcp.accounts.records import ACCOUNTS, SECRETS, SHARED_OWNER
from bots.settings import Settings
from bots.storage import configured_store
from memory.store import Record


def test_no_sign_in_can_be_read_not_even_the_shared_one(tmp_path):
    settings = Settings(bot_data_dir=tmp_path, bot_encryption_key="a key that is long enough")
    names = [each.of(owner).name for each in (SECRETS, ACCOUNTS) for owner in (SHARED_OWNER, "discord:1")]
    with closing(configured_store(settings)) as live:
        live.commit([Record(name, "mail", "1") for name in [*names, "saved-answers"]], {})
        with closing(isolated_store(settings)) as isolated:
            assert [each.bucket for each in isolated.dump() if each.key == "mail"] == ["saved-answers"]
