"""Reads the files that people share, keeps them, and shows the recent ones to the model."""

import asyncio
from dataclasses import replace

from bots.agent.context import Image, TurnContext
from bots.chat import Attachment, Message
from bots.documents.contents import Contents, Unreadable
from bots.documents.file_names import safe_name
from bots.features.files import previews
from bots.features.files.attachments import read_attachment
from bots.features.files.library import FileLibrary, StoredFile
from bots.features.files.records import Document, Packed, pack
from bots.i18n import phrase, tr, translated
from bots.turns.feature import Core

MAX_ATTACHMENTS = 10
MAX_MESSAGES_READ = 5  # A turn reads the files of at most this many messages.
MAX_SHOWN = 4  # The prompt shows at most this many texts, and this many images.
MAX_SEARCHED_CHARS = 1_000_000  # A longer text is previewed only in the turn in which it is shared.
RECENT_TURNS = 4  # After this many turns, the model can reach a file only through the tools.


class SharedFiles:
    def __init__(self, core: Core, library: FileLibrary) -> None:
        self._core = core
        self._library = library

    async def prepare(self, turn: TurnContext) -> str:
        messages = [entry.message for entry in turn.entries if entry.message.attachments]
        last = turn.session.last_document
        turn.has_documents = bool(messages) or last is not None
        if not messages and (last is None or turn.session.turns - last > RECENT_TURNS):
            return ""
        left_out = await self._read_new(turn, messages)
        files = await self._library.listing(turn)
        new_ids = {message.id for message in messages}
        recent_turns = list(turn.history.values())[-RECENT_TURNS:]
        ids = new_ids | {said.id for each in recent_turns for said in each.said}
        recent = [file for file in files if file.document.message_id in ids]
        shared = [file for file in recent if not file.document.tool]
        turn.shows_outside_text |= bool(shared)
        turn.notes += map(translated, left_out)
        turn.notes += [
            note for file in shared if file.document.message_id in new_ids for note in _notes(file.document)
        ]

        blocks = await self._show_texts(turn, shared, new_ids)
        blocks += await self._show_images(turn, shared, new_ids)
        blocks += [previews.file_label(file) for file in shared if file.document.problem]
        # This turn's own results are left out, so that its prompt is the same if the turn is resumed.
        started_at = turn.claim.attempt.started_at
        results = [f.document.name for f in recent if f.document.tool and f.document.at < started_at]
        lines = [f"<file>\n{text.replace('</file', '</ file')}\n</file>" for text in blocks]
        lines += [f"The person is told: {note}" for note in left_out]
        if results:
            lines.append(f"Earlier results that read_file can open: {', '.join(results)}")
        return "\n".join(lines)

    async def _read_new(self, turn: TurnContext, messages: list[Message]) -> list[str]:
        """Reads and stores the new files, and returns notes about those that were over a limit."""
        if not messages:
            return []
        notes: list[str] = []
        if messages[MAX_MESSAGES_READ:]:
            notes.append(
                phrase(
                    "I read only the files of the last {limit} messages that had any.",
                    limit=MAX_MESSAGES_READ,
                )
            )
        # A turn that is resumed, as after an approval, has read some files already.
        done = {file.key for file in await self._library.listing(turn) if not file.document.problem}
        for message in messages[-MAX_MESSAGES_READ:]:
            if (count := len(message.attachments)) > MAX_ATTACHMENTS:
                notes.append(
                    phrase(
                        "I read only the first {limit} of the {count} files.",
                        limit=MAX_ATTACHMENTS,
                        count=count,
                    )
                )
            for attachment in message.attachments[:MAX_ATTACHMENTS]:
                if (key := f"{message.id}/{attachment.id}") not in done:
                    packed = await self._read_file(turn, message, attachment)
                    await self._library.keep(turn.claim, {key: packed})
        return notes

    async def _read_file(self, turn: TurnContext, message: Message, attachment: Attachment) -> Packed:
        settings = self._core.settings
        # The times are a microsecond apart, so that a message's files keep their order.
        at = message.sent_at + message.attachments.index(attachment) / 10**6
        document = Document(safe_name(attachment.name), message.author.key, message.id, at=at)
        try:
            max_bytes = int(settings.bot_max_file_mb * 2**20)
            contents = await read_attachment(
                turn.platform, message, attachment, max_bytes=max_bytes, vision=settings.bot_vision
            )
        except Unreadable as error:
            problem, reason = str(error).rstrip("."), translated(error).rstrip(".。")
            document, contents = replace(document, problem=problem, reasons=[reason]), Contents()
        else:
            document = replace(document, reasons=[*map(translated, contents.gaps)])
        return await asyncio.to_thread(pack, document, contents, self._core.credentials)

    async def _show_texts(self, turn: TurnContext, shared: list[StoredFile], new_ids: set[str]) -> list[str]:
        files = [file for file in shared if file.data_names]
        has_python, can_page = (
            self._core.rules.may_call(tool, turn.person, turn.place) for tool in ("run_python", "read_file")
        )
        blocks = [previews.not_shown_note(file, has_python) for file in files[:-MAX_SHOWN]]
        in_part = files[:-MAX_SHOWN]
        for file in files[-MAX_SHOWN:]:
            document = file.document
            if document.chars > MAX_SEARCHED_CHARS and document.message_id not in new_ids:
                block, is_whole = previews.not_shown_note(file, has_python), False
            else:
                as_text = not has_python and document.message_id in new_ids
                contents = await self._library.contents(turn, file, tables=as_text)
                block, is_whole = await asyncio.to_thread(
                    previews.preview,
                    file,
                    contents.whole_text(),
                    turn.question,
                    self._core.budget.documents // len(files[-MAX_SHOWN:]),
                    page_tokens=self._core.budget.page,
                    has_python=has_python,
                )
            blocks.append(block)
            in_part += [] if is_whole else [file]
        if not can_page and any(not (has_python and file.document.tables) for file in in_part):
            turn.notes.append(tr("I read only parts of the files: they are long, and read_file is off here."))
        return blocks

    async def _show_images(self, turn: TurnContext, shared: list[StoredFile], new_ids: set[str]) -> list[str]:
        files = [file for file in shared if file.document.images or file.document.image]
        if sum(file.document.images for file in files if file.document.message_id in new_ids) > MAX_SHOWN:
            turn.notes.append(tr("I looked at only the last {limit} images.", limit=MAX_SHOWN))
        found = [(file, url) for file in files[-MAX_SHOWN:] for url in await self._library.images(turn, file)]
        turn.images = [Image(url) for _, url in found[-MAX_SHOWN:]]
        shown = [file for file, _ in found[-MAX_SHOWN:]]
        unseen = [
            f"{previews.file_label(file)} is not among them."
            for file in files
            if shown.count(file) < max(file.document.images, 1)
        ]
        lines = [f"{previews.file_label(file)} is image {number}." for number, file in enumerate(shown, 1)]
        return ["\n".join(lines + unseen)] if files else []


def _notes(document: Document) -> list[str]:
    if document.problem:
        (reason,) = document.reasons or [translated(document.problem)]
        return [tr("I could not read `{file}`: {reason}.", file=document.name, reason=reason)]
    notes = [
        tr("I read only part of `{file}`: {reason}.", file=document.name, reason=reason)
        for reason in document.reasons or document.gaps
    ]
    if document.assumed_encoding:
        notes.append(
            tr(
                "About `{file}`: it is not Unicode, so I assumed {encoding}, and some characters may be "
                "wrong. If they are, save it as UTF-8 and send it again.",
                file=document.name,
                encoding=document.assumed_encoding,
            )
        )
    return notes
