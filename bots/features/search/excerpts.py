"""Chooses how much of a document or a thread the model gets: all of a short one, and pages of a long one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from bots.chat.citations import Citation
from bots.features.search.indexer import Address
from memory.search import Database, Passage
from memory.search.neighbours import MAX_PAUSE_SECONDS
from memory.search.terms import terms
from memory.tokens import count_tokens, pack

MAX_WHOLE_TOKENS = 2000  # A document or a thread with up to this much text comes whole in a hit.
MAX_WIDENED_TOKENS = 8000  # However large the model's window is, hits are widened only up to this total.
ENDING_PASSAGES = 4  # A hit in a longer thread comes with this many passages from the thread's end.
TALK_MESSAGES = 8  # The talk around a message outside a thread has up to this many on each side.
HEADING = "[100] {not staff, solved} A Long Name in #a-long-channel, 2000-01-01"  # It stands for any heading.

Item = tuple[str, str]  # An item is a source's name, and a document's name or a message's id.


class TokenBudget(NamedTuple):
    tokens: int  # This is for the whole result.
    may_widen: bool = True


@dataclass
class Excerpt:
    kind: Literal["document", "thread", "talk"]
    shown: list[Passage]  # Both lists are in the order of reading.
    whole: list[Passage]
    first: Sequence[Passage] = ()  # The model gets these ahead of the other passages.

    def sections(self) -> list[list[Passage]]:
        """Groups all the passages by their section, or by their message."""
        return [list(group) for _, group in groupby(self.whole, lambda each: (each.item, each.title))]


@dataclass
class Page:
    excerpt: Excerpt  # It shows nothing if there is no page of that number.
    count: int
    with_hit: int  # This is the number of the page that has the hit.


def item_of(passage: Passage) -> Item:
    return passage.source, passage.item


def excerpts_of(
    database: Database,
    query: str,
    ranked: Sequence[Passage],
    widened: Collection[Passage],
    budget: TokenBudget,
    own: set[Item],
) -> list[Excerpt]:
    """Groups the passages by document or thread, and widens the groups that have a passage of `widened`."""
    groups: dict[tuple[str, ...], list[Passage]] = {}
    spent = 0
    for passage in ranked:
        if spent and spent + _tokens([passage]) > budget.tokens:
            break
        spent += _tokens([passage])
        groups.setdefault((*passage.conversation, _file(passage)), []).append(passage)

    excerpts: list[Excerpt] = []
    spare = min(budget.tokens, MAX_WIDENED_TOKENS) - spent
    for hits in groups.values():
        excerpt = _whole_of(database, hits[0])
        excerpt.whole = [each for each in excerpt.whole if item_of(each) not in own]
        ids = {each.id for each in hits}
        excerpt.shown = [each for each in excerpt.whole if each.id in ids]
        if budget.may_widen and any(each in widened for each in hits):
            # The best hit is worth more whole than the last ones are at all, so it may push them out.
            allowed = spare if excerpts else max(spare, budget.tokens // 2 - _tokens(excerpt.shown))
            spare -= _widen(excerpt, allowed)
            if excerpt.kind == "thread":
                spare -= _add_ending(excerpt, spare if excerpts else budget.tokens - _tokens(excerpt.shown))
        if excerpt.kind == "document":
            excerpt.first = _best_match(query, hits[0], excerpt)
        excerpts.append(excerpt)
    while len(excerpts) > 1 and sum(_tokens(each.shown) for each in excerpts) > budget.tokens:
        excerpts.pop()
    return excerpts


def page_of(database: Database, hit: Citation, number: int, tokens: int) -> Page | None:
    """Returns None if the hit's item is no longer in the index."""
    # A passage gets a new id when its item is edited.
    found = [*database.passages([hit.passage]).values()] or database.find(hit.source, item=hit.item)
    if not (passage := next((each for each in found if item_of(each) == (hit.source, hit.item)), None)):
        return None
    excerpt = _whole_of(database, passage)
    is_alone = all(each.item == passage.item for each in excerpt.whole)
    if excerpt.kind == "thread" and is_alone and not (passage.thread or passage.title):
        excerpt = Excerpt("talk", [], _talk_around(database, passage))
    pages = pack(excerpt.whole, tokens, _as_shown)
    excerpt.shown = pages[number - 1] if 1 <= number <= len(pages) else []
    with_hit = next((count for count, page in enumerate(pages, 1) if passage in page), 1)
    return Page(excerpt, len(pages), with_hit)


