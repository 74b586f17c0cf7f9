"""Showing and clearing a conversation."""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from bots import clock, logs
from bots.agent import transcript
from bots.chat import Button, Card, Message, PlatformRefused, PlatformUnavailable
from bots.chat.markdown import as_text
from bots.i18n import speaking, tr, tr_plural
from bots.i18n.formats import (
    format_moment,
    format_number,
    format_percent,
)
from bots.sessions import forgetting
from bots.sessions.inbox import INBOX
from bots.sessions.session import SESSIONS, Session, sessions_of
from bots.turns.commands import Request
from bots.turns.feature import Core
from memory.facts.audience import Fact, may_see
from memory.facts.facts import Facts
from memory.history import SUMMARIES, read_turns, recent_turns
from memory.store import Transaction

SHOWN_TURNS = 5
SHOWN_FACTS = 8
MAX_CHOICES = 10


def conversations_meant(tx: Transaction, request: Request) -> list[Session]:
    """A Slack slash command carries no thread, so in a channel it means the person's own threads there."""
    here = tx.get(SESSIONS, request.place.session)
    if request.place.thread or (here and _has_content(tx, here)):
        return [here] if here else []
    # `sessions_of` also returns the threads in which they were only quoted.
    theirs = [each for each in sessions_of(tx, request.person.key) if request.person.key in each.people]
    in_channel = (each for each in theirs if each.place.audience == request.place.audience)
    return [each for each in in_channel if _has_content(tx, each)]


def _has_content(tx: Transaction, session: Session) -> bool:
    return bool(read_turns(tx, session.id) or tx.get(SUMMARIES, session.id) or tx.read(INBOX.of(session.id)))


