"""Live checks that `doctor` and `setup` share. Each says what it found, or raises with the fix."""

import asyncio
import re
from collections.abc import Awaitable

from bots.chat import PlatformRefused, PlatformUnavailable
from bots.chat.adapter import Adapter
from bots.findings import Doubt, Finding
from bots.settings import Settings, SetupError

PLATFORM_SECONDS = 45


async def examine(subject: str, check: Awaitable[str]) -> Finding:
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
        # Without its words, which may quote a key.
        return Finding("FAIL", subject, f"The check ended in {type(error).__name__}. Check its settings.")


async def check_platform(adapter: Adapter, settings: Settings) -> str:
    return await asyncio.wait_for(adapter.diagnose(settings), PLATFORM_SECONDS)


async def check_admins(settings: Settings) -> str:
    for each in settings.bot_admins:
        if not re.fullmatch(r"[UWS][A-Z0-9]*\d[A-Z0-9]*|[UWS][A-Z]{8,}|\d+", each.upper()):
            raise SetupError(f'"{each}" is not an id, so it would match nobody. An id looks like U0123ABCD.')
    return ", ".join(settings.bot_admins) or "none"
