"""Decides who may use a server that runs with the operator's rights, and in which channels.

Every server runs that way unless the asker has signed in to it. A child process has the bot's rights, a key
in the config is the operator's, and a server that asks for no key may trust the bot's network.
"""

import asyncio
import logging
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import cast

from bots.agent.context import TurnContext
from bots.chat import Person, PlatformRefused, PlatformUnavailable
from bots.chat.readers import least_trusted_reader
from bots.features.mcp.accounts.sign_in import SignIns
from bots.features.mcp.servers import McpServers, could_belong_to
from bots.features.mcp.tools import NO_SIGN_IN_RESULT
from bots.i18n import tr, translatable
from bots.rules import is_among
from bots.sessions.journal import Attempt, Outcome, StoredResult
from bots.tools.context import ToolContext
from bots.turns.feature import Core

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
WITHDRAWN_RESULT = StoredResult("This result is withdrawn: it may no longer be shown here.", failed=True)
UNCHECKED_NOTE = translatable(
    "I could not check who can read this, so I left out the tools of MCP servers. Ask again later."
)


@dataclass
class AudienceCheck:
    is_done: bool = False
    asker: Person | None = None  # It stays None if the platform cannot tell.
    reader: str = "outsider"  # This is the standing of the least trusted person who can read the answer.


class OperatorsRights:
    def __init__(self, core: Core, servers: McpServers, sign_ins: SignIns) -> None:
        self._rules, self._fixed_tools, self._servers = core.rules, core.toolbox.fixed, servers
        self._sign_ins = sign_ins
        self._cached_server_of = lru_cache(maxsize=10_000)(self._find_server)
        self._log_once = cache(log.info)  # Each explanation is logged only once.

    async def withholds(self, name: str, context: ToolContext) -> bool:
        """Whether this turn may not use this tool, or see a stored result of it.

        Only the tool's name is needed, so the check also works while the server is down.
        """
        turn = cast(TurnContext, context)
        if not (server := self._server_of(name)) or turn.place.platform == "terminal":
            return False
        audience = await self._audience(turn)
        if audience.asker is None:
            return True
        if not self._may_use(audience.asker, name, turn):
            self._log_once(
                "On Discord, the MCP server %s is for BOT_ADMINS and the application's owner. "
                "Name others with users or roles under its [tools] table.",
                server,
            )
            return True
        if not self._rules.tool(name).reaches(audience.reader):
            self._log_once(
                "The MCP server %s is left out where guests or outsiders can read. "
                "Allow that with guests or outsiders under its [tools] table.",
                server,
            )
            return True
        return False

    async def withdraw_results(self, turn: TurnContext) -> str:
        """Withdraws the results that a resumed turn's asker or audience may no longer see."""
        answered = [c for c in turn.claim.attempt.calls if c.result and c.result.text != NO_SIGN_IN_RESULT]
        if not any(self._server_of(call.tool) for call in answered):
            return ""
        accounts = await turn.claim.transact(lambda tx: self._sign_ins.accounts(tx, turn.person.key))
        own = accounts.keys() - self._servers.with_api_key
        tools = {
            call.tool
            for call in answered
            if self._server_of(call.tool) not in own and await self.withholds(call.tool, turn)
        }

        def withdraw(attempt: Attempt) -> None:
            for step in attempt.steps:
                step.calls = [
                    replace(c, result=WITHDRAWN_RESULT) if c.result and c.tool in tools else c
                    for c in step.calls
                ]

        if tools:
            await turn.record(withdraw)
        return ""

    async def keep_out_of_history(self, turn: TurnContext, outcome: Outcome) -> None:
        """Keeps results out of a Discord thread's history, since its next asker may have no right to them."""
        if turn.place.platform != "discord" or turn.place.kind == "dm" or not outcome.tool_details:
            return
        shared = {name for name in turn.tools if self._server_of(name) and not turn.policy(name).personal}
        was_called = any(call.tool in shared for call in turn.claim.attempt.calls)
        if was_called or (shared and turn.has_documents):  # a file may be an earlier result
            outcome.tool_details = ""

    def _server_of(self, name: str) -> str | None:
        return None if name in self._fixed_tools else self._cached_server_of(name)

    def _find_server(self, name: str) -> str | None:
        return next((server for server in self._servers.entries if could_belong_to(name, server)), None)

    def _may_use(self, person: Person, name: str, turn: TurnContext) -> bool:
        """Anyone can join a Discord server, whereas a Slack workspace's members are colleagues."""
        if turn.place.platform != "discord" or self._rules.is_operator(person):
            return True
        is_bot = person.standing == "bot"
        if is_bot and not is_among(person, self._rules.channel_in_file(turn.place).bots):
            return False  # It was added from chat, where nobody can hand out the operator's rights.
        rules = self._rules.tool(name)
        if rules.names_people:
            return rules.admits(person, turn.place)
        if is_bot:
            return any(t.name == name and (t.metadata or {})["read_only"] for t in self._servers.tools())
        return False

    async def _audience(self, turn: TurnContext) -> AudienceCheck:
        """The platform is asked once, and again if a parked turn resumes."""
        check = turn.state(AudienceCheck)
        if not check.is_done:
            try:
                check.asker, check.reader = await asyncio.wait_for(_look_up_audience(turn), TIMEOUT_SECONDS)
            except (PlatformRefused, PlatformUnavailable, TimeoutError) as error:
                log.warning("could not check who can read %s: %r", turn.place.audience, error)
                turn.notes.append(tr(UNCHECKED_NOTE))
            check.is_done = True
        return check


async def _look_up_audience(turn: TurnContext) -> tuple[Person, str]:
    room, asker = turn.place, turn.person
    # While the turn waited, its asker may have lost a role, or outsiders may have joined.
    if turn.claim.attempt.steps and asker.standing != "bot":
        room, asker = await turn.platform.access.look_up(room, asker)
    return asker, await least_trusted_reader(turn.platform, room, asker)
