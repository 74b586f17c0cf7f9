"""Gives a turn its asker's own tools, and parks it while it waits for their sign-in or consent."""

import secrets
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from bots import clock
from bots.agent.context import TurnContext
from bots.agent.middleware.base import CallModel, Middleware, Request, Response, message_of, turn_of
from bots.chat import PlatformRefused, PlatformUnavailable
from bots.chat.markdown import as_text
from bots.features.mcp.accounts.commands import link_card
from bots.features.mcp.accounts.personal_tools import PersonalTools
from bots.features.mcp.accounts.records import SHARED_OWNER, SIGN_IN_WAITS, McpAccount
from bots.features.mcp.accounts.sign_in import SignInFailed, SignIns
from bots.features.mcp.accounts.waiting import CONSENT, LINK_SECONDS, SIGN_IN, consent_key
from bots.features.mcp.sdk import load_sdk
from bots.features.mcp.servers import McpServers, could_belong_to
from bots.features.mcp.tools import NO_SIGN_IN_RESULT, McpTool
from bots.i18n import speaking, tr, translated
from bots.sessions.journal import Approval, Attempt, Parked, StoredCall
from bots.turns.feature import Core
from memory.store import Transaction


class AccountsMiddleware(Middleware):
    def __init__(self, core: Core, servers: McpServers, sign_ins: SignIns, tools: PersonalTools) -> None:
        self._core, self._servers, self._sign_ins, self._tools = core, servers, sign_ins, tools
        self._wait_seconds = min(core.settings.bot_approval_seconds, LINK_SECONDS)

    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        turn = turn_of(request)
        if turn.person.standing == "bot":
            return await handler(request)
        await load_sdk()
        accounts, operators = await turn.claim.transact(
            lambda tx: [self._sign_ins.accounts(tx, owner) for owner in (turn.person.key, SHARED_OWNER)]
        )
        for server in self._sign_ins.servers:
            tools = await self._tools_of(
                turn, server, accounts.get(server), has_shared_login=server in operators
            )
            earlier = [name for name, tool in turn.tools.items() if _server_of(tool) == server]
            turn.tools.add(tools, instead_of=earlier)
        if turn.claim.attempt.approval:  # The turn was parked before its card could be shown.
            raise Parked
        await self._sign_in_if_refused(turn)
        response = await handler(request)
        if message_of(response).tool_calls and turn.place.kind != "dm":
            await self._get_consent(turn, accounts)
        return response

    async def _tools_of(
        self, turn: TurnContext, server: str, account: McpAccount | None, *, has_shared_login: bool
    ) -> list[McpTool]:
        if account or self._servers.wants_sign_in(server):
            own = await self._own_tools(turn, server, account, has_shared_login=has_shared_login)
            # A key in the entry is sent with a person's own token too.
            return await self._allowed_tools(turn, own) if server in self._servers.with_api_key else own
        permitted = [t for t in self._servers.tools() if t.server == server and self._may_call(turn, t.name)]
        offered = await self._allowed_tools(turn, permitted)
        can_sign_in = self._servers.has_sign_in(server) and server not in self._servers.with_api_key
        if len(offered) < len(permitted) and can_sign_in:
            # The person's own account may give them the tools that the shared connection withholds.
            own = await self._own_tools(turn, server, None, has_shared_login=has_shared_login)
            return [*own, *offered]
        return offered

    async def _own_tools(
        self, turn: TurnContext, server: str, account: McpAccount | None, *, has_shared_login: bool
    ) -> list[McpTool]:
        """Returns the tools of the person's own account or, until those are known, the sign-in tool."""
        own = await self._tools.for_account(turn.person.key, server, account) if account else None
        if own is None and not has_shared_login:
            own = self._tools.public_tools(server)
        connector = self._tools.sign_in_tool(server)
        if own is None:
            # If a channel's list allows one of the server's tools, it allows the sign-in tool too.
            named = [name for name in self._core.rules.named_tools() if could_belong_to(name, server)]
            is_listed = turn.channel.tools is not None and any(self._may_call(turn, name) for name in named)
            return [connector] if self._may_call(turn, connector.name) or is_listed else []
        tools = [tool for tool in own if self._may_call(turn, tool.name)]
        if tools and any(call.tool == connector.name for call in turn.claim.attempt.calls):
            tools.append(connector)  # A parked call may still need it.
        return tools

    def _may_call(self, turn: TurnContext, name: str) -> bool:
        return self._core.rules.may_call(name, turn.person, turn.place)

    async def _allowed_tools(self, turn: TurnContext, tools: list[McpTool]) -> list[McpTool]:
        return [tool for tool in tools if not await self._core.toolbox.withholds(tool.name, turn)]

    async def _sign_in_if_refused(self, turn: TurnContext) -> None:
        """Parks the turn for a sign-in if a call was refused. Only a call shows whether a token is valid."""
        attempt, person = turn.claim.attempt, turn.person.key
        calls = attempt.steps[-1].calls if attempt.steps else []
        refused = [call for call in calls if call.result and call.result.text == NO_SIGN_IN_RESULT]
        server = _server_of(turn.tools.get(refused[0].tool)) if refused else None
        if server not in self._sign_ins.servers or _has_declined(attempt):
            return
        try:
            link = await self._sign_ins.start(
                person, server, self._tools.challenges.pop((person, server), None)
            )
        except SignInFailed as failure:
            turn.notes.append(
                tr(
                    "I could not start your sign-in to {server}. {reason}",
                    server=as_text(server),
                    reason=translated(failure),
                )
            )
            return
        approval = self._approval(turn, refused[0], f"{SIGN_IN}:{server}")

        def park(tx: Transaction, attempt: Attempt) -> None:
            for call in refused:
                attempt.steps[-1].update(replace(call, started=False, result=None))
            attempt.approval = approval
            tx.put(SIGN_IN_WAITS.of(person), turn.place.session, server, expires=approval.until)

        # This is stored before the link is sent, so that even an instant sign-in finds the turn to resume.
        await turn.claim.update(park)
        with speaking(self._core.rules.private_language(turn.place, turn.person)):
            card = link_card(self._core, server, link)
        with suppress(PlatformRefused, PlatformUnavailable):  # the card has a button for the link
            await turn.platform.writer.whisper(turn.place, turn.person, card)
        raise Parked

    async def _get_consent(self, turn: TurnContext, accounts: dict[str, McpAccount]) -> None:
        allowed = {server for server, account in accounts.items() if consent_key(turn.place) in account.rooms}
        for call in turn.claim.attempt.steps[-1].calls:
            server = _server_of(turn.tools.get(call.tool))
            is_pending = not call.result and call.decision in (None, "approved")
            if is_pending and server and turn.policy(call.tool).personal and server not in allowed:
                if _has_declined(turn.claim.attempt):
                    await turn.record_call(replace(call, decision="denied"))
                    continue
                await self._park_turn(turn, self._approval(turn, call, f"{CONSENT}:{server}"))

    async def _park_turn(self, turn: TurnContext, approval: Approval) -> NoReturn:
        await turn.record(lambda attempt: setattr(attempt, "approval", approval))
        raise Parked

    def _approval(self, turn: TurnContext, call: StoredCall, kind: str) -> Approval:
        until = clock.now() + self._wait_seconds
        return Approval(secrets.token_hex(4), call.id, (turn.person.id,), until, kind=kind)


def _server_of(tool: object) -> str | None:
    return tool.server if isinstance(tool, McpTool) else None


def _has_declined(attempt: Attempt) -> bool:
    """One refusal lasts for the rest of the turn, so that the model cannot keep asking."""
    return any(call.decision in ("denied", "timed out") for call in attempt.calls)
