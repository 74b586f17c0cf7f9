"""`twiceshy memory encrypt`: puts all data, plain or under an old key, under BOT_ENCRYPTION_KEY."""

import sys
from contextlib import closing, nullcontext

import bots.app  # noqa: F401  # The features declare how to repair their damaged records.
from bots.admin.backup import delete_search_index
from bots.admin.damaged import damage_warning
from bots.settings import Settings, SetupError
from bots.storage import configured_store, single_bot_lock
from memory.store import StoreUnavailable

NO_KEY_ERROR = (
    "Set BOT_ENCRYPTION_KEY first, and keep a copy: without it the data is lost. "
    "`openssl rand -hex 32` makes one."
)
REDIS_FILES_WARNING = "Redis's files hold the old text until it has rewritten them (BGREWRITEAOF, BGSAVE)."


def run_encrypt(settings: Settings) -> int:
    if not settings.bot_encryption_key:
        raise SetupError(NO_KEY_ERROR)
    with (
        nullcontext() if settings.redis_url else single_bot_lock(settings, "Stop the bot first."),
        closing(configured_store(settings, changes_key=True)) as store,
    ):
        delete_search_index(settings)
        try:
            count = store.encrypt_all()
        except StoreUnavailable as error:
            raise SetupError(f"Not finished, and nothing is lost: {error}.") from None
        if warning := damage_warning(store):
            print(warning, file=sys.stderr)
    print(f"Encrypted {count} records in {store.location}.")
    if not store.is_embedded:
        print(REDIS_FILES_WARNING)
    print("Earlier backups stay as they were: make a new one, and delete them.")
    if settings.bot_old_encryption_key:
        print("BOT_OLD_ENCRYPTION_KEY is now needed only for those.")
    return 0
