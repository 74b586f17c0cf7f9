"""What a failed model call means, and how to say so in chat."""

import re
from collections.abc import Sequence
from enum import Enum
from typing import Any

import openai

from memory.secrets import redact


class Cause(Enum):
    CREDENTIALS = "The model provider refused my API key{status}. An admin should check OPENAI_API_KEY."
    QUOTA = "The model provider says that our quota is used up{status}. An admin should check its billing."
    RATE_LIMIT = "The model provider is rate limiting me{status}. Try again in a minute."
    NO_MODEL = "The model was not found{status}. An admin should check BOT_MODEL and OPENAI_BASE_URL."
    OUTAGE = "The model's server failed or could not be reached{status}. Try again in a moment."
    TIMEOUT = "The model timed out. Try again in a moment."
    OVERFLOW = "That is too long for the model's context window. An admin should check BOT_CONTEXT_TOKENS."
    FILTERED = (
        "The model provider's content filter refused that, so I have left it out of our conversation."
        " If it refuses everything here, clear my memory of this conversation."
    )
    CUT_OFF = "The model used up its output limit before it answered. An admin should raise the limit."
    EMPTY = "The model gave an empty answer, twice. Try asking in other words."
    NO_TOOLS = "The model cannot use tools{status}."
    NO_IMAGES = "The model cannot see images{status}."
    NO_USAGE = "The model's server refused stream_options{status}."
    REJECTED = "The model provider rejected my request{status}: {detail}"


# Servers agree on neither status nor code for these, so the wording decides.
WORDINGS = {
    Cause.OVERFLOW: r"context_length_exceeded|maximum context length|context (size|window|length)"
    r"|range of input length|(prompt|input) is too long|request too large",
    Cause.FILTERED: r"content.?(filter|policy|management|moderation)|data_?inspection|invalid_prompt",
    Cause.NO_TOOLS: r"not support (tool|function)|support tool use|enable-auto-tool-choice"
    r"|tools param requires|(tool|function)\w*( \w+)? (is |are )?(not |un)supported"
    r"|(unsupported|unrecognized) [\w ]{1,30}: '?tools",
    Cause.NO_IMAGES: r"image|multimodal|\bvision",
    Cause.NO_USAGE: r"stream_options",
    Cause.QUOTA: r"insufficient.(quota|balance|credits)|arrearage",
}
STATUSES = {
    401: Cause.CREDENTIALS,
    402: Cause.QUOTA,
    403: Cause.CREDENTIALS,
    404: Cause.NO_MODEL,
    408: Cause.TIMEOUT,
    413: Cause.OVERFLOW,
    429: Cause.RATE_LIMIT,
}


class ModelFailure(Exception):
    """Its text is fit for chat."""

    def __init__(self, cause: Cause, status: int = 0, detail: str = "", retry_after: float = 0) -> None:
        super().__init__(cause.value.format(status=f" ({status})" if status else "", detail=detail))
        self.cause = cause
        self.status = status
        self.retry_after = retry_after
        self.of_fallback: ModelFailure | None = None  # why the fallback could not step in

    @property
    def is_transient(self) -> bool:
        """The request was fine: it may work later, or with another provider."""
        return self.cause in (Cause.OUTAGE, Cause.TIMEOUT, Cause.RATE_LIMIT, Cause.QUOTA)


def from_response(error: openai.APIStatusError, secrets: Sequence[str]) -> ModelFailure:
    wait = error.response.headers.get("retry-after", "")
    failure = from_body(error.body, error.status_code, secrets)
    failure.retry_after = float(wait) if re.fullmatch(r"\d+(\.\d+)?", wait) else 0
    return failure


def from_body(body: Any, status: int, secrets: Sequence[str]) -> ModelFailure:
    """`status` is 0 for an error inside a stream."""
    text = str(body)[:4000]
    worded = (cause for cause, words in WORDINGS.items() if re.search(words, text, re.IGNORECASE))
    by_status = STATUSES.get(status) or (Cause.REJECTED if 400 <= status < 500 else Cause.OUTAGE)
    # A gateway's error page can hold any word.
    cause = by_status if status == 401 or status > 500 else next(worded, by_status)
    if status == 404 and cause is Cause.NO_IMAGES and "support" not in text:  # llama3.2-vision, not found
        cause = by_status
    detail = str(body.get("message", text)) if isinstance(body, dict) else text
    return ModelFailure(cause, status, " ".join(redact(detail[:4000], secrets).split())[:200])
