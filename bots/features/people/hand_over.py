"""Passes what the bot cannot answer to the people whom the channel names, once in a conversation."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from langchain.tools import BaseTool, ToolRuntime, tool
from pydantic import BaseModel

from bots import clock, logs
from bots.agent.context import TurnContext, check_still_running
from bots.chat import Button, Card, Message, Person, Place
from bots.chat.markdown import as_text
from bots.chat.platform import MAX_MENTIONS
from bots.features.people.notified import Notified, within_cap
from bots.i18n import phrase, speaking, tr, translatable, translated
from bots.sessions.journal import Attempt
from bots.sessions.session import SESSIONS
from bots.tools.context import ToolContext
from bots.turns.commands import Request
from bots.turns.feature import Core
from memory.history import Said, read_turns
from memory.store import Bucket, Transaction

SUMMARY_CHARACTERS = 300
COOLDOWN_SECONDS = 7 * clock.DAY
CHANNEL_COOLDOWN_SECONDS = 600  # Outside threads, each asker can hand over once in this time.
POSTING_SECONDS = 30  # After a crash in the middle of a press, the button works again this soon.
MAX_AN_HOUR = 5  # The limit is for one person, over all conversations.
ALREADY_TOLD_REPLY = phrase("They have already been told of this conversation.")
TOO_MANY_REPLY = phrase(
    "Nobody was told: one person can have {limit} questions handed over an hour.", limit=MAX_AN_HOUR
)
HELP_DESK_NOTE = "This is a help desk. If the sources do not answer a question, call hand_over."
HAND_OVERS = Bucket("handed-over", str)  # A value names the tool call or press that handed over.


class HandOverArguments(BaseModel):
    summary: str


@dataclass
class HandOver:
    core: Core
    on_press: Callable[[Place, str], Awaitable[None]]  # It gets the place and the question's id.

    def tool(self) -> BaseTool:
        @tool(args_schema=HandOverArguments, response_format="content_and_artifact")
        async def hand_over(summary: str, runtime: ToolRuntime[ToolContext]) -> tuple[str, dict[str, object]]:
            """Pass a question that you cannot answer to this channel's people. Sum it up in one sentence."""
            turn = cast(TurnContext, runtime.context)

            def claim(tx: Transaction) -> str:
                check_still_running(tx, turn)
                cause = f"{turn.scope.turn} {runtime.tool_call_id}"
                return _claim_hand_over(tx, turn.place, turn.person.key, turn.person, cause)

            if refusal := await self.core.store.atransact(claim):
                return refusal, {}
            asked = Notified(
                # Translators: This stands in for a summary of the question that is handed over.
                mentions=turn.channel.hand_over_to,
                hand_over=_short(summary) or tr("A question."),
            )
            return "Your answer will notify them. Tell the asker so, briefly.", asked.artifact()

        hand_over.metadata = {
            "safe_to_repeat": True,
            "progress": translatable("Handing over to a person"),
            "confirmation": "",  # The reply has a line of its own for a hand-over.
            "offered": _is_offered,
        }
        return hand_over

    async def help_desk_note(self, turn: TurnContext) -> str:
        """Without this, a model says that it found nothing, and nobody hears of the question."""
        is_help_desk = turn.channel.search_first and _is_offered(turn) and not turn.is_automatic
        may_call = self.core.rules.may_call("hand_over", turn.person, turn.place)
        return HELP_DESK_NOTE if is_help_desk and may_call and self.core.settings.model_gets_tools else ""

    def with_button(self, attempt: Attempt, card: Card) -> Card:
        to, outcome = attempt.to, attempt.outcome
        people = self.core.rules.channel(to.place).hand_over_to
        if not (people and outcome and outcome.label in ("answered", "failed", "refused")):
            return card
        if people[0] in card.mentions or to.author.standing == "bot" or to.place.kind == "dm":
            return card
        button = Button(tr("Ask a person"), f"hand-over {to.id}/{to.author.id}", needs_place=True)
        return replace(card, buttons=(*card.buttons, button))

    def undo_if_not_sent(self, tx: Transaction, attempt: Attempt) -> None:
        """Allows a new hand-over if the turn was stopped after its call, and so notified nobody."""
        to, outcome = attempt.to, attempt.outcome
        people, key = self.core.rules.channel(to.place).hand_over_to, _key(to.place, to.author.key)
        is_unsent = people and outcome and people[0] not in outcome.mentions
        if is_unsent and (tx.get(HAND_OVERS, key) or "").startswith(attempt.id):
            tx.delete(HAND_OVERS, key)

    async def command(self, request: Request) -> Card:
        place, writer, store = request.place, request.platform.writer, self.core.store
        people = self.core.rules.channel(place).hand_over_to
        if not people or place.kind == "dm":
            return Card(tr("Nobody takes questions over here. An admin can tell me who does."))
        to, key = Message("", place, request.person, "", clock.now()), secrets.token_hex(8)
        turns = await store.atransact(lambda tx: list(read_turns(tx, place.session).values()))
        asked = [said for turn in turns for said in turn.said if said.to_bot and not said.by_bot]
        message_id, _, author_id = request.argument.partition("/")
        above = [said for said in asked if said.id == message_id]
        if not (request.is_admin or await self._is_asker(request, above, author_id)):
            return Card(tr("Only the person who asked, or an admin, can hand that over."))
        # In a thread, the first question is handed over. In a channel, it is the one above the button.
        meant = asked if place.thread else above
        question = meant[0] if meant else None
        asker = question.person if question else request.person.key
        claim = partial(_claim_hand_over, place=place, asker=asker, by=request.person, cause=key)
        if refusal := await store.atransact(partial(claim, seconds=POSTING_SECONDS)):
            return Card(translated(refusal))
        with speaking(self.core.rules.language(place)):
            text = _announcement(request.person, question)
        try:
            await writer.post(to, writer.render(text)[0], (), key, None, people[:MAX_MENTIONS])
        except Exception:  # The record is removed, so that the button can be pressed again.
            await store.atransact(lambda tx: tx.delete(HAND_OVERS, _key(place, asker)))
            raise
        await store.atransact(claim)
        logs.audit(request.person.key, place.session, "hand-over", "done")
        await self.on_press(place, question.id if question else "")
        return Card(tr("I have told them."))

    async def _is_asker(self, request: Request, above: list[Said], author_id: str) -> bool:
        if above:
            return above[0].person == request.person.key
        # The history lacks a question that failed or was trimmed, so the button names its author too.
        # Anyone can type a button's command, so that name counts only for someone who took part.
        session = await self.core.store.atransact(lambda tx: tx.get(SESSIONS, request.place.session))
        return author_id == request.person.id and session is not None and request.person.key in session.people


