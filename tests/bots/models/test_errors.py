"""Providers' errors, in their own wordings."""

import time
from email.utils import formatdate

import pytest

from bots.models.errors import ProviderError
from bots.models.failures import Cause, ModelFailure


def read(status, body, headers=None, images=False):
    body = {"error": {"message": body}} if isinstance(body, str) else body
    return ProviderError(body, status, headers).failure([], sent_tools=True, sent_images=images)


GEMINI_LIMIT = [
    {
        "error": {
            "code": 429,
            "message": "You exceeded your current quota, please check your plan and billing details.",
            "status": "RESOURCE_EXHAUSTED",
            "details": [{"retryDelay": "34s"}],
        }
    }
]
CASES = {
    Cause.OVERFLOW: [
        (400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)"),
        (400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens"),
        (400, "Please reduce the length of the messages or completion"),
        (400, "Your request exceeded model token limit: 262144"),
        (400, "prompt token count of 140000 exceeds the limit of 128000"),
        (400, "input length and `max_tokens` exceed context limit: 190000 + 20000 > 200000"),
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 40000."),
        (0, {"code": "context_length_exceeded", "message": "Too much."}),
    ],
    Cause.QUOTA: [
        (400, "Your credit balance is too low to access the Anthropic API."),
        (400, "You have reached your specified API usage limits."),
        (402, "Insufficient Balance"),
        (403, "Your team has either used all available credits or reached its monthly spending limit."),
        (429, "You exceeded your current quota, please check your plan and billing details."),
        (0, {"code": 402, "message": "Pay first."}),
    ],
    Cause.RATE_LIMIT: [
        (429, GEMINI_LIMIT),
        (429, "Too many tokens, please wait before trying again."),
        (429, "Rate limit reached. Reduce the length of your prompts, or upgrade at /settings/billing"),
        (0, {"code": 429, "message": "Provider returned error"}),
        (0, {"type": "error", "error": {"type": "rate_limit_error"}}),
    ],
    Cause.CREDENTIALS: [
        (400, [{"error": {"code": 400, "message": "API key not valid. Please pass a valid API key."}}]),
        (400, {"code": "Client specified an invalid argument", "error": "Incorrect API key provided: xa***"}),
    ],
    Cause.OUTAGE: [(0, {"type": "error", "error": {"type": "overloaded_error"}}), (498, "Over capacity")],
    Cause.REJECTED: [
        (0, {"code": 400, "message": "Token limit reached"}),
        (400, "Content blocks are expected to be either text or image_url type."),
        (400, "Invalid schema for function 'set_context_window': array schema missing items."),
    ],
}


@pytest.mark.parametrize(("cause", "status", "body"), [(c, *case) for c in CASES for case in CASES[c]])
def test_the_cause(cause, status, body):
    assert read(status, body).cause is cause


def test_the_wait_however_it_is_told():
    assert read(429, GEMINI_LIMIT).retry_after == 34
    assert read(429, "Please try again in 2m3.5s.").retry_after == 123.5
    assert read(429, "Slow", {"retry-after-ms": "1500", "retry-after": "2"}).retry_after == 1.5
    assert 0 < read(503, "Down", {"retry-after": formatdate(time.time() + 600)}).retry_after <= 600
    assert read(429, "Slow", {"retry-after": "soon"}).retry_after == 0


def test_an_empty_balance_is_for_the_fallback_and_not_for_waiting():
    failure = ModelFailure(Cause.QUOTA)
    assert (failure.is_unavailable, failure.is_transient) == (True, False)
