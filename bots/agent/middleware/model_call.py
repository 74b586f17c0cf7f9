"""Sends the request through the model queue, streams it to the person, and counts what it cost."""

import logging

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage

from bots.agent.middleware.base import CallModel, Middleware, Request, Response, message_of, turn_of
from bots.models.models import Models
from bots.models.streaming import Completion, StreamingChat

log = logging.getLogger(__name__)


class ModelCallMiddleware(Middleware):
    def __init__(self, models: Models) -> None:
        self._models = models

    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        turn = turn_of(request)
        progress = turn.progress

        async def call(model: StreamingChat) -> AIMessage:
            progress.queued, progress.completion = False, Completion()
            settings = {"completion": progress.completion}
            return message_of(await handler(request.override(model=model, model_settings=settings)))

        progress.queued = not self._models.slots.free
        message = await self._models.call(call, turn.scope, turn.channel.model)

        read = message.usage.input
        turn.tokens_used += message.usage.total
        # Our estimate errs high, so only a wide gap means anything.
        if read < turn.sent / 2 and turn.sent > 1500 and not turn.images:
            log.warning(
                "the model's server counted %d prompt tokens of about %d sent, so it may be cutting prompts:"
                " raise its context length (OLLAMA_CONTEXT_LENGTH) or lower BOT_CONTEXT_TOKENS",
                read,
                turn.sent,
            )
        return ModelResponse([message])
