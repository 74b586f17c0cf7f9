"""A result that is too long for the prompt becomes a file of the conversation. The model gets its start."""

import asyncio
import hashlib

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import ToolMessage

from bots import clock
from bots.agent.middleware.base import CallTool, Middleware, ToolResponse, turn_of
from bots.chat.cleaning import clean
from bots.documents.contents import Contents
from bots.documents.formats import MAX_CHARS
from bots.features.files.library import NO_ROOM_REASON, FileLibrary
from bots.features.files.pages import paginate
from bots.features.files.records import Document, Packed, pack
from bots.i18n import tr, translated
from bots.tools.for_reply import ForReply
from bots.tools.results import text_of
from bots.turns.feature import Core
from memory.tokens import count_tokens

FILE_TOOLS = ("read_file", "run_python")


class LongResultMiddleware(Middleware):
    def __init__(self, core: Core, library: FileLibrary) -> None:
        self._core = core
        self._library = library

    async def awrap_tool_call(self, request: ToolCallRequest, handler: CallTool) -> ToolResponse:
        turn, name = turn_of(request), request.tool_call["name"]
        response = await handler(request)
        if not isinstance(response, ToolMessage):
            return response
        if name in FILE_TOOLS and turn.has_documents and (files := await self._library.listing(turn)):
            # It is not saved as a file, since that copy would outlive the original and be open to others.
            return _with_origin(response, [file.document for file in files])
        if turn.policy(name).ephemeral:
            return response
        text = text_of(response)
        file_tools = [each for each in FILE_TOOLS if self._core.rules.may_call(each, turn.person, turn.place)]
        room = self._core.budget.tool_result
        if not file_tools or count_tokens(text[: 10 * room]) <= room:
            return response

        call = f"{turn.claim.attempt.id}/{len(turn.claim.attempt.steps)}/{request.tool_call['id']}"
        document = Document(
            f"{name[:40]}-{hashlib.sha256(call.encode()).hexdigest()[:6]}.txt",
            turn.person.key,
            turn.claim.attempt.to.id,
            at=clock.now(),
            tool=name,
            personal=turn.policy(name).personal,
        )
        packed, start = await asyncio.to_thread(self._file_and_preview, document, text, file_tools)
        if not await self._library.keep(turn.claim, {f"{document.message_id}/{document.name}": packed}):
            turn.notes.append(
                tr(
                    "I read only part of the long result of `{tool}`: {reason}.",
                    tool=name,
                    reason=translated(NO_ROOM_REASON),
                )
            )
            return response
        turn.has_documents = True
        if "read_file" in file_tools and "read_file" not in turn.tools:
            turn.tools.add([self._core.toolbox.fixed["read_file"]])
        return response.model_copy(update={"content": start})

    def _file_and_preview(self, document: Document, text: str, file_tools: list[str]) -> tuple[Packed, str]:
        """Returns the file to store, and its first page with a note on how to read the rest."""
        gaps = [f"it was cut short after {MAX_CHARS:,} characters"] if len(text) > MAX_CHARS else []
        # Cleaning comes first, so that these pages match those of the stored file.
        text = clean(text[:MAX_CHARS], self._core.credentials)
        pages = paginate(text.encode(), self._core.budget.page)
        ways = {
            "read_file": "go on with read_file at page 2, or search it",
            "run_python": "run_python finds it under /data/",
        }
        note = (
            f"[… truncated after page 1 of {len(pages)}. "
            f"The whole result is the file {document.name}: {'; '.join(ways[each] for each in file_tools)}.]"
        )
        start = "".join(pages[0])
        return pack(document, Contents(text, gaps=gaps), []), f"{start}\n{note}"


def _with_origin(response: ToolMessage, documents: list[Document]) -> ToolMessage:
    """Marks a result that may repeat a saved one. The mark is stored, so it holds if the turn is resumed."""
    if not any(each.tool or each.personal for each in documents):
        return response
    origin = ForReply(from_tool=True, personal=any(each.personal for each in documents))
    artifact = response.artifact if isinstance(response.artifact, dict) else {}
    return response.model_copy(update={"artifact": artifact | origin.artifact()})
