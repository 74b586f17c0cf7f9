"""What is sent to a model, in the same shape for every API."""

import json
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from bots.models.tool_schemas import Schema
from memory.tokens import count_tokens

ROLES = {"human": "user", "ai": "assistant"}
IMAGE_TOKENS = 1000


@dataclass(frozen=True)
class Prompt:
    messages: Sequence[BaseMessage]
    tools: Sequence[Schema] = ()  # in OpenAI's form
    conversation: str = ""  # Prompts with the same value share a prefix, so it serves as a cache key.

    @property
    def image_count(self) -> int:
        parts = [part for each in self.messages if isinstance(each.content, list) for part in each.content]
        return sum(isinstance(part, dict) and part["type"] == "image_url" for part in parts)

    def estimated_tokens(self) -> int:
        texts = [f"{each.text}{getattr(each, 'tool_calls', '') or ''}" for each in self.messages]
        text = "\n".join([*texts, json.dumps(self.tools, ensure_ascii=False)])
        return count_tokens(text) + IMAGE_TOKENS * self.image_count

    def __str__(self) -> str:
        """Formats the prompt for --debug-prompts."""
        messages = self.messages
        user = max(position for position, message in enumerate(messages) if isinstance(message, HumanMessage))
        sections = {
            "system": messages[:1],
            "history": messages[1:user],
            "user": [messages[user]],
            "scratchpad": messages[user + 1 :],
        }
        lines = []
        for title, section in sections.items():
            lines.append(f"--- {title} ---")
            for message in section:
                lines.append(f"[{role_of(message)}] {message.content}")
                calls = message.tool_calls if isinstance(message, AIMessage) else ()
                lines += [f"[call] {json.dumps(call, ensure_ascii=False)}" for call in calls]
        lines += ["--- tools ---", *(json.dumps(tool, ensure_ascii=False) for tool in self.tools)]
        return "\n".join(lines)


# A task that sets this to a list gets every prompt that it, or a task that it starts, gives to a model.
given_prompts: ContextVar[list[Prompt] | None] = ContextVar("given_prompts", default=None)


def role_of(message: BaseMessage) -> str:
    return ROLES.get(message.type, message.type)
