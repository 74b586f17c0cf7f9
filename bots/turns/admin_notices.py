"""Tells the admins something once, by DM, however many processes notice it."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from bots import clock
from bots.chat import Card, Place, Platform, PlatformRefused
from bots.chat.cleaning import clean
from bots.i18n import speaking, tr
from bots.jobs.queue import Job, JobQueue
from bots.jobs.scheduler import Lease
from bots.sessions.records import bookkeeping
from bots.settings import Settings
from memory.store import Bucket, Store, Transaction

JOB_KIND = "tell-admins"
QUIET_SECONDS = 32 * clock.DAY  # A topic is raised at most once in this time.


@dataclass(frozen=True)
class Notice:
    sentence: str
    values: dict[str, str]


NOTICES = Bucket("admin-notices", Notice)  # A key is the digest of a topic.
RECORDS = bookkeeping(NOTICES, holds="what the admins have been warned of", lasts="32 days")


@dataclass
class AdminNotices:
    """The admins here are those in BOT_ADMINS, and the owner of a Discord application."""

    settings: Settings
    store: Store
    jobs: JobQueue
    platforms: Mapping[str, Platform]
    credentials: Sequence[str]

    def tell_once(self, tx: Transaction, topic: str, sentence: str, /, **values: object) -> None:
        """Queue a DM to each admin, unless they have been told of this topic.

        `sentence` is Markdown that is marked `translatable`, and `values` fill in its placeholders.
        """
        key, platforms = _key(topic), self.platforms.keys() - {"terminal"}
        if not platforms or tx.get(NOTICES, key) is not None:
            return
        texts = {name: clean(str(value), self.credentials) for name, value in values.items()}
        tx.put(NOTICES, key, Notice(sentence, texts), expires=clock.now() + QUIET_SECONDS)
        for platform in platforms:
            self.jobs.schedule(tx, Job(platform, JOB_KIND, key))

    def resolve(self, tx: Transaction, topic: str) -> None:
        """Note that the trouble is over, so that the admins are told if it comes back."""
        if tx.get(NOTICES, _key(topic)):
            tx.delete(NOTICES, _key(topic))

    async def send(self, lease: Lease) -> None:
        notice = await self.store.atransact(lambda tx: tx.get(NOTICES, lease.job.subject))
        if notice is None:
            return
        platform = self.platforms[lease.job.queue]
        # The place has no workspace, because the notice is the whole bot's.
        place = Place(platform.name, "", "", "")
        with speaking(self.settings.bot_language):
            card = Card(tr(notice.sentence, **notice.values))
        with suppress(PlatformRefused):
            for admin in await platform.access.people(place, [*self.settings.bot_admins, platform.owner]):
                with suppress(PlatformRefused):
                    await platform.writer.send_dm(admin, card)


def _key(topic: str) -> str:
    """A topic may name a path or an address, and keys are not encrypted."""
    return hashlib.sha256(topic.encode(errors="replace")).hexdigest()[:32]
