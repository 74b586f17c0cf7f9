"""Starts, finishes and ends sign-ins. The SDK does the OAuth; the chat proves who the person is."""

import asyncio
import hashlib
import logging
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, urlsplit

from bots import clock
from bots.features.mcp.accounts.records import ACCOUNTS, LINKS, LISTINGS, SHARED_OWNER, Link, McpAccount
from bots.features.mcp.accounts.token_store import KnownTokens, TokenStore
from bots.features.mcp.accounts.waiting import LINK_SECONDS, resume_after_sign_in
from bots.features.mcp.config import ServerEntry
from bots.features.mcp.sdk import load_sdk
from bots.features.mcp.servers import McpServers
from bots.i18n import phrase
from bots.turns.feature import Core
from memory.store import Transaction

if TYPE_CHECKING:
    from mcp.client.oauth import Challenge, OAuthApp, OAuthError, UserAuth

    from bots.features.mcp.accounts.diagnosis import SignInDiagnosis

log = logging.getLogger(__name__)

REVOKE_SECONDS = 10
NEEDS_KEY_REPLY = phrase(
    "I keep sign-ins only when they are encrypted. The operator must set BOT_ENCRYPTION_KEY."
)
BAD_LINK_REPLY = phrase(
    "That address is not from a link that I sent you, or it is used or too old. Ask for a new link."
)

# A new link fixes none of these. REASONS has the SDK's reasons, and ERROR_CODES the service's OAuth errors.
UNREGISTERED_TEXT = phrase("the service wants me registered by hand")
TEXT_BY_REASON = {
    "registration_not_supported": UNREGISTERED_TEXT,
    "registration_refused": UNREGISTERED_TEXT,
    "issuer_mismatch": phrase("the service names another issuer than its server does"),
    "issuer_not_listed": phrase('the server names another issuer than the "issuer" in my MCP file'),
    "iss_mismatch": phrase("the service answered as another issuer than it should"),
    "pkce_not_advertised": phrase("the service does not say that it supports PKCE"),
    "client_rejected": phrase('the service refuses the "clientId" or "clientSecret" in my MCP file'),
}
TEXT_BY_ERROR_CODE = {
    "invalid_scope": phrase('the service refuses the "scopes" that I ask for'),
    "invalid_target": phrase('the service does not know the server by the "url" in my MCP file'),
    "unauthorized_client": phrase("the service does not let my registration sign people in"),
}
TEMPORARY_ERRORS = ("server_error", "temporarily_unavailable")


class SignInFailed(Exception):
    """A sign-in failed. Chat shows the text `translated`."""


class NotSetUp(SignInFailed):
    """No link can be made until the operator changes something."""


