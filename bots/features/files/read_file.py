"""Pages and passages of the files shared in this session, however large they are."""

import asyncio
import math
import re
from collections.abc import Iterable

from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, tool

from bots.features.files.records import DOCUMENTS, Document
from bots.tools.context import ToolArguments, ToolContext
from memory.store import Store
from memory.tokens import clip, count_tokens, pack

PAGE_TOKENS = 1500
PASSAGE_TOKENS = 250
MAX_PASSAGES = 5
MAX_TERMS = 50
PIECE = re.compile(r"[^\n]{0,160}\n|[^\n]{1,160}(?:[ 。]|\Z)|[^\n]{1,160}")  # a line, or part of a long one
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, kana, Han, Hangul
# Where words have no spaces between them, each pair of characters is a term, as is a lone one.
TERM = re.compile(rf"([^\W{UNSPACED}]+)|(?=([{UNSPACED}]{{2}}))|(?<![{UNSPACED}])([{UNSPACED}])")


class Arguments(ToolArguments):
    name: str
    search: str = ""
    page: int = 1


def read_file_tool(store: Store) -> BaseTool:
    @tool(args_schema=Arguments)
    async def read_file(runtime: ToolRuntime[ToolContext], name: str, search: str = "", page: int = 1) -> str:
        """Read a page of a file shared in this conversation, or search it by keywords."""
        bucket = DOCUMENTS.of(runtime.context.place.session)
        documents = await store.atransact(lambda tx: tx.read(bucket))
        return await asyncio.to_thread(_answer, documents.values(), name, search, page)

    read_file.metadata = {"safe_to_repeat": True, "offered": lambda context: context.has_documents}
    return read_file


def _answer(documents: Iterable[Document], name: str, search: str, page: int) -> str:
    """A miss is an answer: as a failure, it would block the call where the file does exist."""
    newest = {document.name.casefold(): document for document in sorted(documents, key=lambda d: d.at)}
    wanted = name.strip().casefold()
    matches = [newest[wanted]] if wanted in newest else [d for key, d in newest.items() if wanted in key]
    if len(matches) != 1:
        return (
            f"Name one of this conversation's files: {', '.join(d.name for d in newest.values()) or 'none'}."
        )
    document = matches[0]
    if document.image:
        return f"{document.name} is an image, and has no text to read."
    pages = paginate(document.text)
    if search.strip():
        found = _search(pages, search) or "No match. Try other words, or read a page."
        return f"{document.name} has {len(pages)} pages.\n{found}"
    if not 1 <= page <= len(pages):
        return f"{document.name} has pages 1 to {len(pages)}."
    return f"{document.name}, page {page} of {len(pages)}:\n{''.join(pages[page - 1])}"


def excerpt(document: Document, question: str, tokens: int) -> str:
    """For the prompt: the whole text if it fits, else its start and the passages that suit the question."""
    if count_tokens(document.text) <= tokens:
        return f"The file {document.name}:\n{document.text}"
    pages = paginate(document.text)
    parts = clip(f"{pages[0][0]}\n\n{_search(pages, question) or ''.join(pages[0][1:])}", tokens)
    return f"Parts of the file {document.name}. read_file has all of its {len(pages)} pages.\n{parts}"


def paginate(text: str) -> list[list[str]]:
    """Pages, each a list of passages."""
    passages = ["".join(pieces) for pieces in pack(PIECE.findall(text), PASSAGE_TOKENS)]
    return pack(passages, PAGE_TOKENS)


def _search(pages: list[list[str]], query: str) -> str:
    """BM25 without its length factor, since passages are of one size."""
    passages = [(number, passage) for number, page in enumerate(pages, 1) for passage in page]
    texts = [passage.casefold() for _, passage in passages]
    scores = [0.0] * len(texts)
    terms = list(dict.fromkeys("".join(groups) for groups in TERM.findall(query.casefold())))
    for term in terms[:MAX_TERMS]:
        # A word also matches longer forms of itself, but 17 must not match 170.
        pattern = re.compile(rf"(?<![a-z0-9]){term}(?![0-9])" if term.isascii() else term)
        hits = {index: len(pattern.findall(text)) for index, text in enumerate(texts) if term in text}
        hits = {index: count for index, count in hits.items() if count}
        for index, count in hits.items():
            scores[index] += math.log(1 + len(texts) / len(hits)) * count / (count + 0.5)
    best = sorted(range(len(texts)), key=lambda index: -scores[index])[:MAX_PASSAGES]
    return "\n\n".join(f"[page {passages[i][0]}]\n{passages[i][1].strip()}" for i in best if scores[i])
