"""The records that the store has set aside because they cannot be read."""

import math

from bots import clock
from bots.i18n import tr_plural, translatable
from bots.sessions.records import RecordKind
from bots.turns.feature import Core
from memory.store import Transaction
from memory.store.damage import DAMAGED, Damaged

ADMIN_NOTICE = translatable(
    "I found a damaged record in my store, and have set it aside. If it held a setting or a reminder, that "
    "has to be made again. `twiceshy memory damaged` names it."
)


def record_kind(core: Core) -> RecordKind:
    retention = core.settings.bot_retention_days * clock.DAY or math.inf

    async def export(person: str) -> dict[str, object]:
        count = await core.store.offload(lambda: core.store.count(DAMAGED.name))
        return {"unreadable_records_of_anyone": count} if count else {}

    async def erase(person: str) -> bool:
        """Delete those that are stored under the person's key. Whose words the others hold is unknown."""

        def delete_own(tx: Transaction) -> bool:
            own = [key for key, each in tx.read(DAMAGED).items() if _belongs_to(each, person)]
            for key in own:
                tx.delete(DAMAGED, key)
            return bool(own)

        return await core.store.atransact(delete_own)

    def expire_and_report(tx: Transaction, now: float) -> None:
        for key, each in (found := tx.read(DAMAGED)).items():
            if each.found_at < now - retention:
                tx.delete(DAMAGED, key)
        if found:
            core.admins.tell_once(
                tx, f"damaged {max(each.found_at for each in found.values())}", ADMIN_NOTICE
            )

    return RecordKind(
        buckets=(DAMAGED,),
        holds="damaged records, as they were found",
        lasts="until `twiceshy memory damaged --delete`, or past `BOT_RETENTION_DAYS`",
        export=export,
        erase=erase,
        expire=lambda now: core.store.atransact(lambda tx: expire_and_report(tx, now)),
    )


def _belongs_to(damaged: Damaged, person: str) -> bool:
    return person == damaged.key or damaged.bucket.endswith(f"/{person}")


def unread_warning(count: int) -> str:
    return tr_plural(
        "I could not read {count} damaged record, so it may still hold some of these words. "
        "The operator can remove it with `twiceshy memory damaged --delete`.",
        "I could not read {count} damaged records, so they may still hold some of these words. "
        "The operator can remove them with `twiceshy memory damaged --delete`.",
        count,
    )
