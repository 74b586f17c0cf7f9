"""The `current_time` tool gives the time where the speaker is, or in a named zone."""

import asyncio
from datetime import datetime
from zoneinfo import ZoneInfo

from langchain.tools import ToolRuntime
from langchain_core.tools import ToolException, tool

from bots import clock
from bots.i18n import translatable
from bots.tools.context import ToolArguments, ToolContext
from bots.tools.zones import find_zone


class CurrentTimeArguments(ToolArguments):
    timezone: str = ""


@tool(args_schema=CurrentTimeArguments)
async def current_time(runtime: ToolRuntime[ToolContext], timezone: str = "") -> str:
    """The speaker's date and time, or an IANA timezone's."""
    name = runtime.context.timezone or "UTC"
    if timezone.strip():
        name = await asyncio.to_thread(find_zone, timezone)
        if not name:
            raise ToolException(f"Invalid timezone {timezone!r}. Give an IANA name, such as Asia/Tokyo.")
    now = datetime.fromtimestamp(clock.now(), ZoneInfo(name))
    return f"{now:%A} {now.isoformat(' ', 'seconds')} ({name})"


current_time.metadata = {
    "safe_to_repeat": True,
    "read_only": True,
    "failure_class": "invalid_arguments",
    "progress": translatable("Checking the time"),
}
