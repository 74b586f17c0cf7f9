"""Keeps the log's audit lines in the store, for BOT_AUDIT_DAYS."""

import asyncio
import secrets
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

from bots import clock, logs
from bots.jobs.write_behind import WriteBehind
from bots.sessions.records import RecordKind
from bots.turns.feature import Core, Feature
from memory.store import Bucket, Store, Transaction


@dataclass(frozen=True)
class AuditLine:
    time: str
    who: str
    where: str
    what: str
    outcome: str


AUDIT = Bucket("audit", AuditLine)  # Each UTC day has its own bucket, with keys that sort by time.


def lines_since(store: Store, first_day: str = "") -> list[AuditLine]:
    """This scans the store, so call it in a thread."""
    return sorted((line for _, _, line in AUDIT.scan(store, first_day)), key=lambda line: line.time)


class AuditTrail:
    def __init__(self, core: Core) -> None:
        self._store = core.store
        self._seconds = core.settings.bot_audit_days * clock.DAY
        self.pending = WriteBehind(self._write)

    def start(self) -> None:
        if self._seconds:
            logs.audit_listeners.append(self._queue_line)

    def _queue_line(self, who: str, where: str, what: str, outcome: str) -> None:
        now = datetime.fromtimestamp(clock.now(), UTC).isoformat(timespec="microseconds")
        self.pending.add((f"{now} {secrets.token_hex(4)}", AuditLine(now, who, where, what, outcome)))

    def _write(self, lines: list[tuple[str, AuditLine]]) -> None:
        def write(tx: Transaction) -> None:
            for key, line in lines:
                tx.put(AUDIT.of(line.time[:10]), key, line, expires=clock.now() + self._seconds)

        self._store.transact(write)


def feature(core: Core) -> Feature:
    trail = AuditTrail(core)

    async def export(person: str) -> dict[str, object]:
        await trail.pending.flush()
        lines = await asyncio.to_thread(lines_since, core.store)
        return {"audit": [asdict(line) for line in lines if line.who == person]}

    return Feature(
        records=[
            RecordKind(
                buckets=(AUDIT,),
                holds="who ran, approved or erased what: ids only, so an erase leaves them",
                lasts="`BOT_AUDIT_DAYS`",
                export=export,
                erase=None,
            )
        ],
        start=lambda role: trail.start(),
        close=trail.pending.flush,
    )