class SignIns:
    def __init__(self, core: Core, servers: McpServers) -> None:
        self._core, self._store, self._shared = core, core.store, servers
        self.servers = {name: entry for name, entry in servers.entries.items() if entry.may_sign_in}
        self._known = KnownTokens(core.credentials)

    def accounts(self, tx: Transaction, person: str) -> dict[str, McpAccount]:
        """Returns the person's accounts by server, except those whose server is gone or has a new URL."""
        stored = tx.read(ACCOUNTS.of(person)).items()
        return {name: a for name, a in stored if name in self.servers and a.url == self.servers[name].url}

    def auth(self, person: str, server: str) -> "UserAuth":
        return self._app(person, server).auth(self.servers[server].url, user_id=person, account=server)

    def auth_for_everyone(self, server: str) -> "UserAuth | None":
        from mcp.client.oauth import OAuthError

        with suppress(OAuthError):  # The URL is malformed, and the connection will report that.
            return self.auth(SHARED_OWNER, server)
        return None

    async def start(self, person: str, server: str, challenge: "Challenge | None" = None) -> str:
        """Returns a sign-in link that only this person can complete."""
        await load_sdk()
        from mcp.client.oauth import OAuthError

        if not self._store.is_encrypted:
            raise SignInFailed(NEEDS_KEY_REPLY)
        challenge = challenge or self._challenge(server)
        try:
            request = await self.auth(person, server).start_authorization(challenge, session_id=person)
        except OAuthError as error:
            raise _failure(server, error, is_start=True) from None
        key, expires = _digest(request.state), clock.now() + LINK_SECONDS
        await self._store.atransact(lambda tx: tx.put(LINKS, key, Link(person, server), expires=expires))
        return request.url

    async def finish(self, person: str, callback: str) -> str:
        """Takes the path and query of the address where the browser landed, and gives the server's name."""
        await load_sdk()
        from mcp.client.oauth import OAuthError

        from bots.features.mcp.accounts.oauth_app import callback_origin

        key = _digest(parse_qs(urlsplit(callback).query).get("state", [""])[0])

        def take(tx: Transaction) -> Link | None:
            # The link is used up even if the wrong person sends the address. Otherwise the link's owner could
            # copy that address from the chat, and connect the other person's account.
            if link := tx.get(LINKS, key):
                tx.delete(LINKS, key)
            return link

        link = await self._store.atransact(take)
        if not link or link.person != person or link.server not in self.servers:
            raise SignInFailed(BAD_LINK_REPLY)
        try:
            app = self._app(person, link.server)
            address = callback_origin(self._core.settings) + callback
            await app.finish_authorization(address, user_id=person, session_id=person)
        except OAuthError as error:
            raise _failure(link.server, error, is_start=False) from None
        await self._store.atransact(lambda tx: self._save_account(tx, link))
        return link.server

    async def disconnect(self, person: str, server: str) -> bool:
        """Removes the account, and returns whether the server confirmed that its tokens are revoked."""
        await load_sdk()
        from mcp.client.oauth import OAuthError

        def remove(tx: Transaction) -> McpAccount | None:
            account = tx.get(ACCOUNTS.of(person), server)
            tx.delete(ACCOUNTS.of(person), server)
            tx.delete(LISTINGS.of(person), server)
            return account

        if not (account := await self._store.atransact(lambda tx: tx.get(ACCOUNTS.of(person), server))):
            return False
        auth, is_revoked = self._app(person, server).auth(account.url, user_id=person, account=server), False
        with suppress(OAuthError, TimeoutError):
            is_revoked = await asyncio.wait_for(auth.delete_tokens(), REVOKE_SECONDS)
        await auth.delete_tokens(revoke=False)
        await self._store.atransact(remove)
        return is_revoked

    async def revoke_all(self, person: str) -> None:
        """Revokes all of a person's tokens. Failures are ignored, because their erase must go on."""
        servers = await self._store.atransact(lambda tx: tx.read(ACCOUNTS.of(person)))
        await asyncio.gather(*(self.disconnect(person, server) for server in servers), return_exceptions=True)

    async def diagnose(self, server: str) -> "SignInDiagnosis":
        await load_sdk()
        from bots.features.mcp.accounts.diagnosis import TrialSignIn

        found = await TrialSignIn(self._core.settings, self.servers[server], self._challenge(server)).run()
        if not self._core.settings.bot_encryption_key.get_secret_value():
            found.causes.insert(0, "Set BOT_ENCRYPTION_KEY, without which no token is kept.")
        return found

    def _challenge(self, server: str) -> "Challenge | None":
        connection = self._shared.connections.get(server)
        return connection.challenge if connection else None

    def _save_account(self, tx: Transaction, link: Link) -> None:
        # If the token had only expired, the account keeps its tools and its owner's consent.
        if link.server not in self.accounts(tx, link.person):
            tx.put(
                ACCOUNTS.of(link.person), link.server, McpAccount(self.servers[link.server].url, clock.now())
            )
        if link.person != SHARED_OWNER:
            resume_after_sign_in(tx, self._core.jobs, link.person, link.server)

    def _app(self, person: str, server: str) -> "OAuthApp":
        from bots.features.mcp.accounts.oauth_app import oauth_app

        entry = self.servers.get(server, ServerEntry())  # The server may have left the config.
        tokens = TokenStore(self._store, person, self._known)
        return oauth_app(self._core.settings, tokens, entry.url, entry.oauth)


def _failure(server: str, error: "OAuthError", *, is_start: bool) -> SignInFailed:
    """Builds the message for chat. It leaves out the error's own text, which the server wrote."""
    from mcp.client.oauth import OAuthUnavailableError

    log.warning("a sign-in to %s failed: %s (%s)", server, type(error).__name__, error.reason)
    cause: str | None = TEXT_BY_ERROR_CODE.get(error.error_code or "") or TEXT_BY_REASON.get(error.reason)
    if error.reason == "access_denied":
        return SignInFailed(phrase("The sign-in was declined, so nothing is connected."))
    if isinstance(error, OAuthUnavailableError) or error.error_code in TEMPORARY_ERRORS:
        return SignInFailed(phrase("The service's sign-in cannot be reached now. Try again in a moment."))
    if is_start:
        cause = cause or error.reason.replace("_", " ")
        return NotSetUp(
            phrase(
                "Nobody can sign in there yet: {cause}. Whoever runs me can run `twiceshy doctor`, which "
                "says what to change.",
                cause=cause,
            )
        )
    if cause:
        return SignInFailed(
            phrase("The sign-in failed: {cause}. Only whoever runs me can fix that.", cause=cause)
        )
    return SignInFailed(
        phrase("The sign-in failed ({cause}). Ask for a new link.", cause=error.reason.replace("_", " "))
    )


def _digest(state: str) -> str:
    return hashlib.sha256(state.encode()).hexdigest()
