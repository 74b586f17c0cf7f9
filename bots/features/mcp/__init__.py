"""The tools of MCP servers."""

import asyncio
from pathlib import Path

from bots import logs
from bots.features.mcp.servers import McpServers
from bots.findings import Finding
from bots.turns.feature import Core, Feature

CHECK_SECONDS = 60  # npx and uvx may have to download the server first


def feature(core: Core, config: Path) -> Feature:
    servers = McpServers(config, forbidden=core.settings.credentials())
    core.credentials += servers.credentials()
    logs.hide(servers.credentials())

    async def run() -> None:
        servers.reserved.update(core.toolbox.fixed)
        await servers.run()

    async def check() -> list[Finding]:
        running = asyncio.create_task(run())
        try:
            await servers.started(CHECK_SECONDS)
            return [
                Finding("FAIL" if problem else "ok", f"MCP server {server}", problem or "connected")
                for server, problem in servers.status().items()
            ]
        finally:
            running.cancel()
            await asyncio.wait([running], timeout=5)

    return Feature(
        changing_tools=servers.tools,
        may_have_tool=servers.may_yet_have,
        run=run,
        ready=servers.started,
        check=check,
    )
