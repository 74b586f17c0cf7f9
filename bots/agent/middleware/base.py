"""The types that every middleware here uses. All of them are async only."""

from collections.abc import Awaitable, Callable
from typing import Any, cast

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from bots.agent.context import TurnContext
from bots.models.reply import ModelReply

Middleware = AgentMiddleware[AgentState[Any], TurnContext]
Request = ModelRequest[TurnContext]
Response = ModelResponse[Any]
CallModel = Callable[[Request], Awaitable[Response]]
ToolResponse = ToolMessage | Command[Any]
CallTool = Callable[[ToolCallRequest], Awaitable[ToolResponse]]


def turn_of(request: Request | ToolCallRequest) -> TurnContext:
    return cast(TurnContext, request.runtime.context)


def message_of(response: Response) -> ModelReply:
    return cast(ModelReply, response.result[0])
