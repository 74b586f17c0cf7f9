"""The ways in which a model call fails, and how to say so in chat."""

from enum import Enum
from typing import NamedTuple

from bots.i18n import phrase, translatable
from bots.models.reply import Usage


class SettingNames(NamedTuple):
    """The names of the settings that an error message tells an admin to check."""

    name: str = "BOT_MODEL"
    url: str = "OPENAI_BASE_URL"
    key: str = "OPENAI_API_KEY"


class Cause(Enum):
    # Translators: Here and below, {status} is empty, or a space and an HTTP status such as " (401)".
    CREDENTIALS = translatable("The model provider refused my API key{status}. An admin should check {key}.")
    QUOTA = translatable(
        "The model provider says that our quota is used up{status}. An admin should check its billing."
    )
    RATE_LIMIT = translatable("The model provider is rate limiting me{status}. Try again in a minute.")
    NO_MODEL = translatable("The model was not found{status}. An admin should check {name} and {url}.")
    OUTAGE = translatable("The model's server failed or could not be reached{status}. Try again in a moment.")
    TIMEOUT = translatable("The model timed out. Try again in a moment.")
    NO_STREAM = translatable(
        "The model's server answers, but does not stream. An admin should turn streaming on there."
    )
    UNREADABLE = translatable(
        "The model's server sent an answer that I cannot read. If that lasts, check {url}."
    )
    OVERFLOW = translatable(
        "That is too long for the model's context window. An admin should check BOT_CONTEXT_TOKENS."
    )
    FILTERED = translatable(
        "The model provider's content filter refused that, so I have left it out of our "
        "conversation. If it refuses everything here, clear my memory of this conversation."
    )
    CUT_OFF = translatable(
        "The model used up its output limit before it answered. An admin should raise the limit."
    )
    EMPTY = translatable("The model gave an empty answer, twice. Try asking in other words.")
    NO_TOOLS = translatable("The model cannot use tools{status}.")
    NO_IMAGES = translatable("The model cannot see images{status}.")
    BAD_CALL = translatable("The model wrote a tool call that its provider could not read{status}.")
    DECLINED = "{detail}"  # The bot itself declined the call, because it has reached a spending limit.
    REJECTED = translatable("The model provider rejected my request{status}: {detail}")


class ModelFailure(Exception):
    """A failed model call. Its text is English, and `translated` gives it for chat."""

    def __init__(self, cause: Cause, status: int = 0, detail: str = "", retry_after: float = 0) -> None:
        super().__init__(cause.name)
        self.cause = cause
        self.status = status
        self.detail = detail  # This is the server's own message, with credentials redacted.
        self.retry_after = retry_after  # seconds, or 0 if the server did not say
        self.variables = SettingNames()
        self.usage: Usage | None = None  # It is set if the failed call is still charged for.
        self.prompt_limit = 0  # After an overflow, this is how many tokens a prompt may take, if known.
        self.fallback_failure: ModelFailure | None = None  # This is why the fallback model failed too.

    def __str__(self) -> str:
        status = f" ({self.status})" if self.status else ""
        detail = self.detail if self.cause is Cause.DECLINED else self.detail[:200]
        return phrase(self.cause.value, status=status, detail=detail, **self.variables._asdict())

    @property
    def is_transient(self) -> bool:
        return self.cause in (Cause.OUTAGE, Cause.TIMEOUT, Cause.RATE_LIMIT)

    @property
    def is_unavailable(self) -> bool:
        """Whether the provider is at fault and not the request, so that the fallback is worth trying."""
        return self.is_transient or self.cause in (Cause.QUOTA, Cause.NO_STREAM, Cause.UNREADABLE)
