"""The store, and the memories that live in it, as the settings describe them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from filelock import FileLock, Timeout

from bots import metrics
from bots.settings import Settings, SetupError
from memory import MemoryGatekeeper
from memory.facts.facts import Facts
from memory.index import Embedder, Index
from memory.store import NewerFormat, Store, StoreUnavailable, open_store


@dataclass(frozen=True)
class Memories:
    store: Store
    facts: Facts
    gate: MemoryGatekeeper


def configured_store(settings: Settings) -> Store:
    redis_url = settings.redis_url.get_secret_value()
    try:
        return open_store(settings.bot_data_dir, redis_url, verify_tls=settings.redis_verify_tls)
    except NewerFormat as error:
        raise SetupError(str(error)) from None
    except (StoreUnavailable, ValueError) as error:
        setting = "REDIS_URL" if redis_url else "BOT_DATA_DIR"
        raise SetupError(f"Cannot open the store: {str(error).rstrip('.')}. Check {setting}.") from None


def configured_index(settings: Settings) -> Index:
    return Index(
        Embedder(
            settings.bot_embedder, settings.bot_embedder_url, settings.bot_embedder_api_key.get_secret_value()
        )
    )


def open_memories(settings: Settings, credentials: list[str]) -> Memories:
    store, index = configured_store(settings), configured_index(settings)
    gate = MemoryGatekeeper(
        settings.bot_agent_id,
        settings.bot_block_threshold,
        store=store,
        exempt=settings.bot_gate_exempt,
        log_only=settings.bot_gate_log_only,
        index=index,
        secrets=credentials,
        on_verdict=lambda tool, verdict: metrics.VERDICTS.labels(verdict).inc(),
    )
    return Memories(
        store, Facts(store, index, retention_days=settings.bot_retention_days, secrets=credentials), gate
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
