"""The store and the embedder, as the settings describe them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from filelock import FileLock, Timeout

from bots.settings import Settings, SetupError
from memory.index import Embedder, Index
from memory.store import (
    DATABASE,
    META,
    NewerFormat,
    Store,
    StoreUnavailable,
    WrongKey,
    open_backend,
    open_store,
)
from memory.store.guarded import GuardedStore

# A bot, or `doctor`, writes these without holding anything of anyone's.
BOOKKEEPING = (META.name, "due/upkeep", "watches")
HALF_ENCRYPTED = "Older records are not under this key yet. Stop the bot, and run `twiceshy memory encrypt`."


def configured_store(settings: Settings, *, changes_key: bool = False) -> GuardedStore:
    redis_url = settings.redis_url.get_secret_value()
    try:
        return open_store(
            settings.bot_data_dir,
            redis_url,
            verify_tls=settings.redis_verify_tls,
            key=settings.bot_encryption_key.get_secret_value(),
            old_key=settings.bot_old_encryption_key.get_secret_value() if changes_key else "",
        )
    except (NewerFormat, WrongKey) as error:
        raise SetupError(str(error)) from None
    except (StoreUnavailable, ValueError) as error:
        setting = "REDIS_URL" if redis_url else "BOT_DATA_DIR"
        raise SetupError(f"Cannot open the store: {str(error).rstrip('.')}. Check {setting}.") from None


def is_unused(settings: Settings) -> bool:
    """Whether the store has no data and no key yet. This changes nothing in it. False if it is away."""
    url, file = settings.redis_url.get_secret_value(), settings.bot_data_dir / DATABASE
    if not (url or file.exists()):
        return True
    with (
        suppress(StoreUnavailable),
        closing(open_backend(file.parent, url, verify_tls=settings.redis_verify_tls)) as store,
    ):
        return not holds_data(store)
    return False


def holds_data(store: Store) -> bool:
    return any(record.bucket not in BOOKKEEPING for record in store.dump())


def configured_index(settings: Settings) -> Index:
    return Index(
        Embedder(
            settings.bot_embedder, settings.bot_embedder_url, settings.bot_embedder_api_key.get_secret_value()
        )
    )


@contextmanager
def only_bot(
    settings: Settings, fix: str = "Stop it first, or use Redis (REDIS_URL) to run several."
) -> Iterator[None]:
    """Held for as long as a bot runs on embedded data."""
    try:
        lock = FileLock(settings.bot_data_dir / "bot.lock").acquire(timeout=1)
    except Timeout:
        raise SetupError(f"Another twiceshy is running on {settings.bot_data_dir}. {fix}") from None
    with lock:
        yield