def _announcement(by: Person, question: Said | None) -> str:
    name = as_text(by.name)
    if not question:
        return tr("**Handed over** by {name}", name=name)
    return tr("**Handed over** by {name}: {question}", name=name, question=as_text(_short(question.text)))


def _is_offered(context: ToolContext) -> bool:
    turn = cast(TurnContext, context)
    return bool(turn.channel.hand_over_to) and turn.place.kind != "dm"


def _key(place: Place, asker: str) -> str:
    return place.session if place.thread else f"{place.session} {asker}"


def _claim_hand_over(
    tx: Transaction, place: Place, asker: str, by: Person, cause: str, seconds: float = 0
) -> str:
    """Records a hand-over, or returns why it is refused. A crash may repeat a `cause`, so that passes."""
    if tx.get(HAND_OVERS, _key(place, asker)) not in (None, cause):
        return ALREADY_TOLD_REPLY
    # Bots are exempt: alerts have a limit of their own, and any one of them may be urgent.
    if by.standing != "bot" and not within_cap(tx, f"hand-over {by.key}", cause, MAX_AN_HOUR):
        return TOO_MANY_REPLY
    seconds = seconds or (COOLDOWN_SECONDS if place.thread else CHANNEL_COOLDOWN_SECONDS)
    tx.put(HAND_OVERS, _key(place, asker), cause, expires=clock.now() + seconds)
    return ""


def _short(text: str) -> str:
    return text.strip()[:SUMMARY_CHARACTERS] + ("…" if len(text.strip()) > SUMMARY_CHARACTERS else "")
