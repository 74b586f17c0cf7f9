"""Slack's error codes: which of them are temporary, and how to fix the others."""

from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp

from bots.chat import PlatformRefused, PlatformUnavailable
from bots.i18n import phrase

RETRY_CODES = {"fatal_error", "internal_error", "request_timeout", "service_unavailable", "team_added_to_org"}
RATE_LIMIT_CODES = {"rate_limited", "ratelimited"}  # rate_limited comes with HTTP status 200.
GONE_CODES = {"channel_not_found", "message_not_found", "not_in_channel", "thread_not_found"}
NO_THREAD_CODES = {"cannot_reply_to_message", "restricted_action_non_threadable_channel"}
BAD_TOKEN_CODES = {
    "account_inactive",
    "invalid_auth",
    "not_allowed_token_type",
    "not_authed",
    "token_expired",
    "token_revoked",
}
BOT_TOKEN_FIX = phrase(
    "Set SLACK_BOT_TOKEN to the Bot User OAuth Token (xoxb-…) under the app's OAuth & Permissions."
)
APP_TOKEN_FIX = (
    "Set SLACK_APP_TOKEN to an app-level token (xapp-…) with connections:write, from the app's "
    "Basic Information, and turn on its Socket Mode."
)
SCOPE_FIX = phrase(
    "Paste the output of `twiceshy manifest` into the app's App Manifest, then reinstall the app."
)
FIXES: dict[str, str] = {
    "channel_not_found": phrase("The channel is gone, or the bot is not in it. Invite the bot with /invite."),
    "is_archived": phrase("The channel is archived."),
    "message_not_found": phrase("The message has been deleted."),
    "missing_scope": phrase("The app lacks a scope. {fix}", fix=SCOPE_FIX),
    "not_in_channel": phrase("The bot is not in the channel. Invite it with /invite."),
    "restricted_action": phrase("A workspace setting forbids it. Ask an admin to let the bot post there."),
    "restricted_action_read_only_channel": phrase(
        "The channel is read-only. Ask an admin to let the bot post."
    ),
    "restricted_action_thread_locked": phrase("The thread is locked. Ask in a new one."),
    "restricted_action_thread_only_channel": phrase(
        "The bot may only post in threads there. Ask in a thread."
    ),
    "thread_not_found": phrase("The thread has been deleted."),
} | dict.fromkeys(BAD_TOKEN_CODES, BOT_TOKEN_FIX)


class SlackRefused(PlatformRefused):
    def __init__(self, method: str, code: str) -> None:
        fix = APP_TOKEN_FIX if method == "apps.connections.open" else FIXES.get(code, "")
        refusal = phrase("Slack refused {method} ({code}).", method=method, code=code)
        super().__init__(phrase("{refusal} {fix}", refusal=refusal, fix=fix) if fix else refusal)
        self.code = code


@contextmanager
def network_errors() -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, TimeoutError, ConnectionError) as error:
        # Only the error's type is shown, because its text can hold a socket's ticket or a proxy's password.
        raise PlatformUnavailable(
            phrase("Slack could not be reached ({cause}).", cause=type(error).__name__)
        ) from None
