"""A channel's messages as Slack gives them."""

import logging

from bots import clock
from bots.slack.api import Api, Json
from bots.slack.errors import GONE_CODES, SlackRefused
from bots.slack.incoming import MESSAGE_SUBTYPES

log = logging.getLogger(__name__)

HISTORY, REPLIES = "conversations.history", "conversations.replies"
PAGE_SIZE, MAX_PAGE_SIZE = 200, 999
# Slack lists a thread only under its first message, so we must read back that far to find a new reply.
LOOK_BACK_SECONDS = 30 * clock.DAY


async def read_top_level(api: Api, channel: str, since: float, enough: float = float("inf")) -> list[Json]:
    """Read back to `since`. Older messages on the last page are kept, as they may have new replies."""
    raws: list[Json] = []
    async for page in api.pages(HISTORY, "messages", channel=channel, limit=PAGE_SIZE):
        raws += _with_ts(page)
        if len(raws) >= enough or (raws and float(raws[-1]["ts"]) <= since):
            break
    return raws


async def read_page_before(
    api: Api, channel: str, ts: str, since: float, background: bool = False
) -> tuple[list[Json], bool]:
    """Return the page of top-level messages before `ts`, newest first, and whether to read on.

    Reading continues past `since`, to find older threads that have had replies since then.
    """
    cursor, limit = None, MAX_PAGE_SIZE if ts and float(ts) <= since else PAGE_SIZE
    while True:
        where = {"channel": channel, "latest": ts or None, "cursor": cursor}
        page, cursor = await api.page(HISTORY, "messages", limit=limit, background=background, **where)
        raws = [raw for raw in _with_ts(page) if not ts or float(raw["ts"]) < float(ts)]
        if raws or not cursor:
            return raws, bool(cursor) and float(raws[-1]["ts"]) > since - LOOK_BACK_SECONDS


async def read_thread(
    api: Api, channel: str, thread: str, since: float, background: bool = False
) -> list[Json]:
    where = {"channel": channel, "ts": thread, "oldest": f"{since:.6f}" if since > 0 else None}
    return _with_ts(await api.all(REPLIES, "messages", background=background, **where))


async def read_thread_if_any(
    api: Api, channel: str, thread: str, since: float, background: bool = False
) -> list[Json]:
    """Like `read_thread`, but return nothing if Slack refuses, as it does for a deleted thread."""
    try:
        return await read_thread(api, channel, thread, since, background)
    except SlackRefused as error:
        log.warning("Could not read a thread in %s: %s", channel, error)
        return []


async def read_by_id(api: Api, channel: str, thread: str, ids: set[str], background: bool) -> list[Json]:
    """Fetch the messages with these ids. Each request covers the time span of those still missing."""
    found: list[Json] = []
    remaining = sorted(ids, key=float)
    # Either method can return a thread's first message, so we pick the one with more rate limit left.
    is_root = remaining == [thread] and api.pacer.share_used(HISTORY) <= api.pacer.share_used(REPLIES)
    method = REPLIES if thread and not is_root else HISTORY
    try:
        while remaining:
            stretch = {"oldest": remaining[0], "latest": remaining[-1], "inclusive": True}
            where = {"channel": channel, "ts": thread if method == REPLIES else None}
            page, more = await api.page(method, "messages", background=background, **where | stretch)
            found += [raw for raw in _with_ts(page) if raw["ts"] in ids]
            times = [float(raw["ts"]) for raw in _with_ts(page)]
            if not more or not times:
                break
            if method == REPLIES:  # Replies come oldest first, and history comes newest first.
                remaining = [id for id in remaining[1:] if float(id) > max(times)]
            else:
                remaining = [id for id in remaining[:-1] if float(id) < min(times)]
    except SlackRefused as error:
        if error.code not in GONE_CODES:
            raise
    return found


def _with_ts(raws: list[Json]) -> list[Json]:
    return [raw for raw in raws if raw.get("ts")]


def starts_thread(raw: Json) -> bool:
    """Whether the message is top-level. A reply that was also sent to the channel is not."""
    return bool((raw.get("thread_ts") or raw["ts"]) == raw["ts"])


def messages_after(raws: list[Json], since: float) -> list[Json]:
    """Sort oldest first, and drop notices and repeats. Slack repeats a thread's parent on each page."""
    by_time = {float(raw["ts"]): raw for raw in raws if raw.get("subtype") in MESSAGE_SUBTYPES}
    return [by_time[at] for at in sorted(by_time) if at > since]


def last_replies(top_level: list[Json]) -> dict[str, float]:
    """Map each thread that these messages belong to onto the time of its last reply, or 0."""
    latest = {raw["thread_ts"]: float(raw["ts"]) for raw in reversed(top_level) if not starts_thread(raw)}
    return latest | {raw["ts"]: last_reply(raw) for raw in top_level if starts_thread(raw)}


def last_reply(raw: Json) -> float:
    return float(raw.get("latest_reply") or ("inf" if raw.get("reply_count") else 0))


def active_threads(top_level: list[Json], since: float) -> list[str]:
    """Return the threads with replies after `since`, the most recent first."""
    latest = last_replies(top_level)
    return sorted((ts for ts in latest if latest[ts] > since), key=latest.__getitem__, reverse=True)
