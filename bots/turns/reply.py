"""Posts and updates one turn's reply, on any platform. Only the parts that changed are edited."""

import asyncio
import logging
import math
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from bots import clock, metrics
from bots.agent.progress import Progress
from bots.chat import Button, Card, File, Platform, PlatformRefused, PlatformUnavailable
from bots.chat.platform import MAX_MENTIONS
from bots.i18n import tr, translatable, translated
from bots.jobs.queue import Superseded
from bots.sessions.inbox import Entry
from bots.sessions.journal import Attempt, Claim
from bots.turns.confirmations import confirmation_lines, without_mark
from memory.words import QUESTION_MARK

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2  # An answer that is ready sooner is posted once, with no draft.
TYPING_SECONDS = 8
# A model that is still thinking about a question after this long will most likely answer it.
THINKING_SECONDS = 2
MAX_PARTS = 5  # a longer answer arrives as a file
MAX_SEARCHED = 200  # This many messages are searched for a file whose upload was cut off.
SLOW_RENDER_CHARS = 4000  # Text with more characters is rendered in a thread, to keep the event loop free.
WORKING_NOTICE = translatable("_Working on it…_")
ATTACHED_NOTICE = translatable("_The whole text is in the attached file._")


def stop_buttons() -> tuple[Button]:
    # Translators: This button stops the answer that is being written.
    return (Button(tr("Stop"), "stop this"),)


