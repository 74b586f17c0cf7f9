"""Turns the model's `[1]` into a link, so that the model never has to write an address."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import quote

from bots.chat.markdown import as_text, outside_code
from bots.i18n import tr

MAX_RANGE = 20
MAX_INVENTED = 10  # A model makes up numbers a little above those that it was given. Larger ones are data.

_SOURCE = r"sources?|references?|citations?|quellen?|fuentes?|fontes?|источники?|来源|來源|出典|ソース|출처"
_LABEL = rf"(?:{_SOURCE}|src|refs?|cite|docs?|documents?|passages?|results?|hits?)\.?[ _-]?[:：]? ?#?"
_NUMBERS = rf"\d{{1,4}}(?:(?: ?[,;，、&–—-] ?|,? and )(?:{_LABEL}|\^)?\d{{1,4}}){{0,20}}"
_DETAIL = r"(?:†[^\]】\n]{0,80}|, ?(?:pp?\.|page|§|lines?|section) ?[\w.–-]{1,12})?"
_FORMS = (
    rf"\[\[(?P<doubled>{_NUMBERS})\]\]",
    rf"<(?:sup|cite)>\[?(?P<raised>{_NUMBERS})\]?</(?:sup|cite)>",
    rf"[(（](?:{_SOURCE})[:：]? ?(?P<named>{_NUMBERS})[)）]",
    rf"[(（\[](?:{_SOURCE})[:：]? ?\[(?P<nested>{_NUMBERS})\][)）\]]",
    rf"[【［](?:{_LABEL})?(?P<wide>{_NUMBERS})(?::\d+)?{_DETAIL}[】］]",
    rf"\\?\[(?:\^|see |{_LABEL}|(?-i:S))(?P<labelled>{_NUMBERS})(?::[^\]\n]{{1,80}})?{_DETAIL}\\?\]",
    rf"\\?\[ ?#?(?P<plain>{_NUMBERS}){_DETAIL} ?\\?\]",
)
# The model may follow the number with a link that it made up, which is replaced too.
_MARK = re.compile(rf"(?P<space> ?)(?:{'|'.join(_FORMS)})(?P<link>\([^\s()]*/[^\s()]*\))?", re.IGNORECASE)
_LIST_HEADING = re.compile(rf"(?im)^[#*_ ]{{0,8}}(?:{_SOURCE})[*_ ]{{0,4}}(?:[:：][*_ ]*|$)")
_FOOTNOTE = re.compile(r"\[\^?\d{1,4}\]: .*")
_OPENING = re.compile(r" ?\((?:see(?: also)?)?$", re.IGNORECASE)
_WORD_BEFORE = re.compile(r"[\w.]*$")
_VARIABLE = re.compile(r"\w*(?:_|\w\.|[a-z][A-Z])\w+|[a-z]|arg[sv]|arr|array|list|items|rows?|parts|data")
_CODE_AFTER = re.compile(r"\.[a-z_]| ?=")
_WORD_AFTER = re.compile(r" ?[^\W\d]")


class Citation(NamedTuple):
    label: str  # This is the title by which the answer lists it.
    url: str  # It is empty for a document in a folder that has no base URL.
    source: str = ""  # This names the channel or the source of documents.
    item: str = ""  # This is the message or the document. All citations of one item share a number.
    passage: int = 0  # This is the passage's id in the search index, if it came from there.


class Cited(NamedTuple):
    linked: str  # This is the answer with its links, and the list of its sources.
    bare: str  # This is the answer without any citations.
    used: list[Citation]


def link_citations(answer: str, known: Mapping[int, Citation], quoted: str = "") -> Cited:
    """Links the known citations, numbered from 1, and removes the unknown ones.

    `quoted` is what the model has read. Numbers in brackets that it repeats from there are no citations.
    """
    reader = _MarkReader(known, quoted)
    numbers: dict[tuple[str, str], int] = {}
    used: dict[Citation, int] = {}

    def link(space: str, citations: list[Citation]) -> str:
        marks: dict[int, str] = {}
        for each in citations:
            key = (each.source, each.item) if each.item else (each.label, each.url)
            used[each] = number = numbers.setdefault(key, len(numbers) + 1)
            marks.setdefault(number, _linked_mark(number, each.url))
        return space + " ".join(marks.values()) if marks else ""

    body, own_list = reader.split_off_list(answer)
    linked, bare = reader.replace(body, link), reader.replace(body, lambda *_: "")
    listed_only = set(reader.citations_in(own_list)) - used.keys()
    if marks := link("\n\n", [each for each in reader.citations_in(own_list) if each in listed_only]):
        linked += marks
    by_label: dict[str, dict[str, None]] = {}
    for citation, number in used.items():
        by_label.setdefault(citation.label, {})[f"[{number}]"] = None
    if sources := " · ".join(f"{''.join(shown)} {as_text(label)}" for label, shown in by_label.items()):
        linked = f"{linked.rstrip()}\n\n{tr('Sources: {sources}', sources=sources)}"
    return Cited(linked, bare, list(used))


class _MarkReader:
    """Tells citations from other numbers in brackets, such as a list of status codes or an index."""

    def __init__(self, known: Mapping[int, Citation], quoted: str) -> None:
        self._known = known
        self._highest = max(known, default=0) + MAX_INVENTED
        found = [match for match in _MARK.finditer(quoted) if match["plain"] or match["doubled"]]
        found = [match for match in found if not match["link"]]  # Those are citations in earlier answers.
        self._quoted = {_digits(match) for match in found}
        self._quoted_after = {(_word_before(match), match["space"], _digits(match)) for match in found}

    def replace(self, text: str, change: Callable[[str, list[Citation]], str]) -> str:
        """Replaces each run of citations, such as `[1][2]`. `change` also gets the space before the run."""

        def in_prose(prose: str) -> str:
            runs: list[list[re.Match[str]]] = []
            index_end = -1
            for match in _MARK.finditer(prose):
                is_attached = not match["space"] and bool(_word_before(match))
                is_next_index = match.start() == index_end and match["plain"] and not match["space"]
                if is_next_index or not self._is_citation(match):
                    if is_attached or is_next_index:  # In `grid[1][2]`, both are indexes.
                        index_end = match.end()
                elif runs and prose[runs[-1][-1].end() : match.start()] in ("", ","):
                    runs[-1].append(match)
                else:
                    runs.append([match])
            pieces, done = [], 0
            for run in runs:
                cited = [self._known[n] for match in run for n in _numbers(match) if n in self._known]
                before, marks = prose[done : run[0].start()], change(run[0]["space"], cited)
                done = run[-1].end()
                if not marks and prose.startswith(")", done) and (opening := _OPENING.search(before)):
                    before, done = before[: opening.start()], done + 1  # The brackets would be left empty.
                pieces += [before, marks]
            return "".join(pieces) + prose[done:]

        return outside_code(text, in_prose)

    def citations_in(self, text: str) -> list[Citation]:
        return [self._known[n] for match in _MARK.finditer(text) for n in _numbers(match) if n in self._known]

    def split_off_list(self, answer: str) -> tuple[str, str]:
        """Splits off a list of sources that the model has put at the end, since code writes that list."""
        if headings := list(_LIST_HEADING.finditer(answer)):
            body, rest = answer[: headings[-1].start()].rstrip(), answer[headings[-1].end() :]
            marks = [_MARK.match(line.lstrip("-*• ")) for line in rest.splitlines() if line.strip()]
            if body and marks and all(mark and _numbers(mark)[0] in self._known for mark in marks):
                return body, rest
        body, _, last = answer.rstrip().rpartition("\n\n")
        if body and all(map(_FOOTNOTE.fullmatch, last.splitlines())):
            defined = set(self.citations_in(last))
            if defined and defined <= set(self.citations_in(body)):
                return body, last
        return answer, ""

    def _is_citation(self, match: re.Match[str]) -> bool:
        if not (match["plain"] or match["doubled"]):
            return True
        digits, numbers = _digits(match), _numbers(match)
        if not all(0 < int(each) <= self._highest for each in digits):
            return False
        if match["link"]:
            return True
        are_known = all(each in self._known for each in numbers)
        # Pages have footnotes of their own, so one known number counts as repeated only in the same phrase.
        if digits in self._quoted and (len(digits) > 1 or not are_known):
            return False
        if (word := _word_before(match)).strip(".") and (word, match["space"], digits) in self._quoted_after:
            return False
        is_quantity = len(digits) > 1 and not are_known and _WORD_AFTER.match(match.string, match.end())
        return not (is_quantity or _is_index(match, are_known))


def _written(match: re.Match[str]) -> str:
    return next(text for name, text in match.groupdict().items() if text and name not in ("space", "link"))


def _digits(match: re.Match[str]) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+", _written(match)))


def _numbers(match: re.Match[str]) -> list[int]:
    spans = re.findall(r"(\d+)(?: ?[–—-] ?(\d+))?", _written(match))
    ranges = (range(int(first), max(int(first), int(last or 0)) + 1)[:MAX_RANGE] for first, last in spans)
    return [number for each in ranges for number in each]


def _word_before(match: re.Match[str]) -> str:
    found = _WORD_BEFORE.search(match.string[max(match.start() - 40, 0) : match.start()])
    return found[0] if found else ""


def _is_index(match: re.Match[str], is_known: bool) -> bool:
    """Whether the brackets are an index, as in `argv[1]` written without backticks."""
    word = _word_before(match)
    if match["space"] or not (word[-1:].isascii() and word[-1:].isalnum()):
        return False
    return not is_known or bool(_VARIABLE.fullmatch(word) or _CODE_AFTER.match(match.string, match.end()))


def _linked_mark(number: int, url: str) -> str:
    url = quote(url, safe="%/:?&=#@+,;~")  # A space or a bracket would end the link.
    return f"[[{number}]]({url})" if url else f"[{number}]"
