"""Downloads attachments. Their URLs are signed, so the bot's token is not sent."""

import aiohttp

from bots.chat import Attachment, Message, PlatformRefused, PlatformUnavailable
from bots.chat.downloads import read_at_most
from bots.chat.proxy import proxy_for
from bots.discord.content import attachments_of
from bots.discord.reading import Reader
from bots.discord.rest import platform_errors
from bots.i18n import phrase

TIMEOUT = aiohttp.ClientTimeout(total=120)


async def download(reader: Reader, message: Message, attachment: Attachment, max_bytes: int) -> bytes:
    if attachment.problem:
        raise PlatformRefused(attachment.problem)
    if attachment.size > max_bytes:
        raise _too_large_error(max_bytes)
    if (content := await _fetch(attachment.url, max_bytes)) is not None:
        return content
    # The URL has expired. Reading the message again gives a fresh one.
    data = await reader.message_at(message.place, message.id)
    for each in attachments_of(data) + attachments_of(data.get("referenced_message") or {}):
        if each.id == attachment.id and (content := await _fetch(each.url, max_bytes)) is not None:
            return content
    raise PlatformRefused(phrase("The file is no longer on Discord. Attach it again."))


async def _fetch(url: str, max_bytes: int) -> bytes | None:
    with platform_errors():
        async with (
            aiohttp.ClientSession(timeout=TIMEOUT) as session,
            session.get(url, proxy=proxy_for(url)) as response,
        ):
            if response.status >= 500 or response.status == 429:
                raise PlatformUnavailable(
                    phrase("Discord's file host answered HTTP {status}.", status=response.status)
                )
            if not response.ok:
                return None
            return await read_at_most(response.content.iter_any(), max_bytes, _too_large_error(max_bytes))


def _too_large_error(max_bytes: int) -> PlatformRefused:
    return PlatformRefused(
        phrase("The file is larger than {limit:,} bytes, the most that I read.", limit=max_bytes)
    )
