"""Puts the gatekeeper's blocks into everyday words."""

from datetime import datetime

from bots.chat.markdown import as_text
from bots.i18n import tr, translatable
from bots.i18n.formats import format_moment, format_relative
from memory.gatekeeper.kinds import Kind
from memory.gatekeeper.notices import BlockNotice
from memory.gatekeeper.reports import Block
from memory.gatekeeper.verdicts import zone_of

MAX_QUOTE_LENGTH = 160
CAUSES: dict[str, str] = {
    Kind.RATE_LIMIT: translatable("It hit a rate limit."),
    Kind.OUTAGE: translatable("It ran into an outage."),
    Kind.CREDENTIALS: translatable("It had trouble with a sign-in or a quota."),
    Kind.NOT_FOUND: translatable("It found nothing."),
    Kind.FORBIDDEN: translatable("It was refused access."),
    Kind.INVALID: translatable("Its arguments were turned down."),
}


def notice_in_words(notice: BlockNotice, timezone: str, now: float) -> str:
    """Tells the asker why a call did not run, and when it can."""
    tool, ago = as_text(notice.tool), _ago(notice.failed_at, now)
    if notice.is_same_call:
        what = tr(
            "Blocked for now: I didn't run {tool}, because the same call failed {ago}.", tool=tool, ago=ago
        )
    else:
        what = tr(
            "Blocked for now: I didn't run {tool}, because another call to that service failed {ago}.",
            tool=tool,
            ago=ago,
        )
    if now >= notice.until:
        ahead = tr("It's being tried again right now, so ask me in a minute or two.")
    elif notice.is_stated:
        ahead = tr(
            "The service asked me to come back {wait} ({time}).", **_ahead(notice.until, now, timezone)
        )
    else:
        ahead = tr("I can try again {wait} ({time}).", **_ahead(notice.until, now, timezone))
    return " ".join([what, *_why(notice.failure_class, notice.error), ahead])


def block_in_words(block: Block, now: float) -> str:
    """Describes one entry of the list of blocks."""
    call, ago = _quote(block.call or block.tool), _ago(block.failed_at, now)
    if block.whole_service:
        what = tr("The service behind {call} is blocked, because a call failed {ago}.", call=call, ago=ago)
    else:
        what = tr("{call} is blocked, because it failed {ago}.", call=call, ago=ago)
    ahead = tr("I can try again {wait} ({time}).", **_ahead(block.until, now, block.timezone))
    return " ".join([what, *_why(block.failure_class, block.error), ahead])


def _why(failure_class: str, error: str | None) -> list[str]:
    sentences = [tr(CAUSES[failure_class])] if failure_class in CAUSES else []
    if error:
        sentences.append(tr("The error was “{error}”.", error=_quote(error)))
    return sentences


def _quote(text: str) -> str:
    return as_text(text[:MAX_QUOTE_LENGTH]) + ("…" if len(text) > MAX_QUOTE_LENGTH else "")


def _ago(at: float, now: float) -> str:
    return format_relative(min(at - now, -1))


def _ahead(at: float, now: float, timezone: str) -> dict[str, str]:
    """The zone is named, since other readers may live elsewhere."""
    zone = zone_of(timezone)
    then, today = datetime.fromtimestamp(at, zone), datetime.fromtimestamp(now, zone).date()
    time = f"{then:%H:%M}" if then.date() == today else format_moment(then)
    return {"wait": format_relative(max(at - now, 1)), "time": f"{time} {zone}"}
