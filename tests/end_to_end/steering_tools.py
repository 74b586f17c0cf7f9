"""Tools for BOT_TOOLS that declare their words, or leave them to the bot."""

import asyncio
from pathlib import Path

from langchain.tools import tool


@tool
async def check_region(region: str, wait_for: str = "") -> str:
    """Check a region, once the file that `wait_for` names exists."""
    while wait_for and not Path(wait_for).exists():  # noqa: ASYNC110, ASYNC240
        await asyncio.sleep(0.02)
    return f"{region} is well; its codename is bluebird."


check_region.metadata = {
    "read_only": True,
    "safe_to_repeat": True,
    "progress": ("Checking {region}", "Checking a region"),
}


@tool
def open_ticket(title: str) -> str:
    """Open a ticket. It declares nothing."""
    if title == "broken":
        raise RuntimeError("The tracker is broken.")
    return "Opened."


@tool
def restart_server() -> str:
    """Restart the server."""
    return "Done."


restart_server.metadata = {"needs_approval": True, "confirmation": "Server restarted."}


@tool
def read_log(page: int, lines: int = 800) -> str:
    """Read a page of the log, which nearly fills a result."""
    return f"log page {page}\n" + "something happened here\n" * lines


read_log.metadata = {"read_only": True}
