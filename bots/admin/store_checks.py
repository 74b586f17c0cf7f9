"""What `doctor` checks of the store. Each check blocks."""

from contextlib import closing, suppress
from typing import Any

from bots.admin.damaged import damage_warning
from bots.findings import Doubt
from bots.rules import rules_path
from bots.settings import Settings, SetupError
from bots.storage import OLD_KEY_WARNING, configured_store, describe_space, has_room_for, require_rules_file
from memory.store import StoreFull, StoreUnavailable

LARGE_FILE_BYTES = 5 * 2**20  # A CSV file of 10 MB takes about this much in the store.


def check_store(settings: Settings) -> str:
    with closing(configured_store(settings)) as store:
        try:
            store.verify()
        except StoreUnavailable as error:
            raise SetupError(f"{error}.") from None
        try:
            space = store.space()
            store.check_writes()
            needs_encrypting = store.needs_encrypting()
            damage = damage_warning(store)
            require_rules_file(store, rules_path(settings))
        except StoreFull as error:
            raise SetupError(f"It takes no writes, with {describe_space(space)}: {error}.") from None
        except StoreUnavailable as error:
            raise SetupError(f"It takes no writes: {error}. Check its free space and permissions.") from None
    encryption = "encrypted" if store.is_encrypted else "not encrypted (BOT_ENCRYPTION_KEY)"
    found = f"{store.location}, {encryption}; {describe_space(space)}"
    if not has_room_for(LARGE_FILE_BYTES, space):
        raise Doubt(f"{found}. That is too full for large files. Enlarge it, or set BOT_RETENTION_DAYS.")
    if damage:
        raise Doubt(f"{found}. {damage}")
    if needs_encrypting:
        raise Doubt(f"{found}. {OLD_KEY_WARNING}")
    return found


def _ask_redis(settings: Settings, *command: str) -> dict[str, Any]:
    """Run a Redis command. The result is empty if the host forbids it."""
    from redis import Redis, ResponseError

    from memory.store.redis import connection_options

    options = connection_options(settings.redis_url.get_secret_value(), settings.redis_verify_tls)
    client: Any = Redis.from_url(decode_responses=True, **options)
    with client, suppress(ResponseError):
        return dict(client.execute_command(*command))
    return {}


def check_persistence(settings: Settings) -> str:
    fix = "Set `appendonly yes` in redis.conf, or choose a plan with persistence."
    appends = _ask_redis(settings, "INFO", "persistence").get("aof_enabled")
    if appends:
        return "the append-only file is on"
    snapshots = _ask_redis(settings, "CONFIG GET", "save").get("save")
    if appends is None or snapshots is None:
        raise Doubt("The server does not tell whether it keeps data on disk. Ask its host.")
    if snapshots:
        raise Doubt(f"It only takes snapshots, so a crash loses the latest messages. {fix}")
    raise SetupError(f"It keeps nothing on disk, so a restart loses all memory. {fix}")


def check_eviction(settings: Settings) -> str:
    fix = "Set `maxmemory-policy noeviction`."
    policy = _ask_redis(settings, "INFO", "memory").get("maxmemory_policy", "not told")
    if policy.startswith("allkeys"):
        raise SetupError(f"With {policy}, a full Redis silently drops conversations. {fix}")
    if policy != "noeviction":
        raise Doubt(f"The policy is {policy}, so a full Redis may drop queued work. {fix}")
    return "noeviction"
