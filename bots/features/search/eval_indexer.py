"""Completes the index for `twiceshy eval`. A leak test on an index that is still filling proves nothing."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from bots import clock, logs
from bots.chat import Place
from bots.chat.cleaning import escape_invisible
from bots.features.search.library import Library
from bots.features.search.names import place_names
from bots.features.search.places import ChannelSelection, place_states
from bots.features.search.source_reader import SourceReader
from bots.settings import SetupError
from bots.turns.feature import Core
from memory.index import IndexUnavailable

PROGRESS_SECONDS = 5
CHANNEL_WAIT_SECONDS = 3  # A bot that has just started reads a few short channels within this time.
MAX_NAMED = 10
OTHER_EMBEDDER_ERROR = (
    "The index was made with the embedder {used}, and BOT_EMBEDDER gives {given}. "
    "Start the bot with the new one first, or try it with a BOT_DATA_DIR of its own."
)


class EvalIndexer:
    def __init__(self, core: Core, library: Library, readers: Sequence[SourceReader]) -> None:
        self._core, self._library, self._readers = core, library, readers

    async def finish_indexing(self, places: Sequence[Place]) -> bool:
        """Reads the documents as the bot would. Only the bot reads channels, as it alone hears of edits."""
        embedder = await self._library.read(lambda engine: engine.database.embedder())
        if embedder not in ("", self._core.index.name):  # Embedding would delete the bot's vectors.
            raise SetupError(OTHER_EMBEDDER_ERROR.format(used=embedder, given=self._core.index.name))
        has_messages = await self._require_channels(places)
        for reader in self._readers:
            await self._read(reader)
        try:
            await _with_progress(self._embed(), self._embedding_progress)
        except IndexUnavailable:  # The embedder has logged the cause.
            logs.say("Without the embedder, these cases are searched by words alone.")
        return has_messages or bool(self._readers)

    async def _require_channels(self, places: Sequence[Place]) -> bool:
        """Any channel of a workspace could be what leaks, so all that are to be searched must be indexed."""
        selection = ChannelSelection(self._core.settings)
        workspaces, has_messages = {each.workspace_key for each in places}, False
        for name in {each.platform for each in places} if selection.has_channels else ():
            platform = self._core.platforms[name]
            listed = filter(selection.covers, await platform.history.channels())
            wanted = {each.audience: each for each in listed if each.workspace_key in workspaces}
            until = time.monotonic() + CHANNEL_WAIT_SECONDS
            while (unread := await self._unread(wanted)) and time.monotonic() < until:  # noqa: ASYNC110
                await asyncio.sleep(0.2)
            if unread:
                names = await place_names(platform, {key: wanted[key] for key in list(unread)[:MAX_NAMED]})
                listing = ", ".join(f"{each} {unread[key]}".strip() for key, each in names.items())
                more = f" and {len(unread) - MAX_NAMED} more" if len(unread) > MAX_NAMED else ""
                raise SetupError(
                    f"Not indexed yet: {escape_invisible(listing)}{more}. Only the bot reads channels, so "
                    f"let it run until `{self._core.prefix} sources` shows that it has read them."
                )
            sizes = await self._library.read(lambda engine: engine.database.sources())
            has_messages |= any(sizes[key].size for key in wanted)
        return has_messages

    async def _unread(self, wanted: dict[str, Place]) -> dict[str, str]:
        """Maps each place whose first reading is not finished to the reason, if there is one."""
        known = await self._library.read(lambda engine: place_states(engine.database.sources()))
        return {
            key: f"({state.problem})" if state and state.problem else ""
            for key in wanted
            if not (state := known.get(key)) or state.first
        }

    async def _read(self, reader: SourceReader) -> None:
        source = reader.source

        async def read_all() -> None:
            with TemporaryDirectory() as folder:
                if source.copy:  # The bot may be writing to its own copy just now.
                    source.copy = Path(folder, "copy")
                while not await reader.update():
                    pass

        async def progress() -> str:
            stored = await reader.stored_state()
            return f"Reading {source.address}: {stored[1] if stored else 0:,} passages so far."

        if source.kind == "folder" and not await asyncio.to_thread(Path(source.address).is_dir):
            raise SetupError(f"BOT_DOCS names {source.address}, which is not a folder here. Check the path.")
        if source.kind == "folder":
            reader.refresh_now()  # Otherwise a subfolder that was just deleted would stay for a minute.
        stored = await reader.stored_state()
        if (
            stored
            and not stored[0].is_reading
            and clock.now() < stored[0].refreshed_at + source.refresh_seconds
        ):
            source.needs_credentials = stored[0].needs_credentials  # The bot would not read it again yet.
        else:
            await _with_progress(read_all(), progress)
            stored = await reader.stored_state()
        assert stored
        state, passages = stored
        if state.away and not (state.refreshed_at and passages):
            raise SetupError(f"BOT_DOCS names {source.address}, but {escape_invisible(state.away)}.")
        if not passages:
            raise SetupError(f"BOT_DOCS names {source.address}, which holds no document that can be read.")
        reader.is_behind = False
        line = f"Documents: {state.files:,} in {source.address}"
        if gaps := len(state.problems | state.gaps):
            line += f"; {gaps:,} could not be read in full"
        logs.say(f"{line}; it is out of reach, so this is an earlier reading." if state.away else f"{line}.")

    async def _embed(self) -> None:
        engine = await self._library.read(lambda engine: engine)
        # A search waits only a second for the embedder to load, and then goes by words alone.
        await asyncio.to_thread(self._core.index.embed, ["ready"])
        while await asyncio.to_thread(engine.embed_more):
            pass
        await asyncio.to_thread(engine.warm_up)

    async def _embedding_progress(self) -> str:
        left = await self._library.read(lambda engine: engine.unembedded())
        return f"Embedding: {sum(left.values()):,} passages to go."


async def _with_progress(work: Awaitable[None], progress: Callable[[], Awaitable[str]]) -> None:
    task = asyncio.ensure_future(work)
    try:
        while not (await asyncio.wait([task], timeout=PROGRESS_SECONDS))[0]:
            logs.say(await progress())
        task.result()
    finally:
        task.cancel()
