"""The bot's side of MCP, without the rest of the bot."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

from bots.features.mcp.servers import McpServers


def configured(folder, entries, **options):
    path = folder / "mcp.json"
    path.write_text(json.dumps({"mcpServers": entries}))
    return McpServers(path, **options)


@asynccontextmanager
async def running(folder, entries, **options):
    servers = configured(folder, entries, **options)
    task = asyncio.create_task(servers.run())
    try:
        await servers.started(60)
        yield servers, {tool.name: tool for tool in servers.tools()}
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