class Reply:
    def __init__(self, platform: Platform, claim: Claim, asked: Sequence[Entry]) -> None:
        self._writer, self._history = platform.writer, platform.history
        self._claim = claim
        # A message that joined the turn later does not move the reply.
        first = [entry for entry in asked if entry.key not in claim.attempt.steering]
        self._to = first[-1].message if first else claim.attempt.to
        self._posted = claim.attempt.posted
        self._arrived_at = asked[0].arrived_at if asked else None
        self._written: dict[str, tuple[str, Sequence[Button]]] = {}  # by handle
        self._writing = asyncio.Lock()
        self._streaming: asyncio.Task[None] | None = None

    @property
    def has_written(self) -> bool:
        return bool(self._written)

    @property
    def is_writing(self) -> bool:
        return self._writing.locked()

    def stream(self, progress: Progress, *, may_stay_silent: bool = False) -> None:
        """Show the turn's progress. A turn that may stay silent shows none until an answer is likely."""
        self._streaming = asyncio.create_task(self._stream_drafts(progress, may_stay_silent))

    async def stop_streaming(self) -> None:
        """Stop after any write in progress, because a cancelled post would leave a stray message."""
        if self._streaming:
            async with self._writing:
                self._streaming.cancel()

    async def finish(self, card: Card, files: Sequence[File] = (), notes: str = "") -> bool:
        """Post the final reply. If the platform refuses it, tell the asker in private and return False.

        `PlatformUnavailable` is raised, so that the job is tried again.
        """
        if confirmed := confirmation_lines(self._claim.attempt):
            card = replace(card, text=f"{card.text}\n\n{confirmed}".lstrip("\n"))
            notes = f"{notes}\n\n{confirmed}".strip()
        try:
            parts = await self._render(card.text) if card.text else []
            if len(parts) > MAX_PARTS:
                with suppress(PlatformRefused):  # If the upload is refused, all the parts are posted.
                    await self._upload([File("answer.md", card.text)])
                    parts = [parts[0], *self._writer.render(f"{tr(ATTACHED_NOTICE)}\n\n{notes}".strip())]
            mentions = await self._prepare_mentions(card.mentions if parts else ())
            await self._show_parts(parts, card.buttons, final=True, mentions=mentions)
            self._count_first_text()
            await self._upload(files)
        except PlatformRefused as refusal:
            log.warning("could not deliver the reply: %s", refusal)
            with suppress(PlatformRefused, PlatformUnavailable):
                notice = Card(
                    tr("I could not deliver my answer to you. {reason}", reason=translated(refusal))
                )
                await self._writer.whisper(self._to.place, self._to.author, notice)
            return False
        return True

    async def _render(self, text: str) -> list[str]:
        render = self._writer.render
        return await asyncio.to_thread(render, text) if len(text) > SLOW_RENDER_CHARS else render(text)

    async def _prepare_mentions(self, mentions: Sequence[str]) -> Sequence[str]:
        """Delete what is posted if the reply must notify someone, because an edit notifies nobody."""
        attempt = self._claim.attempt
        if not mentions:
            return ()
        news = "outcome" if attempt.outcome else attempt.approval.id if attempt.approval else "waiting"
        if self._posted.notified_of != news:
            await self._show_parts([], (), final=True)
            self._posted.notified_of = news  # The next post stores this.
        return list(dict.fromkeys(mentions))[:MAX_MENTIONS]

    async def _stream_drafts(self, progress: Progress, may_stay_silent: bool) -> None:
        shown, typing_until = "", 0.0
        pause = min(POLL_SECONDS, self._writer.edit_interval)
        is_question = QUESTION_MARK.search(self._to.text)
        quiet_until = time.monotonic() + THINKING_SECONDS if is_question else math.inf
        with suppress(PlatformRefused, Superseded):  # The final write will get the same error, and handle it.
            while True:
                await asyncio.sleep(pause)
                pause = min(POLL_SECONDS, self._writer.edit_interval)
                async with self._writing:
                    with suppress(PlatformUnavailable):
                        attempt, text = self._claim.attempt, progress.text()
                        steps = sum(bool(call.progress) for call in attempt.calls)
                        if may_stay_silent and not (text or steps) and time.monotonic() < quiet_until:
                            continue
                        if may_stay_silent:
                            # Only a job of several steps is worth a post that may be deleted.
                            text, draft = "", progress.steps(attempt) if steps > 1 else ""
                        else:
                            draft = without_mark(progress.draft(attempt))
                        if draft and draft != shown and self._writer.may_stream(self._to.place):
                            pause = self._writer.edit_interval
                            await self._show_parts((await self._render(draft))[:MAX_PARTS], stop_buttons())
                            shown = draft
                            if text:
                                self._count_first_text()
                        elif not self._posted.handles and time.monotonic() > typing_until:
                            typing_until = time.monotonic() + TYPING_SECONDS
                            if not await self._writer.show_typing(self._to) and not may_stay_silent:
                                await self._show_parts([tr(WORKING_NOTICE)], stop_buttons())

    async def _show_parts(
        self,
        parts: Sequence[str],
        buttons: Sequence[Button],
        *,
        final: bool = False,
        mentions: Sequence[str] = (),
    ) -> None:
        place, handles = self._to.place, self._posted.handles
        if final and self._posted.posting_since and len(handles) >= len(parts):
            # A post was cut off. Repeating it finds its handle, so that it can be deleted below.
            await self._post_part(len(handles), tr(WORKING_NOTICE), stop_buttons())
        for index, part in enumerate(parts):
            content = (part, buttons if index == len(parts) - 1 else ())
            if index == len(handles):
                await self._post_part(index, *content, mentions if index == 0 else (), final=final)
            elif mentions and index == 0:
                continue  # an earlier try has posted it, and an edit would drop the mention
            elif self._written.get(handles[index]) != content:
                await self._claim.check()
                self._written.pop(handles[index], None)
                try:
                    await self._writer.edit(place, handles[index], *content)
                    self._written[handles[index]] = content
                except PlatformRefused:
                    if not final:
                        raise
                    await self._post_part(index, *content)  # someone may have deleted it
        while len(handles) > len(parts):
            await self._claim.check()
            with suppress(PlatformRefused):
                await self._writer.delete(place, handles[-1])
            handles.pop()
            await self._save()

    async def _post_part(
        self,
        index: int,
        part: str,
        buttons: Sequence[Button],
        mentions: Sequence[str] = (),
        *,
        final: bool = False,
    ) -> None:
        attempt, posted = self._claim.attempt, self._posted
        tried_since = posted.posting_since
        posted.posting_since = tried_since or clock.now()
        await self._save()  # Saving also checks the claim.
        await self._claim.sync()
        post = (self._to, part, buttons, f"{attempt.id}-{posted.posts}", tried_since)
        handle = await self._writer.post(*post, mentions)
        if tried_since is not None and handle in posted.handles[:index]:
            # The platform mistook an earlier part with the same text for the lost post.
            handle = await self._writer.post(*post[:-1], None)
        posted.handles[index : index + 1] = [handle]
        posted.posts += 1
        posted.posting_since = None
        self._written[handle] = (part, buttons)
        if final:  # Another commit follows at once, and will store this.
            self._claim.update_and_save_later(self._note_posted)
        else:
            await self._save()

    async def _upload(self, files: Sequence[File]) -> None:
        for file in files:
            checksum = zlib.crc32(ascii(file).encode())
            if checksum not in self._posted.uploads:
                if not await self._has_arrived(file):
                    self._posted.uploading_since = clock.now()
                    await self._save()  # Saving also checks the claim.
                    await self._writer.upload(self._to, file)
                self._posted.uploads.append(checksum)
                self._posted.uploading_since = None
                await self._save()

    async def _has_arrived(self, file: File) -> bool:
        """Whether an upload that was cut off went through. In doubt, a second copy is better than none."""
        if since := self._posted.uploading_since:
            with suppress(PlatformRefused):
                later = await self._history.read_session(self._to.place, since, MAX_SEARCHED, with_own=True)
                by_bots = (message for message in later if message.author.standing == "bot")
                return any(each.name == file.name for message in by_bots for each in message.attachments)
        return False

    async def _save(self) -> None:
        await self._claim.update(lambda tx, attempt: self._note_posted(attempt))

    def _note_posted(self, attempt: Attempt) -> None:
        attempt.posted = self._posted

    def _count_first_text(self) -> None:
        if self._arrived_at:
            metrics.FIRST_TEXT_SECONDS.observe(clock.now() - self._arrived_at)
            self._arrived_at = None