@dataclass
class ConversationCommands:
    core: Core
    facts: Facts
    list_facts: Callable[[Request], Awaitable[Card]]

    async def show(self, request: Request) -> Card:
        for session in (await self.facts.store.atransact(lambda tx: conversations_meant(tx, request)))[:1]:
            await self.core.recheck.sync_session(session.id)
        remembered, size = await self.facts.store.atransact(lambda tx: self._describe(tx, request))
        facts = await self.list_facts(replace(request, argument=""))
        return Card("\n\n".join(filter(None, [remembered, facts.text, size])), facts.buttons)

    def _describe(self, tx: Transaction, request: Request) -> tuple[str, str]:
        """Returns what is remembered of the conversation, and a line about its size."""
        sessions, budget = conversations_meant(tx, request), self.core.budget
        if not sessions:
            return "", tr("**Conversation**: nothing yet.")
        session = sessions[0]
        self.core.expiry.apply(tx, session)
        turns = recent_turns(tx, session.id)
        live = {number: turn for number, turn in turns.items() if not turn.dropped}
        used = transcript.tokens_in(transcript.history_messages(live, budget))
        lines = []
        if sessions[1:]:
            lines.append(
                tr_plural(
                    "This is the latest of your {count} conversation here.",
                    "This is the latest of your {count} conversations here.",
                    len(sessions),
                )
            )
        if summary := tx.get(SUMMARIES, session.id):
            lines.append(tr("**Summary**: {summary}", summary=as_text(summary.text)))
        if turns:
            lines += ["", tr("**Recent turns**")]
        for turn in list(turns.values())[-SHOWN_TURNS:]:
            lines += [f"- {_short(said.name)}: {_short(said.text)}" for said in turn.said[-3:] if said.to_bot]
            # Translators: "Me" is the bot.
            lines.append("- " + tr("Me: {answer}", answer=_short(turn.answer) or tr("(no answer)")))
        size = tr_plural(
            "**Conversation**: {count} turn, using {used} of {budget} tokens "
            "({share} of the history budget).",
            "**Conversation**: {count} turns, using {used} of {budget} tokens "
            "({share} of the history budget).",
            len(turns),
            used=format_number(used),
            budget=format_number(budget.history),
            share=format_percent(used / budget.history),
        )
        return "\n".join(lines).strip(), size

    async def clear(self, request: Request) -> Card:
        card, cleared = await self.facts.store.atransact(lambda tx: self._clear(tx, request))
        if cleared:
            logs.audit(request.person.key, cleared.id, "clear", "done")
            for listener in self.core.listeners:
                await listener.cleared(cleared.id, cleared.cleared_at)
        if cleared and cleared.people - {request.person.key}:
            to = Message("", cleared.place, request.person, "", clock.now())
            with (
                speaking(self.core.rules.language(cleared.place)),
                suppress(PlatformRefused, PlatformUnavailable),
            ):
                notice = tr(
                    "_{name} cleared my memory of this conversation._", name=as_text(request.person.name)
                )
                writer = request.platform.writer
                await writer.post(to, writer.render(notice)[0], (), secrets.token_hex(8), None)
        return card

    def _clear(self, tx: Transaction, request: Request) -> tuple[Card, Session | None]:
        if request.argument:  # A button names the session, since it may have been sent to a DM.
            named = tx.get(SESSIONS, request.argument)
            if not named or (
                request.person.key not in named.people and named.place.audience != request.place.audience
            ):
                return Card(
                    tr("Nothing was cleared. Run `clear` with no more words, in the conversation.")
                ), None
            sessions = [named]
        else:
            sessions = conversations_meant(tx, request)
        if not sessions:
            return Card(tr("Nothing was cleared: there is no conversation of yours here.")), None
        if sessions[1:]:
            return _ask_which_to_clear(tx, sessions), None
        session = sessions[0]
        if request.person.key not in session.people and not request.is_operator:
            return Card(
                tr("Nothing was cleared: only someone who took part, or an operator, can do that.")
            ), None

        unanswered = forgetting.clear(tx, self.core.jobs, self.core.records, session, request.missed_at)
        if session.id == request.place.session:
            lines = [tr("Cleared this conversation: its history and summary are gone for good.")]
        else:
            date = _date_label(session)
            lines = [
                tr("Cleared your thread from {date}: its history and summary are gone for good.", date=date)
            ]
        if unanswered:
            lines.append(
                tr_plural(
                    "That includes {count} message that I had not answered yet.",
                    "That includes {count} messages that I had not answered yet.",
                    unanswered,
                )
            )
        facts = self._facts_from(tx, session.id, request)
        if not facts:
            return Card(" ".join(lines)), session
        lines += [
            tr("I still keep these facts from it:"),
            *(f"- `{f.id}` {as_text(f.text)}" for f in facts[:SHOWN_FACTS]),
        ]
        if facts[SHOWN_FACTS:]:
            lines.append("- " + tr_plural("and {count} more", "and {count} more", len(facts) - SHOWN_FACTS))
        removable = any(request.may_remove(fact) for fact in facts)
        button = Button(tr("Forget them too"), f"forget-from {session.id}", "danger")
        return Card("\n".join(lines), (button,) if removable else ()), session

    async def forget_from(self, request: Request) -> Card:
        def forget(tx: Transaction) -> int:
            facts = self._facts_from(tx, request.argument, request)
            ids = [fact.id for fact in facts if request.may_remove(fact)]
            return len(self.facts.forget(tx, ids))

        count = await self.facts.store.atransact(forget)
        return Card(
            tr_plural(
                "Forgot {count} fact from that conversation.",
                "Forgot {count} facts from that conversation.",
                count,
            )
        )

    def _facts_from(self, tx: Transaction, session: str, request: Request) -> list[Fact]:
        return [fact for fact in self.facts.from_session(tx, session) if may_see(fact, request.scope)]


def _ask_which_to_clear(tx: Transaction, sessions: list[Session]) -> Card:
    lines = [
        tr_plural(
            "Nothing was cleared yet: you have {count} conversation here. "
            "Choose one, or type `!memory clear` in its thread.",
            "Nothing was cleared yet: you have {count} conversations here. "
            "Choose one, or type `!memory clear` in its thread.",
            len(sessions),
        )
    ]
    buttons = []
    for number, session in enumerate(sessions[:MAX_CHOICES], start=1):
        turns = read_turns(tx, session.id).values()
        asked = (said.text for turn in turns for said in turn.said if said.to_bot)
        lines.append(f"{number}. {_date_label(session)}: {_short(next(asked, ''), 80)}")
        # Translators: This button makes the bot forget the conversation with that number.
        label = tr("Clear {number}", number=number)
        buttons.append(Button(label, f"clear {session.id}", "danger", needs_place=True))
    return Card("\n".join(lines), tuple(buttons))


def _date_label(session: Session) -> str:
    return f"{format_moment(datetime.fromtimestamp(session.joined_at, UTC))} UTC"


def _short(text: str, characters: int = 120) -> str:
    return as_text(text[:characters]) + ("…" if len(text) > characters else "")
