"""What a tool may know about the turn that calls it, from outside the model's arguments.

A tool takes it as `runtime: ToolRuntime[ToolContext]`, and declares the rest in its `metadata`:

    safe_to_repeat   True if a call that a crash cut off may run again
    needs_approval   True, or a function of the arguments and this context
    approvers        user or role ids who decide, in place of the asker and the admins
    asker_approves   True if only the asker decides
    timeout          seconds, in place of BOT_TOOL_TIMEOUT
    vouches_urls     True if URLs in its output come from outside, and not from the model
    offered          a function of this context: whether the model is told of the tool in this turn
"""

from dataclasses import dataclass, field

from bots.chat import Message, Person, Place, Platform
from memory.scope import Scope


@dataclass(frozen=True)
class ToolOutput:
    tool: str
    arguments: dict[str, object]
    text: str
    failed: bool = False
    vouches_urls: bool = False


@dataclass(kw_only=True)
class ToolContext:
    person: Person
    place: Place
    scope: Scope
    platform: Platform
    timezone: str  # the speaker's, as an IANA name
    messages: tuple[Message, ...]  # what this turn answers
    people_wrote: tuple[str, ...] = ()  # the texts of people in this conversation, these messages too
    others_wrote: tuple[str, ...] = ()  # the texts of everyone there but the speaker, bots too
    is_automatic: bool = False  # a reminder or another bot started this turn
    has_documents: bool = False  # files were shared in this conversation
    shows_outside_text: bool = False  # those files, or another bot's post, are in this turn's message
    outputs: list[ToolOutput] = field(default_factory=list)  # from the earlier steps of this turn
