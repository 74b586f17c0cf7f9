"""The kinds of record that the core stores."""

from dataclasses import asdict
from functools import partial
from typing import Any

from bots import clock
from bots.jobs.queue import JOBS, JobQueue
from bots.sessions import forgetting, repairs  # noqa: F401  # Importing the repairs declares them.
from bots.sessions.expiry import Expiry
from bots.sessions.forgetting import QUOTED_IN
from bots.sessions.gaps import CAUGHT_UP, EARLY_REPLIES, WATCHES
from bots.sessions.inbox import INBOX, SEEN
from bots.sessions.journal import ATTEMPTS
from bots.sessions.rate_limit import NOTICE_TIMES, RECENT
from bots.sessions.records import RecordKind, Records, bookkeeping
from bots.sessions.relocation import SessionRelocation
from bots.sessions.session import ERASED, OLDEST, SESSIONS, SPOKE_IN, Session, sessions_of
from memory.history import SUMMARIES, TURNS, UNMINED_TURNS, read_turns
from memory.store import META, Store, Transaction

INDEXED = ""  # This key of OLDEST is set once the sessions of release 0.1 have been added to that index.


def core_records(store: Store, jobs: JobQueue, records: Records, expiry: Expiry) -> list[RecordKind]:
    async def export(person: str) -> dict[str, object]:
        profiles = await store.atransact(lambda tx: tx.read(SPOKE_IN.of(person)))
        sessions = await store.atransact(lambda tx: sessions_of(tx, person))
        exported = [await store.atransact(partial(_conversation, records, each, person)) for each in sessions]
        return {"profile": next(map(asdict, profiles.values()), None), "conversations": exported}

    def erase_in(session_id: str, person: str, tx: Transaction) -> None:
        if session := tx.get(SESSIONS, session_id):
            forgetting.erase(tx, jobs, records, session, person)
        tx.delete(SPOKE_IN.of(person), session_id)

    async def erase(person: str) -> bool:
        found = await store.atransact(lambda tx: forgetting.withdraw_results(tx, person))
        while sessions := await store.atransact(lambda tx: list(tx.read(SPOKE_IN.of(person)))):
            found = True
            for session in sessions:
                await store.atransact(partial(erase_in, session, person))
        return found

    def expire_one(session_id: str, tx: Transaction) -> None:
        if session := tx.get(SESSIONS, session_id):
            expiry.apply(tx, session)
            session.set_oldest(tx, session.oldest_at)
        else:
            tx.delete(OLDEST, session_id)

    def correct_erase_times(tx: Transaction) -> None:
        """Reset erase times that a wrong clock put in the future, or the bot would ignore those people."""
        for person, at in tx.read(ERASED).items():
            if at > clock.now() + clock.TOLERANCE_SECONDS:
                tx.put(ERASED, person, clock.now())

    async def expire(now: float) -> None:
        await store.atransact(correct_erase_times)
        if expiry.shortest > now:
            return
        is_indexed = await store.atransact(lambda tx: tx.get(OLDEST, INDEXED))
        bucket, until = (OLDEST.name, now - expiry.shortest) if is_indexed else (SESSIONS.name, 0.0)
        for session in await store.offload(lambda: store.due(bucket, until, 10**9)):
            await store.atransact(partial(expire_one, session))
        await store.atransact(lambda tx: tx.put(OLDEST, INDEXED, True))

    return [
        RecordKind(
            buckets=(SESSIONS, OLDEST, SPOKE_IN, INBOX, ATTEMPTS, TURNS, UNMINED_TURNS, SUMMARIES),
            holds="conversations: who took part, waiting messages, the running turn, history and summary",
            lasts="until cleared, or past `BOT_SESSION_IDLE_SECONDS` or `BOT_RETENTION_DAYS`; an emptied "
            "session's own record 30 days more (longer if it has facts), and a cleared one's for good",
            export=export,
            erase=erase,
            expire=expire,
            relocate=SessionRelocation(store, jobs, records).run,
        ),
        bookkeeping(QUOTED_IN, holds="which replies quote a message", lasts="`BOT_RETENTION_DAYS`"),
        bookkeeping(SEEN, holds="ids of messages dealt with", lasts="`BOT_CATCH_UP_SECONDS` and two days"),
        bookkeeping(
            RECENT,
            NOTICE_TIMES,
            EARLY_REPLIES,
            holds="times of recent messages and notices",
            lasts="up to a day",
        ),
        bookkeeping(CAUGHT_UP, holds="how far catch-up has got", lasts="a day"),
        bookkeeping(JOBS, holds="work that is due, and its leases", lasts="until it is done"),
        bookkeeping(
            ERASED,
            WATCHES,
            META,
            holds="times of erases and of downtime; the format; whether there are rules",
            lasts="for good",
        ),
    ]


def _conversation(records: Records, session: Session, person: str, tx: Transaction) -> dict[str, Any]:
    # Answers, summaries and tool calls can hold others' words, so they are exported only from a person's DM.
    alone = session.place.kind == "dm" and session.people == {person}
    turns = [
        {
            "messages": [{"text": said.text, "at": said.at} for said in turn.said if said.person == person],
            **({"answer": turn.answer, "tool_details": turn.tool_details} if alone else {}),
        }
        for turn in read_turns(tx, session.id).values()
    ]
    summary, attempt = tx.get(SUMMARIES, session.id), tx.get(ATTEMPTS, session.id)
    waiting = [entry.to_said() for entry in tx.read(INBOX.of(session.id)).values()]
    return {
        "session": session.id,
        "is_dm": alone,
        "turns": [turn for turn in turns if turn["messages"]],
        "summary": summary.text if summary and alone else None,
        "waiting": [{"text": said.text, "at": said.at} for said in waiting if said.person == person],
        "scratchpad": [asdict(step) for step in attempt.steps] if attempt and alone else [],
        **{
            kind.export_as: [
                kind.exported(tx, session.id, key, each)
                for key, each in tx.read(kind.bucket.of(session.id)).items()
                if each.person == person
            ]
            for kind in records.session_kinds
        },
    }
