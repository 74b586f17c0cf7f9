"""Reading what was said: a session, a channel, a link, and what the bot missed."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from bots.chat import Message, Person, Place, PlatformRefused, PlatformUnavailable
from bots.slack.api import Api, Json
from bots.slack.directory import Directory, is_shared
from bots.slack.incoming import SPOKEN, Incoming, thread_of

log = logging.getLogger(__name__)

LINK = re.compile(
    r"https://(?:[\w-]+\.)*slack(?:-gov)?\.com/archives/(?P<channel>[CDG][A-Z0-9]+)/p(\d{10})(\d{6})"
    r"(?:\S*?[?&]thread_ts=(?P<thread>\d+\.\d+))?"
)
MOST_THREADS = 20  # that one reading of a channel opens
MOST_LINKED = 100  # messages of a linked thread
MOST_MEMBERS = 100  # whose standing is checked before a link to another channel is read


class Reader:
    def __init__(self, api: Api, directory: Directory, incoming: Incoming) -> None:
        self._api, self._directory, self._incoming = api, directory, incoming

    async def session(self, place: Place, since: float, limit: int) -> list[Message]:
        if place.thread:
            raws = await self._thread(place.channel, place.thread, since)
        else:
            raws = [raw for raw in await self._top_level(place.channel, since) if _starts_thread(raw)]
        raws = [
            raw
            for raw in _after(raws, since)
            if self._incoming.is_from_another(raw) or raw["ts"] == place.thread
        ]
        if len(raws) > limit:
            raws = (raws[:1] + raws[len(raws) - limit + 1 :])[:limit]
        return list(await asyncio.gather(*(self._incoming.message(raw, place) for raw in raws)))

    async def missed(self, since: float, joined: Sequence[Place]) -> AsyncIterator[Message]:
        """A passing fault is raised only at the end, so that the caller can ask again."""
        types = "public_channel,private_channel,mpim,im"
        listing = self._api.pages("users.conversations", "channels", types=types, exclude_archived=True)
        shared = {channel["id"]: is_shared(channel) async for page in listing for channel in page}
        # First the channels, with no thread; reading one adds its active threads at the end.
        rooms = [
            (id, "") for id in dict.fromkeys([*(place.channel for place in joined), *shared]) if id in shared
        ]
        fault = None
        for channel, thread in rooms:
            try:
                if thread:
                    raws = [
                        raw for raw in await self._thread(channel, thread, since) if not _starts_thread(raw)
                    ]
                else:
                    raws = await self._top_level(channel, since)
                    known = [place.thread for place in joined if place.channel == channel and place.thread]
                    rooms += [(channel, thread) for thread in _active_threads(raws, since, known)]
                    raws = list(filter(_starts_thread, raws))
            except (PlatformRefused, PlatformUnavailable) as error:
                log.warning("Could not catch up on %s: %s", self._directory.session(channel, thread), error)
                fault = error if isinstance(error, PlatformUnavailable) else fault
                continue
            for raw in filter(self._incoming.is_from_another, _after(raws, since)):
                yield await self._message(raw, channel, shared[channel])
        if fault:
            raise fault

    async def channel(self, place: Place, since: float, limit: int) -> list[Message]:
        raws = await self._top_level(place.channel, since, enough=limit)
        for thread in _active_threads(raws, since)[:MOST_THREADS]:
            with suppress(PlatformRefused):  # deleted meanwhile
                raws += await self._thread(place.channel, thread, since)
        newest = _after(raws, since)[::-1][:limit][::-1]
        return list(
            await asyncio.gather(*(self._message(raw, place.channel, place.outsiders) for raw in newest))
        )

    async def link(self, place: Place, person: Person, url: str) -> list[Message]:
        if not (link := LINK.match(url.strip())):
            raise PlatformRefused("That is not a link to a Slack message. Use a message's “Copy link”.")
        channel, ts = link["channel"], f"{link[2]}.{link[3]}"
        if channel != place.channel and not await self._is_open_to_all(channel, place, person):
            raise PlatformRefused(
                "That message is in another conversation, which not everyone here is sure to have access to. "
                "Ask there, or paste its text."
            )
        raws = _after(await self._thread(channel, link["thread"] or ts, 0), 0)
        kept = {raw["ts"] for raw in raws[:1] + raws[-MOST_LINKED:]} | {ts}
        outsiders = await self._directory.has_outsiders(channel)
        return list(
            await asyncio.gather(*(self._message(r, channel, outsiders) for r in raws if r["ts"] in kept))
        )

    async def _is_open_to_all(self, channel: str, place: Place, person: Person) -> bool:
        """Every full member of the workspace may read a public channel. Nobody else is sure to."""
        if place.outsiders or person.standing != "member":
            return False
        with suppress(PlatformRefused):  # the same answer for a private channel as for none at all
            source = await self._directory.channel(channel, fresh=True)
            here = await self._directory.channel(place.channel, fresh=True)
            if (
                source.get("is_private", True)
                or source.get("is_im")
                or here.get("is_shared")
                or is_shared(here)
            ):
                return False
            listing = self._api.pages("conversations.members", "members", channel=place.channel)
            members: list[str] = []
            async for page in listing:
                if len(members := members + page) > MOST_MEMBERS:
                    return False
            people = await asyncio.gather(*map(self._directory.person, members))
            return all(each.standing in ("member", "bot") for each in people)
        return False

    async def _message(self, raw: Json, channel: str, outsiders: bool) -> Message:
        return await self._incoming.message(
            raw, self._directory.place(channel, thread_of(channel, raw), outsiders)
        )

    async def _top_level(self, channel: str, since: float, enough: float = float("inf")) -> list[Json]:
        """Back to `since`. The rest of that page comes too: it shows which older threads have news."""
        raws: list[Json] = []
        async for page in self._api.pages("conversations.history", "messages", channel=channel, limit=200):
            raws += page
            if len(raws) >= enough or (page and float(page[-1]["ts"]) <= since):
                break
        return raws

    async def _thread(self, channel: str, thread: str, since: float) -> list[Json]:
        oldest = f"{since:.6f}" if since > 0 else None
        pages = self._api.pages(
            "conversations.replies", "messages", channel=channel, ts=thread, oldest=oldest
        )
        return [raw async for page in pages for raw in page]


def _starts_thread(raw: Json) -> bool:
    """False for a reply, even one that was also sent to the channel."""
    return bool(raw.get("thread_ts", raw["ts"]) == raw["ts"])


def _after(raws: list[Json], since: float) -> list[Json]:
    """What was said after `since`, oldest first and once each: a thread's parent leads every page."""
    by_time = {float(raw["ts"]): raw for raw in raws if raw.get("subtype") in SPOKEN}
    return [by_time[at] for at in sorted(by_time) if at > since]


def _active_threads(top_level: list[Json], since: float, known: Sequence[str] = ()) -> list[str]:
    """Threads with replies after `since`, newest first; then the `known` ones too old to tell."""
    latest = {raw["thread_ts"]: float(raw["ts"]) for raw in reversed(top_level) if not _starts_thread(raw)}
    latest |= {raw["ts"]: float(raw.get("latest_reply", 0)) for raw in top_level if _starts_thread(raw)}
    active = sorted((ts for ts in latest if latest[ts] > since), key=latest.__getitem__, reverse=True)
    return active + [ts for ts in known if ts not in latest]
