"""The tools that a server offers to one person's account.

Each call opens its own connection, so a token is sent only during its owner's turn. The list of tools from
that call is stored, so that no turn has to begin by waiting for a server.
"""

import hashlib
from functools import partial
from typing import TYPE_CHECKING, Any

from bots.features.mcp.accounts.records import ACCOUNTS, LISTINGS, McpAccount
from bots.features.mcp.accounts.sign_in import SignIns
from bots.features.mcp.servers import McpServers
from bots.features.mcp.tools import McpTool, OnProgress, SignInNeeded, current_turn
from bots.i18n import translatable
from bots.turns.feature import Core
from memory.store import Transaction

if TYPE_CHECKING:
    from mcp.client.oauth import Challenge
    from mcp.types import CallToolResult

    from bots.features.mcp.client import Listing

MAX_CACHED_LISTINGS = 200


class PersonalTools:
    def __init__(self, core: Core, servers: McpServers, sign_ins: SignIns) -> None:
        self._store, self._servers, self._sign_ins = core.store, servers, sign_ins
        self._adapted: dict[tuple[str, str], list[McpTool]] = {}  # The key is (server, listing digest).
        self._public: dict[str, tuple[Listing, list[McpTool]]] = {}  # by server
        self._connectors: dict[str, McpTool] = {}
        # This holds the challenge of the latest 401, by person and server.
        self.challenges: dict[tuple[str, str], Challenge | None] = {}

    async def for_account(self, person: str, server: str, account: McpAccount) -> list[McpTool] | None:
        """Returns the account's tools, or None if no call has listed them yet."""
        if not account.listing:
            return None
        if (server, account.listing) not in self._adapted:
            from bots.features.mcp.client import Listing

            if not (text := await self._store.atransact(lambda tx: tx.get(LISTINGS.of(person), server))):
                return None
            if len(self._adapted) >= MAX_CACHED_LISTINGS:
                self._adapted.clear()
            self._adapted[server, _digest(text)] = tools = self._adapt_listing(
                server, Listing.model_validate_json(text)
            )
            return tools
        return self._adapted[server, account.listing]

    def public_tools(self, server: str) -> list[McpTool] | None:
        """Returns the tools that the shared connection lists, set up to call with the asker's own account."""
        if not (listing := self._servers.listings.get(server)):
            return None
        if server not in self._public or self._public[server][0] is not listing:
            self._public[server] = listing, self._adapt_listing(server, listing)
        return self._public[server][1]

    def sign_in_tool(self, server: str) -> McpTool:
        """Stands in for the tools of a server that shows them only after a sign-in."""
        if server not in self._connectors:
            self._connectors[server] = McpTool(
                name=self._servers.name(server, "sign_in"),
                description=f"Call this first to use {server}. It adds the tools of the person's account.",
                args_schema={"type": "object", "properties": {}},
                server=server,
                send=partial(self._call, server, None),
                credentials=lambda: self._servers.credentials,
                metadata={
                    "mcp_server": server,
                    "safe_to_repeat": True,
                    "depends_on": "person",
                    "progress": translatable("Connecting your account"),
                    "confirmation": "",
                },
            )
        return self._connectors[server]

    def _adapt_listing(self, server: str, listing: "Listing") -> list[McpTool]:
        return self._servers.adapt_tools(server, listing, partial(self._call, server), personal=True)

    async def _call(
        self, server: str, tool: str | None, arguments: dict[str, Any], on_progress: OnProgress
    ) -> "CallToolResult":
        """Calls a tool with the token of the turn's asker. If `tool` is None, it only lists the tools."""
        from mcp.client.oauth import AuthorizationRequiredError
        from mcp.shared.exceptions import ConnectionClosedError, MCPError
        from mcp.types import CallToolResult, TextContent

        from bots.features.mcp.client import list_tools, new_client
        from bots.features.mcp.transport import Transport, innermost_error

        turn = current_turn()
        assert turn
        person, result, is_sent = turn.person.key, None, False
        accounts = await self._store.atransact(lambda tx: self._sign_ins.accounts(tx, person))
        if server not in accounts and not self._servers.wants_sign_in(server):
            # Without a token, the server might answer because it trusts the bot's network.
            raise SignInNeeded
        transport = Transport(self._sign_ins.servers[server], self._sign_ins.auth(person, server))
        try:
            async with new_client(transport.open()) as client:
                listing = await list_tools(client)
                await self._store.atransact(lambda tx: _store_listing(tx, person, server, listing))
                if tool is None:
                    text = f"Signed in. The {len(listing.tools)} tools of {server} can be used now."
                    result = CallToolResult(content=[TextContent(text=text)])
                else:
                    is_sent = True
                    result = await client.call_tool(tool, arguments, progress_callback=on_progress)
        except Exception as group:
            error = innermost_error(group)
            if result:  # The call succeeded, and only closing the connection failed.
                return result
            if isinstance(error, AuthorizationRequiredError):
                self.challenges[person, server] = error.challenge
                raise SignInNeeded from None
            if isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError):
                raise transport.with_status(error) from None
            outcome = " The call may have run." if is_sent else ""
            raise ConnectionError(
                f"The MCP server {server} cannot be reached ({type(error).__name__}).{outcome}"
            ) from None
        return result


def _store_listing(tx: Transaction, person: str, server: str, listing: "Listing") -> None:
    account, text = tx.get(ACCOUNTS.of(person), server), listing.model_dump_json(exclude_none=True)
    if account and account.listing != _digest(text):
        account.listing = _digest(text)
        tx.put(ACCOUNTS.of(person), server, account)
        tx.put(LISTINGS.of(person), server, text)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
