"""Runs a turn's searches, before the model's first call or when it asks, and opens their hits."""

import asyncio
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from bots import clock
from bots.agent.context import TurnContext
from bots.chat.citations import Citation
from bots.chat.markdown import as_text
from bots.features.search import small_model
from bots.features.search.audience import Audience, Sources
from bots.features.search.excerpts import TokenBudget
from bots.features.search.finder import Finder, Hits, Search
from bots.features.search.results import (
    READ_TOOL_NAME,
    TOOL_NAME,
    Labels,
    Result,
    format_excerpts,
    sources_of,
)
from bots.features.search.saved import SavedHits, as_passages, find_saved
from bots.features.search.source_reader import SourceReader
from bots.features.search.standing import Standings
from bots.features.search.status import SearchStatus, found_nothing
from bots.i18n import tr, translatable
from bots.i18n.formats import format_list
from bots.sessions.journal import Outcome
from bots.tools.context import ToolContext
from bots.turns.citations import StoredCitations, turn_citations
from bots.turns.feature import Core
from bots.turns.saved_answer import SavedAnswers
from memory.search import Passage, Query, SearchUnavailable
from memory.words import QUESTION_MARK

log = logging.getLogger(__name__)

# A search waits this long for the documents to be indexed for the first time.
WAIT_SECONDS, TERMINAL_WAIT_SECONDS = 0.5, 30
CONTEXT_CHARS = 300  # A follow-up is also searched with this much of each of two earlier messages.
# An alert's title links to the monitoring system, and the words of that address would be searched for too.
LINK_TARGET = re.compile(r"(?<=\])\(https?://[^\s()]*\)")
NO_SOURCE_RESULT = "No channel or source of that name can be searched from here. Try without one."
NO_HIT_RESULT = "No hit has that number. Numbers last for one turn, so search again."
GONE_RESULT = "That source cannot be opened from here now. Search again, or use read_channel for a message."
UNAVAILABLE_RESULT = "Search is away just now, so nothing was searched. Say so; do not guess."
INCOMPLETE_NOTE = "Some sources could not be checked just now, and are left out."
MISSING_NOTE = "{names} cannot be reached just now, and was not searched. Say so; do not guess."
STILL_READING_NOTE = "Some sources are still being read, so there may be more."
NOTHING_NOTE = translatable(
    "I found nothing on this in the documents and channels that I can search from here."
)
UNAVAILABLE_NOTE = translatable("I could not search just now, so this answer has no sources.")
MISSING_SOURCE_NOTE = translatable("I cannot reach {sources} just now, so I could not search there.")


@dataclass
class TurnSearches:
    has_hits: bool = False
    has_failed: bool = False
    behind: set[str] = field(default_factory=set)  # These sources were still being read for the first time.
    searched_first: bool = False
    for_small_model: dict[Passage, Citation] = field(default_factory=dict)


