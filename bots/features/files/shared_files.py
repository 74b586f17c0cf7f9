"""Reads the files that people share, keeps them, and shows the recent ones to the model."""

import asyncio
from dataclasses import replace

from bots.agent.context import TurnContext
from bots.chat.cleaning import clean
from bots.features.files.attachments import read_attachments
from bots.features.files.read_file import excerpt
from bots.features.files.records import DOCUMENTS, Document
from bots.sessions.journal import Claim
from bots.sessions.session import SESSIONS
from bots.turns.feature import Core
from memory.store import Transaction

MAX_DOCUMENTS = 20  # kept in a session
MAX_SHOWN = 4  # texts, and images
MAX_MESSAGES_READ = 5  # of those with files, in one turn
RECENT_TURNS = 4  # after these, a file is reached through read_file only


class SharedFiles:
    def __init__(self, core: Core) -> None:
        self._settings = core.settings
        self._rules = core.rules
        self._credentials = core.credentials
        self._budget = core.budget

    async def prepare(self, turn: TurnContext) -> str:
        documents = await self._recent_documents(turn)
        if not documents:
            return ""
        turn.shows_outside_text = True
        turn.images = [each.image for each in documents if each.image][-MAX_SHOWN:]
        texts = [each for each in documents if each.text]
        return "\n".join(await asyncio.to_thread(self._excerpts, texts, turn.question, turn))

    def _excerpts(self, documents: list[Document], question: str, turn: TurnContext) -> list[str]:
        shown = documents[-MAX_SHOWN:]
        texts = [excerpt(each, question, self._budget.documents // len(shown)) for each in shown]
        is_whole = shown == documents and all(
            each.text in text for each, text in zip(shown, texts, strict=True)
        )
        if not is_whole and not self._rules.may_call("read_file", turn.person, turn.place):
            turn.notes.append("I read only parts of the files: they are long, and read_file is off here.")
        return [f"<file>\n{text.replace('</file', '</ file')}\n</file>" for text in texts]

    async def _recent_documents(self, turn: TurnContext) -> list[Document]:
        new: dict[str, Document] = {}
        with_files = [entry.message for entry in turn.entries if entry.message.attachments]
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
        last = turn.session.last_document
        turn.has_documents = bool(new) or last is not None
        if not new and (last is None or turn.session.turns - last > RECENT_TURNS):
            return []
        recent = [said for each in list(turn.history.values())[-RECENT_TURNS:] for said in each.said]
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
