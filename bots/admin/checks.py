"""Live checks that `doctor` and `setup` share. Each says what it found, or raises with the fix."""

import asyncio
from collections.abc import Awaitable
from difflib import get_close_matches

import openai
from langchain_core.messages import AIMessage

from bots.chat import PlatformRefused, PlatformUnavailable
from bots.chat.adapter import Adapter
from bots.findings import Doubt, Finding
from bots.models.failures import Cause, ModelFailure
from bots.models.models import Models
from bots.models.streaming import StreamingChat
from bots.settings import Settings, SetupError

PLATFORM_SECONDS = 45
PROBE = "Call the ping tool now. Write nothing else."
PING = {"name": "ping", "description": "Check the line.", "parameters": {"type": "object", "properties": {}}}
TOOLS_FIX = (
    "Choose a {name} that can, or turn tool calls on in its server "
    "(llama.cpp: --jinja; vLLM: --enable-auto-tool-choice)."
)
FIXES = {
    Cause.CREDENTIALS: "{host} refused the key{status}. Check {key}.",
    Cause.QUOTA: "The quota at {host} is used up{status}. Check the account's billing.",
    Cause.RATE_LIMIT: "{host} is rate limiting this key{status}. Try again in a minute.",
    Cause.NO_MODEL: "{host} has no model {model}{status}. Check {name}, and {url}, which mostly ends in /v1.",
    Cause.OUTAGE: "{host} is down or out of reach{status}. Check that server, {url}, and any HTTPS_PROXY.",
    Cause.TIMEOUT: "{host} did not answer in time. Check {url}, or raise BOT_MODEL_TIMEOUT.",
    Cause.NO_TOOLS: "{model} answers, but does not call tools. " + TOOLS_FIX,
}
MAIN = {"name": "BOT_MODEL", "url": "OPENAI_BASE_URL", "key": "OPENAI_API_KEY"}
FALLBACK = {"name": "BOT_FALLBACK_MODEL", "url": "BOT_FALLBACK_BASE_URL", "key": "BOT_FALLBACK_API_KEY"}


async def examine(subject: str, check: Awaitable[str]) -> Finding:
    try:
        return Finding("ok", subject, await check)
    except Doubt as doubt:
        return Finding("warn", subject, str(doubt))
    except (SetupError, PlatformRefused) as error:
        return Finding("FAIL", subject, str(error))
    except (PlatformUnavailable, TimeoutError) as error:
        fix = f"Check the network, any HTTPS_PROXY, and {subject.upper()}_API_URL if it is set."
        return Finding("FAIL", subject, f"{str(error) or 'It did not answer in time.'} {fix}")
    except Exception as error:
        # Without its words, which may quote a key.
        return Finding("FAIL", subject, f"The check ended in {type(error).__name__}. Check its settings.")


async def check_platform(adapter: Adapter, settings: Settings) -> str:
    return await asyncio.wait_for(adapter.diagnose(settings), PLATFORM_SECONDS)


async def check_model(settings: Settings) -> str:
    settings.require_model()
    return await _check(Models(settings).main, MAIN)


async def check_fallback(settings: Settings) -> str:
    if not settings.bot_fallback_base_url:
        settings.require_model()  # whose endpoint it shares
    model = Models(settings).fallback
    assert model
    return await _check(model, FALLBACK)


async def _check(model: StreamingChat, names: dict[str, str]) -> str:
    host = model.root_async_client.base_url.netloc.decode()
    try:
        if not (await _probe(model)).tool_calls:
            raise ModelFailure(Cause.NO_TOOLS)
    except ModelFailure as failure:
        status = f" ({failure.status})" if failure.status else ""
        if failure.cause is Cause.OUTAGE and not failure.status and await _answers_unstreamed(model):
            problem = (
                f"{host} answers, but does not stream. Turn streaming on there, and in any proxy before it."
            )
        elif failure.cause in FIXES:
            problem = FIXES[failure.cause].format(host=host, model=model.model_name, status=status, **names)
        else:
            problem = f"{failure} Check {names['name']} and BOT_MODEL_PARAMS."
        if failure.cause is Cause.NO_MODEL and (similar := await _similar_models(model)):
            problem += f" It has {', '.join(similar)}."
        raise SetupError(problem) from None
    return f"{model.model_name} at {host} answers, streams and calls tools"


async def _probe(model: StreamingChat) -> AIMessage:
    try:
        return await model.ainvoke(PROBE, tools=[{"type": "function", "function": PING}])
    except ModelFailure as failure:
        if failure.cause is not Cause.NO_USAGE or not model.stream_usage:
            raise
        model.stream_usage = False  # as a turn would
        return await _probe(model)


async def _answers_unstreamed(model: StreamingChat) -> bool:
    try:
        answer = await model.root_async_client.chat.completions.create(
            model=model.model_name, messages=[{"role": "user", "content": "Say OK."}]
        )
        return bool(answer.choices)
    except (openai.OpenAIError, AttributeError, ValueError):
        return False


async def _similar_models(model: StreamingChat) -> list[str]:
    try:
        offered = [each.id for each in (await model.root_async_client.models.list()).data]
    except (openai.OpenAIError, AttributeError, TypeError, ValueError):
        return []
    return get_close_matches(model.model_name, offered, 5, 0)