def _best_match(query: str, hit: Passage, excerpt: Excerpt) -> list[Passage]:
    """Returns what goes first. In a whole document, only the entry of a version or a code may move."""
    numbers = {each for each in terms(query) if any(map(str.isdigit, each))}.intersection(terms(hit.title))
    entry = [each for each in excerpt.shown if numbers.issubset(terms(each.title))]
    if len(entry) < len(excerpt.shown):
        return entry
    return [hit] if len(excerpt.shown) < len(excerpt.whole) else []


def _widen(excerpt: Excerpt, spare: int) -> int:
    """Shows all of it, or else all of the sections with a hit, if that fits. Returns the tokens added."""
    shown = set(excerpt.shown)
    sections = [each for section in excerpt.sections() if not shown.isdisjoint(section) for each in section]
    before = _tokens(excerpt.shown)
    for wider in (excerpt.whole, sections):
        # The count of passages rules out a long document without measuring it.
        if len(wider) * count_tokens(HEADING) > before + spare:
            continue
        is_short = sum(count_tokens(each.text) for each in wider) <= MAX_WHOLE_TOKENS
        if is_short and (added := _tokens(wider) - before) <= spare:
            excerpt.shown = wider
            return added
    return 0


def _add_ending(thread: Excerpt, spare: int) -> int:
    """What matches a question is mostly the debate, and the decision comes last. Returns the tokens added."""
    shown = set(thread.shown)
    ending = [each for each in thread.whole[-ENDING_PASSAGES:] if each not in shown]
    while ending and _tokens(ending) > spare:
        del ending[0]
    shown.update(ending)
    thread.shown = [each for each in thread.whole if each in shown]
    return _tokens(ending)


def _whole_of(database: Database, passage: Passage) -> Excerpt:
    if not passage.author or _file(passage):
        found = database.find(passage.source, item=passage.item)
        return Excerpt("document", [], [each for each in found if _file(each) == _file(passage)])
    source, opening = passage.conversation
    found = [*database.find(source, item=opening), *database.find(source, thread=opening)]
    return Excerpt("thread", [], [each for each in found if not _file(each)])


def _talk_around(database: Database, passage: Passage) -> list[Passage]:
    source = database.source(passage.source)
    numbers = np.array([source.number] if source else [], np.int64)
    ids = database.between(numbers, passage.at - MAX_PAUSE_SECONDS, passage.at + MAX_PAUSE_SECONDS)
    near = sorted(database.passages(ids.tolist()).values(), key=lambda each: (each.at, each.id))
    near = [each for each in near if not (each.thread or _file(each))]
    items = list(dict.fromkeys(each.item for each in near))
    middle = items.index(passage.item) if passage.item in items else 0
    kept = items[max(middle - TALK_MESSAGES, 0) : middle + TALK_MESSAGES + 1]
    return [each for each in near if each.item in kept]


def _file(passage: Passage) -> str:
    """The id of the shared file that the passage is from, if it is from one."""
    return Address.of(passage).file if passage.author else ""


def _as_shown(passage: Passage) -> str:
    return f"{HEADING}{passage.title}\n{passage.text}".replace("\n", "\n| ")


def _tokens(passages: Sequence[Passage]) -> int:
    return sum(count_tokens(_as_shown(each)) for each in passages)
