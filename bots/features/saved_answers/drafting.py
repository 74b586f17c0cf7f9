"""Reads a thread, and has the model draft a question and an answer from it."""

import json
import re
from collections.abc import Sequence
from importlib.resources import files

from langchain_core.messages import HumanMessage, SystemMessage

from bots import clock
from bots.chat import Message, Person, Place, Platform
from bots.chat.cleaning import clean
from bots.chat.commands import typed_command
from bots.features.saved_answers.records import Source
from bots.models.failures import Cause, ModelFailure
from bots.models.prompt import Prompt
from bots.sessions.session import ERASED, SESSIONS
from bots.turns.feature import Core
from memory.facts.facts import CHOICES, Choices
from memory.secrets import redact
from memory.store import Transaction
from memory.tokens import clip
from memory.words import one_line

MAX_MESSAGES = 40  # Of a longer thread, the model gets the first message and the newest ones.
MAX_QUESTION_CHARACTERS, MAX_ANSWER_CHARACTERS = 300, 3000
_LABEL = r"^[#*_ ]*{}[*_ ]*[:：](?:[*_]+(?=\s))?"  # Models like to put a label in bold.
DRAFT_PATTERN = re.compile(
    rf"{_LABEL.format('question')}(.+?){_LABEL.format('answer')}(.+)",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)


def may_keep(tx: Transaction, core: Core, place: Place, source: Source) -> bool:
    """Whether the message is within retention, and newer than any erase, `off` or `clear`."""
    days, session = core.settings.bot_retention_days, tx.get(SESSIONS, place.session)
    return source.sent_at > max(
        clock.now() - days * clock.DAY if days else 0,
        tx.get(ERASED, source.person) or 0,
        (tx.get(CHOICES, source.person) or Choices()).off_until,
        session.cleared_at if session else 0,
    )


async def read_thread(core: Core, platform: Platform, place: Place, limit: int) -> dict[Source, Message]:
    """Bots' posts are left out, since they may repeat the words of someone who is off or erased."""
    thread = {}
    for message in await platform.history.read_session(place, 0, limit):
        author = message.author
        is_command = typed_command(message.text, core.prefix[1:], core.commands, to_bot=message.addressed)
        if author.standing != "bot" and message.text.strip() and is_command is None:
            by_staff = core.rules.is_staff(author, place)
            thread[Source(message.id, author.key, message.sent_at, message.edited_at, by_staff)] = message
    return await core.store.atransact(
        lambda tx: {source: each for source, each in thread.items() if may_keep(tx, core, place, source)}
    )


async def draft(core: Core, place: Place, person: Person, thread: dict[Source, Message]) -> tuple[str, str]:
    """Returns a question and an answer. It raises `ModelFailure` if the model gives none."""
    tokens = core.budget.message // len(thread)
    asker = next(iter(thread)).person

    def role(source: Source) -> str:
        return "staff" if source.by_staff else "asker" if source.person == asker else "another member"

    lines = [
        {"from": role(source), "text": clip(tidy(core, message.text), tokens)}
        for source, message in thread.items()
    ]
    instructions = files(__package__).joinpath("drafting.md").read_text("utf-8")
    transcript = "\n".join(json.dumps(line, ensure_ascii=False) for line in lines)
    prompt = Prompt([SystemMessage(instructions), HumanMessage(transcript)])
    model_name = core.rules.channel(place).model
    reply = await core.models.call(lambda model: model.answer(prompt), place.scope(person), model_name)
    if reply.finish_reason == "length":
        raise ModelFailure(Cause.CUT_OFF)
    found = DRAFT_PATTERN.search(reply.text)
    if not (found and found[1].strip() and found[2].strip()):
        raise ModelFailure(Cause.UNREADABLE)
    return _fit(core, found[1], found[2])


def as_written(core: Core, thread: dict[Source, Message]) -> tuple[str, str]:
    """The first message and staff's replies, for when the model gives no draft."""
    messages: Sequence[Message] = list(thread.values())
    replies = [each.text for source, each in thread.items() if source.by_staff and each is not messages[0]]
    return _fit(core, messages[0].text, "\n".join(replies) or messages[-1].text)


def tidy(core: Core, text: str) -> str:
    """Removes secrets, and characters that would hide words from the person who approves them."""
    visible = "".join(each for each in text if each.isspace() or one_line(each))
    return redact(clean(visible, core.credentials)).strip()


def _fit(core: Core, question: str, answer: str) -> tuple[str, str]:
    def cut(text: str, limit: int) -> str:
        return text if len(text) <= limit else text[: limit - 1] + "…"

    return (
        cut(one_line(tidy(core, question)), MAX_QUESTION_CHARACTERS),
        cut(tidy(core, answer), MAX_ANSWER_CHARACTERS),
    )