class Answers:
    def __init__(
        self,
        core: Core,
        audience: Audience,
        finder: Finder,
        source_readers: Sequence[SourceReader],
        saved: SavedAnswers,
    ) -> None:
        self._core = core
        self._audience = audience
        self._finder = finder
        self._saved = saved
        self._standings = Standings(core)
        self._source_readers = source_readers
        self._is_model_small = not core.settings.model_gets_tools

    def may_search(self, turn: ToolContext) -> bool:
        return self._core.rules.may_call(TOOL_NAME, turn.person, turn.place)

    async def search(self, turn: TurnContext, query: Query, channel: str) -> Result:
        try:
            return await self._search(turn, query, channel)
        except SearchUnavailable as error:
            return _without_search(turn, error)

    async def _search(self, turn: TurnContext, query: Query, channel: str) -> Result:
        sources = await self._sources(turn)
        read_at, tokens = clock.now(), self._core.budget.page
        saved = await find_saved(self._saved, turn, query, tokens // 2, channel)
        if channel.strip() and not (
            await sources.narrow_to_name(turn.platform, turn.place, channel) or saved.all
        ):
            return Result(NO_SOURCE_RESULT)
        hits = await self._find(turn, sources, saved, query, TokenBudget(tokens))
        return await self._format(turn, sources, hits, read_at, saved)

    async def read(self, turn: TurnContext, number: int, page: int) -> Result:
        try:
            return await self._read(turn, number, page)
        except SearchUnavailable as error:
            return _without_search(turn, error)

    async def _read(self, turn: TurnContext, number: int, page: int) -> Result:
        """Access is checked again, since it may have changed since the search."""
        if not (hit := turn_citations(turn).known.get(number)):
            return Result(NO_HIT_RESULT)
        sources, read_at = await self._sources(turn), clock.now()
        hits = await self._finder.open(turn.platform, sources, hit, page, self._core.budget.page)
        if hits.page and not 1 <= page <= hits.page.count:
            return Result(f"There are pages 1 to {hits.page.count}.")
        if not (hits.page and hits.excerpts):
            return Result(INCOMPLETE_NOTE if hits.is_incomplete or sources.in_doubt else GONE_RESULT)
        notes = []
        if (count := hits.page.count) > 1:
            notes.append(f"This is page {page} of {count}. Hit {number} is on page {hits.page.with_hit}.")
        if page < count:
            notes.append(
                f"{READ_TOOL_NAME}({number}, page={page + 1}) goes on. Read on, or say what you left out."
            )
        return await self._format(turn, sources, hits, read_at, SavedHits(), notes)

    async def search_first(self, turn: TurnContext) -> str:
        searched = turn.state(TurnSearches)
        # A turn that resumes after a restart or an approval has made searches already.
        for call in turn.claim.attempt.calls:
            if call.tool == TOOL_NAME and call.result and "for_reply" in call.result.artifact:
                turn_citations(turn).is_expected = True
                _note_search(turn, has_hits=bool(StoredCitations.from_call(call).citations))
        if not ((turn.channel.search_first or self._is_model_small) and self.may_search(turn)):
            return ""
        budget = TokenBudget(self._core.budget.documents, may_widen=not self._is_model_small)
        read_at = clock.now()
        query, context = Query(LINK_TARGET.sub("", turn.question)), _earlier_questions(turn)
        saved = await find_saved(self._saved, turn, query, budget.tokens // 2)
        if context and not saved.all:
            in_context = Query(f"{query.text}\n{context}")
            saved = (await find_saved(self._saved, turn, in_context, budget.tokens // 2)).as_related()
        try:
            sources = await self._sources(turn)
            hits = await self._find(turn, sources, saved, query, budget, context)
        except SearchUnavailable as error:
            result = _without_search(turn, error)
            return "" if self._is_model_small else result.text
        searched.searched_first = True
        turn.shows_outside_text |= bool(hits.excerpts or saved.all)
        if not self._is_model_small:
            return (await self._format(turn, sources, hits, read_at, saved)).text
        best = hits.ranked[: small_model.MAX_PASSAGES]
        labels = await Labels.look_up(turn, sources, best)
        shown = (
            as_passages(saved.same)
            | {each: labels.citation(each) for each in best}
            | as_passages(saved.related)
        )
        searched.for_small_model = dict(list(shown.items())[: small_model.MAX_PASSAGES])
        return small_model.format_passages(searched.for_small_model)

    async def add_sources(self, turn: TurnContext, outcome: Outcome) -> None:
        searched = turn.state(TurnSearches)
        if searched.has_failed and not searched.has_hits and outcome.label == "answered":
            turn.notes.append(tr(UNAVAILABLE_NOTE))
        if outcome.label != "answered" or not searched.searched_first:
            return
        if self._is_model_small:
            cited = small_model.with_citations(outcome.text, turn.question, searched.for_small_model)
            outcome.text, outcome.answer, turn_citations(turn).used = cited
        # In a `search_first` channel, a thread opens with a question. Elsewhere it may open with "Hello".
        opens_thread = turn.channel.search_first and not turn.history
        is_question = opens_thread or QUESTION_MARK.search(turn.question)
        if found_nothing(turn) and is_question and outcome.text:
            turn.notes.append(tr(NOTHING_NOTE))

    async def _sources(self, turn: TurnContext) -> Sources:
        turn_citations(turn).is_expected |= not self._is_model_small
        # In the terminal, the first question arrives just as the indexing starts.
        timeout = TERMINAL_WAIT_SECONDS if turn.place.platform == "terminal" else WAIT_SECONDS
        await asyncio.gather(*(reader.wait(timeout) for reader in self._source_readers))
        # This is noted before the search, since a reading may end between the search and its result.
        turn.state(TurnSearches).behind = {
            each.source.source for each in self._source_readers if each.is_behind
        }
        return await self._audience.sources(turn.platform, turn.place, turn.person)

    async def _find(
        self,
        turn: TurnContext,
        sources: Sources,
        saved: SavedHits,
        query: Query,
        budget: TokenBudget,
        context: str = "",
    ) -> Hits:
        asked = [each.message for each in turn.entries if each.wants_answer]
        standing = partial(self._standings.of, turn.platform, turn.place, sources)
        hits = Hits([])
        if sources.documents or sources.places:
            search = Search(query, asked, budget._replace(tokens=budget.tokens - saved.tokens), context)
            hits = await self._finder.find(turn.platform, sources, search, standing)
        turn.state(SearchStatus).is_incomplete |= hits.is_incomplete or sources.in_doubt or saved.in_doubt
        _note_search(turn, has_hits=bool(saved.same or (hits.excerpts and not hits.is_only_context)))
        if (missing := self._missing(sources)) and (status := turn.state(SearchStatus)).found_nothing:
            status.found_nothing, status.is_incomplete = False, True  # It is no gap in the documents.
            note = tr(MISSING_SOURCE_NOTE, sources=format_list(map(as_text, missing)))
            if note not in turn.notes:
                turn.notes.append(note)
        return hits

    async def _format(
        self,
        turn: TurnContext,
        sources: Sources,
        hits: Hits,
        read_at: float,
        saved: SavedHits,
        notes: Sequence[str] = (),
    ) -> Result:
        notes = (
            [*notes, INCOMPLETE_NOTE]
            if hits.is_incomplete or sources.in_doubt or saved.in_doubt
            else [*notes]
        )
        if not hits.page and _is_still_reading(turn, sources):
            notes.append(STILL_READING_NOTE)
        if not hits.page and (missing := self._missing(sources)):
            notes.append(MISSING_NOTE.format(names=", ".join(missing)))
            if not (hits.excerpts or saved.all):
                return Result("\n".join(notes))
        labels, standing = await asyncio.gather(
            Labels.look_up(turn, sources, hits.passages),
            self._standings.of(turn.platform, turn.place, sources, hits.passages),
        )
        offers_rest = not hits.page and self._core.rules.may_call(READ_TOOL_NAME, turn.person, turn.place)
        result = format_excerpts(hits.excerpts, saved, labels, standing, notes, offers_rest=offers_rest)
        quoted = sources_of(hits.passages, sources, read_at)
        quoted.places += [(each.place, list(each.messages)) for each in saved.all]
        return replace(result, sources=quoted)

    def _missing(self, sources: Sources) -> list[str]:
        """Names the sources that are away, and of which the index holds nothing."""
        missing = (reader.source for reader in self._source_readers if reader.is_missing)
        return [each.name for each in missing if each.source in sources.documents]


def _is_still_reading(turn: TurnContext, sources: Sources) -> bool:
    behind = turn.state(TurnSearches).behind
    return bool(behind & sources.documents.keys()) or any(each.first for each in sources.places.values())


def _without_search(turn: TurnContext, error: SearchUnavailable) -> Result:
    """This is no tool error, since the gatekeeper would go on refusing searches once the index is back."""
    log.warning("could not search: %s", error)
    turn.state(TurnSearches).has_failed = turn.state(SearchStatus).is_incomplete = True
    return Result(UNAVAILABLE_RESULT)


def _note_search(turn: TurnContext, *, has_hits: bool) -> None:
    searched = turn.state(TurnSearches)
    searched.has_hits |= has_hits
    turn.state(SearchStatus).found_nothing = not searched.has_hits


def _earlier_questions(turn: TurnContext) -> str:
    """Returns what a follow-up such as "how much does it cost?" most likely refers to."""
    said = [each for earlier in turn.history.values() for each in earlier.said]
    said += [each.to_said() for each in turn.entries if not each.wants_answer]
    # A thread is about its first message. A DM goes on for ever, so there only the latest ones count.
    picked = [*said[:1], *said[-1:]] if turn.place.thread else said[-2:]
    return "\n".join(dict.fromkeys(each.text[:CONTEXT_CHARS] for each in picked))
