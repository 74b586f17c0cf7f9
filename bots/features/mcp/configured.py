"""Builds the feature when BOT_MCP_CONFIG is set."""

import asyncio
import logging
from pathlib import Path

from bots import logs
from bots.features.mcp.accounts.callback import callback_routes
from bots.features.mcp.accounts.commands import AccountCommands
from bots.features.mcp.accounts.middleware import AccountsMiddleware
from bots.features.mcp.accounts.personal_tools import PersonalTools
from bots.features.mcp.accounts.records import account_records
from bots.features.mcp.accounts.sign_in import SignIns
from bots.features.mcp.accounts.waiting import sign_in_or_consent_card
from bots.features.mcp.checks import check_servers
from bots.features.mcp.rights import OperatorsRights
from bots.features.mcp.servers import McpServers
from bots.findings import Finding
from bots.i18n import translatable
from bots.turns.commands import Command
from bots.turns.feature import Core, Feature, Role

log = logging.getLogger(__name__)

CHECK_SECONDS = 60  # npx and uvx may have to download the server first


def configured_feature(core: Core, config: Path) -> Feature:
    servers = McpServers(config, forbidden=core.settings.credentials())
    logs.hide(servers.credentials)
    core.credentials[:] = dict.fromkeys([*core.credentials, *servers.credentials])
    servers.credentials = core.credentials  # The list is shared, and people's tokens are added to it.
    sign_ins = SignIns(core, servers)
    rights = OperatorsRights(core, servers, sign_ins)
    core.toolbox.guards.append(rights.withholds)
    commands = AccountCommands(core, sign_ins)

    async def run(role: Role) -> None:
        if not role.works:
            return
        servers.reserved.update(core.toolbox.fixed)
        for name, entry in sign_ins.servers.items():
            if entry.oauth.lacks_issuer:
                log.warning('MCP server %s: "clientId" needs an "issuer". `twiceshy doctor` names it.', name)
        await servers.run(sign_ins.auth_for_everyone)

    async def check() -> list[Finding]:
        running = asyncio.create_task(run(Role(listens=False, works=True)))
        try:
            await servers.started(CHECK_SECONDS)
            return await check_servers(core, servers, sign_ins)
        finally:
            running.cancel()
            await asyncio.wait([running], timeout=5)

    personal = [AccountsMiddleware(core, servers, sign_ins, PersonalTools(core, servers, sign_ins))]
    return Feature(
        records=[account_records(core.store, sign_ins.revoke_all)],
        commands=[
            Command(
                "accounts",
                commands.run,
                translatable("Your sign-ins; you can add: connect NAME, disconnect NAME"),
                "action",
                ("connect", "disconnect"),
                who="anyone",
                on_home=True,
            )
        ],
        routes=callback_routes(core.settings.bot_public_url) if core.settings.bot_public_url else (),
        on_callback=commands.finish,
        tools=[servers],
        middleware=personal if sign_ins.servers else (),
        prepare=rights.withdraw_results,
        finish=rights.keep_out_of_history,
        card=sign_in_or_consent_card,
        run=run,
        check=check,
    )
