"""Live checks that `doctor` and `setup` share. Each says what it found, or raises with the fix."""

import asyncio
import re
from collections.abc import Awaitable, Iterable
from contextlib import suppress

from bots.chat import PlatformRefused, PlatformUnavailable
from bots.chat.adapter import Adapter
from bots.chat.channel_ids import ids_of
from bots.findings import Doubt, Finding
from bots.rules import Rules
from bots.settings import Settings, SetupError

PLATFORM_TIMEOUT_SECONDS = 45


async def run_check(subject: str, check: Awaitable[str]) -> Finding:
    try:
        return Finding("ok", subject, await check)
    except Doubt as doubt:
        return Finding("warn", subject, str(doubt))
    except (SetupError, PlatformRefused) as error:
        return Finding("FAIL", subject, str(error))
    except (PlatformUnavailable, TimeoutError) as error:
        fix = f"Check the network, any HTTPS_PROXY, and {subject.upper()}_API_URL if it is set."
        return Finding("FAIL", subject, f"{str(error) or 'It did not answer in time.'} {fix}")
    except Exception as error:
        # The error's message is left out, since it may quote a key.
        return Finding("FAIL", subject, f"The check ended in {type(error).__name__}. Check its settings.")


async def check_platform(adapter: Adapter, settings: Settings) -> str:
    return await asyncio.wait_for(adapter.diagnose(settings), PLATFORM_TIMEOUT_SECONDS)


def named_channels(settings: Settings) -> set[str]:
    """The channel ids in BOT_SEARCH_CHANNELS and twiceshy.toml, except DMs (D…), which no platform lists."""
    named = set(settings.bot_search_channels)
    with suppress(SetupError):  # A broken rules file is reported by another check.
        named |= Rules(settings).channels_with_rules()
    return {each for each in named if each != "ALL" and not each.startswith("D")}


async def check_channels(named: set[str], adapters: Iterable[Adapter], settings: Settings) -> str:
    """Check that the bot can read these channels. Otherwise a wrong id would show only as a silent bot."""
    missing = set(named)
    for adapter in adapters:
        platform = adapter.create(settings, None)
        try:
            async with asyncio.timeout(PLATFORM_TIMEOUT_SECONDS):
                await platform.open()
                missing -= {id for place in await platform.history.channels() for id in ids_of(place.channel)}
        except (PlatformUnavailable, TimeoutError):
            raise Doubt(f"{adapter.name.title()} did not list the bot's channels. Try again.") from None
        finally:
            await platform.close()
    if missing:
        raise Doubt(
            f"The bot cannot read {', '.join(sorted(missing))}. "
            "Add it there, or correct the id in twiceshy.toml or BOT_SEARCH_CHANNELS."
        )
    return ", ".join(sorted(named))


async def check_admins(settings: Settings) -> str:
    for each in settings.bot_admins:
        if not re.fullmatch(r"[UWS][A-Z0-9]*\d[A-Z0-9]*|[UWS][A-Z]{8,}|\d+", each.upper()):
            raise SetupError(
                f'"{each}" is not an id, so it would match nobody. '
                "An id looks like U0123ABCD in Slack, and is a long number in Discord."
            )
    return ", ".join(settings.bot_admins) or "none"
