"""The store and the embedder, as the settings describe them."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bots.settings import Settings, SetupError
from memory.index import Embedder, Index
from memory.store import (
    DATABASE_FILE,
    META,
    NewerFormat,
    Record,
    Space,
    Store,
    StoreUnavailable,
    WrongKey,
    open_backend,
    open_store,
)
from memory.store.guarded import GuardedStore

# The bot and `doctor` write these buckets even when nobody has stored anything.
BOOKKEEPING_BUCKETS = (META.name, "due/upkeep", "watches", "identities")
HAS_RULES_KEY = "has-rules"  # This key of META is set while the bot runs with rules.
MAX_RESERVE_BYTES = 50 * 2**20
OLD_KEY_WARNING = "Older records are not under this key yet. Stop the bot, and run `twiceshy memory encrypt`."


def configured_store(
    settings: Settings, *, changes_key: bool = False, wrap: Callable[[Store], Store] = lambda backend: backend
) -> GuardedStore:
    redis_url = settings.redis_url.get_secret_value()
    try:
        return open_store(
            settings.bot_data_dir,
            redis_url,
            verify_tls=settings.redis_verify_tls,
            key=settings.bot_encryption_key.get_secret_value(),
            old_key=settings.bot_old_encryption_key.get_secret_value() if changes_key else "",
            wrap=wrap,
        )
    except (NewerFormat, WrongKey) as error:
        raise SetupError(str(error)) from None
    except (StoreUnavailable, ValueError) as error:
        setting = "REDIS_URL" if redis_url else "BOT_DATA_DIR"
        raise SetupError(f"Cannot open the store: {str(error).rstrip('.')}. Check {setting}.") from None


def is_unused(settings: Settings) -> bool:
    """Whether the store has no data and no key yet. It only reads, and gives False if the store is down."""
    url, file = settings.redis_url.get_secret_value(), settings.bot_data_dir / DATABASE_FILE
    if not (url or file.exists()):
        return True
    with (
        suppress(StoreUnavailable),
        closing(open_backend(file.parent, url, verify_tls=settings.redis_verify_tls)) as store,
    ):
        return not holds_data(store)
    return False


def holds_data(store: Store) -> bool:
    return any(record.bucket not in BOOKKEEPING_BUCKETS for record in store.dump())


def has_room_for(size: int, space: Space) -> bool:
    """Whether a file of this size leaves a reserve for conversations: a fifth of the store, up to 50 MB.

    Redis takes the write that passes its limit and refuses all later ones, so trying it would be too late.
    The size counts twice, because a commit needs a second copy for a moment.
    """
    if space.free is None:
        return True
    return space.free - 2 * size >= min((space.used + space.free) // 5, MAX_RESERVE_BYTES)


def describe_space(space: Space) -> str:
    used = f"{space.used / 2**20:,.1f} MB used"
    if space.free is None:
        return f"{used}, with no limit known"
    return f"{used}, {space.free / 2**20:,.1f} MB free ({space.used / (space.used + space.free):.0%} full)"


def require_rules_file(store: Store, path: Path | None) -> None:
    """Refuse to start without a rules file on a store that has run with rules.

    A file that was not mounted, or a start in another folder, would otherwise open the bot to everyone.
    """
    if path is None and store.get(META.name, HAS_RULES_KEY):
        raise SetupError(
            f"This store has run with rules, but there is no twiceshy.toml in {Path.cwd()}. Put it there, or "
            "name it in BOT_CONFIG. To run without rules, start once with an empty twiceshy.toml."
        )


def note_rules(store: Store, *, has_rules: bool) -> None:
    store.commit([Record(META.name, HAS_RULES_KEY, "1" if has_rules else None)], {})


def configured_index(settings: Settings) -> Index:
    key = settings.bot_embedder_api_key.get_secret_value()
    return Index(Embedder(settings.bot_embedder, settings.bot_embedder_url, key))


@contextmanager
def single_bot_lock(
    settings: Settings, fix: str = "Stop it first, or use Redis (REDIS_URL) to run several."
) -> Iterator[None]:
    """Hold the lock that lets only one bot at a time run on a SQLite store."""
    try:
        lock = FileLock(settings.bot_data_dir / "bot.lock").acquire(timeout=1)
    except Timeout:
        raise SetupError(f"Another twiceshy is running on {settings.bot_data_dir}. {fix}") from None
    with lock:
        yield
