"""Gathers what the agent needs for a turn besides the history: recalled facts and files."""

import asyncio
from dataclasses import replace
from zoneinfo import ZoneInfo

from tzlocal import get_localzone_name

from bots.agent.budget import Budget
from bots.agent.context import Progress, TurnContext
from bots.chat import Platform
from bots.chat.cleaning import clean
from bots.features.files.attachments import read_attachments
from bots.features.files.read_file import excerpt
from bots.features.files.records import DOCUMENTS, Document
from bots.rules import Rules
from bots.sessions.journal import Claim
from bots.sessions.session import SESSIONS
from bots.settings import Settings
from bots.turns.lifecycle import StartedTurn
from memory.facts.facts import Facts
from memory.store import Transaction

MAX_DOCUMENTS = 20  # kept in a session
MAX_SHOWN = 4  # texts, and images
MAX_MESSAGES_READ = 5  # of those with files, in one turn
RECENT_TURNS = 4  # after these, a file is reached through read_file only


class ContextBuilder:
    def __init__(self, settings: Settings, rules: Rules, facts: Facts, credentials: list[str]) -> None:
        self._settings = settings
        self._rules = rules
        self._facts = facts
        self._credentials = credentials
        self._budget = Budget(settings)

    async def prepare(
        self, begun: StartedTurn, claim: Claim, platform: Platform, progress: Progress
    ) -> TurnContext:
        to, asked = begun.attempt.to, begun.asked
        earlier = [said for turn in begun.history.values() for said in turn.said]
        everything = [*earlier, *(entry.said() for entry in begun.entries)]
        turn = TurnContext(
            person=to.author,
            place=to.place,
            scope=to.place.scope(to.author, begun.attempt.id),
            platform=platform,
            timezone=self._timezone(to.author.timezone),
            messages=tuple(entry.message for entry in asked),
            people_wrote=(
                *(said.text for said in earlier if not said.by_bot),
                *(e.message.text for e in begun.entries if e.message.author.standing != "bot"),
            ),
            others_wrote=tuple(said.text for said in everything if said.person != to.author.key),
            shows_outside_text=any(entry.message.author.standing == "bot" for entry in begun.entries),
            is_automatic=asked[-1].said().by_bot,
            claim=claim,
            channel=self._rules.channel(to.place),
            progress=progress,
            summary=begun.summary,
        )
        question = " ".join(entry.task or entry.message.text for entry in asked)
        blocks = []
        if self._settings.bot_long_term_memory:
            blocks.append(await self._facts.recall(turn.scope, question))
        if documents := await self._recent_documents(begun, turn):
            turn.shows_outside_text = True
            turn.images = [each.image for each in documents if each.image][-MAX_SHOWN:]
            texts = [each for each in documents if each.text]
            blocks += await asyncio.to_thread(self._excerpts, texts, question, turn)
        turn.background = "\n".join(filter(None, blocks))
        return turn

    def _excerpts(self, documents: list[Document], question: str, turn: TurnContext) -> list[str]:
        shown = documents[-MAX_SHOWN:]
        texts = [excerpt(each, question, self._budget.documents // len(shown)) for each in shown]
        is_whole = shown == documents and all(
            each.text in text for each, text in zip(shown, texts, strict=True)
        )
        if not is_whole and not self._rules.may_call("read_file", turn.person, turn.place):
            turn.notes.append("I read only parts of the files: they are long, and read_file is off here.")
        return [f"<file>\n{text.replace('</file', '</ file')}\n</file>" for text in texts]

    def _timezone(self, own: str) -> str:
        try:
            return ZoneInfo(own or self._settings.bot_timezone or get_localzone_name()).key
        except (KeyError, ValueError, TypeError):
            return "UTC"

    async def _recent_documents(self, begun: StartedTurn, turn: TurnContext) -> list[Document]:
        new: dict[str, Document] = {}
        with_files = [entry.message for entry in begun.entries if entry.message.attachments]
        if with_files[MAX_MESSAGES_READ:]:
            turn.notes.append(f"I read only the files of the last {MAX_MESSAGES_READ} messages that had any.")
        for message in with_files[-MAX_MESSAGES_READ:]:
            max_bytes = int(self._settings.bot_max_file_mb * 2**20)
            read, notes = await read_attachments(
                turn.platform, message, max_bytes=max_bytes, vision=self._settings.bot_vision
            )
            new |= {
                key: replace(each, text=clean(each.text, self._credentials)) for key, each in read.items()
            }
            turn.notes += notes
        if sum(bool(each.image) for each in new.values()) > MAX_SHOWN:
            turn.notes.append(f"I looked at only the last {MAX_SHOWN} images.")
        last = begun.session.last_document
        turn.has_documents = bool(new) or last is not None
        if not new and (last is None or begun.session.turns - last > RECENT_TURNS):
            return []
        recent = [said for each in list(begun.history.values())[-RECENT_TURNS:] for said in each.said]
        ids = {said.id for said in recent} | {message.id for message in with_files}
        documents = await turn.claim.patiently(lambda tx: _keep(tx, turn.claim, new))
        return [document for document in documents if document.message_id in ids]


def _keep(tx: Transaction, claim: Claim, new: dict[str, Document]) -> list[Document]:
    """Store the new documents, and return all that the session has, oldest first."""
    claim.verify(tx)
    session, bucket = tx.get(SESSIONS, claim.session), DOCUMENTS.of(claim.session)
    assert session
    for key, document in new.items():
        tx.put(bucket, key, document)
    documents = sorted(tx.read(bucket).items(), key=lambda item: item[1].at)
    if new:
        for key, _ in documents[:-MAX_DOCUMENTS]:
            tx.delete(bucket, key)
        session.last_document = session.turns
        session.save(tx)
    return [document for _, document in documents[-MAX_DOCUMENTS:]]
