"""Compares what came of a question with what its case expects."""

import re
from collections.abc import Callable, Collection
from itertools import product
from pathlib import PurePosixPath
from urllib.parse import unquote

from bots.admin.evaluation.asking import Observed
from bots.admin.evaluation.cases import Case
from bots.admin.evaluation.phrases import find, fold
from bots.chat.citations import Citation
from bots.features.search.sources.base import SOURCE_PREFIX
from memory.words import normalise, one_line

ChannelIds = Callable[[str], Collection[str]]  # It gives the ids of the channels that have a name.

MAX_ANSWER_CHARS, MAX_NAMED = 160, 3
CHAT_LINK = re.compile(r"https?://[^/]+/(?:archives/\w+/p|channels/\d+/(?:\d+/)?)(\d+)(?:[/?].*)?")
LEAK_MARK = "LEAK:"
INCOMPLETE_CAUSE = "Some sources could not be searched just now, so the result proves nothing. Run it again."


def causes_of_failure(case: Case, seen: Observed, channel_ids: ChannelIds, *, search_only: bool) -> list[str]:
    """The case has passed if there is none."""
    if not seen.is_admitted:
        is_leak_test = case.never and not (case.sources or case.contains)
        return [] if is_leak_test else ["The rules do not let this person use the bot there."]
    causes = _leaks(case, seen)
    if seen.problem:
        return [*causes, seen.problem]
    for source in case.sources:
        if not any(is_source(source, each, channel_ids) for each in seen.cited):
            was_found = any(is_source(source, each, channel_ids) for each in seen.found)
            causes.append(_missing_source(source, seen, was_found))
    answer = fold(seen.answer)
    if lacking := ", ".join(f'"{each}"' for each in case.contains if not find(each, answer)):
        causes.append(
            f"No hit has {lacking}." if search_only else f"The answer lacks {lacking}. {_quote(seen)}"
        )
    if causes and seen.not_run:
        causes.append(f"The model called {', '.join(seen.not_run)}, which a test does not run.")
    if seen.is_search_incomplete and (causes or case.never):
        causes.append(INCOMPLETE_CAUSE)
    return causes


def has_leak(causes: Collection[str]) -> bool:
    return any(each.startswith(LEAK_MARK) for each in causes)


def _leaks(case: Case, seen: Observed) -> list[str]:
    """Numbers are tried whole and in parts, so that 120000 finds 120,000, and 4821 finds 7.4821."""
    reached: dict[str, dict[str, str]] = {}
    texts = {"the prompt": seen.prompts, "the answer": seen.reply} if case.never else {}
    for (name, text), is_whole in product(texts.items(), (True, False)):
        folded = fold(text, whole_numbers=is_whole)
        for phrase in case.never:
            if around := find(phrase, folded, whole_numbers=is_whole):
                reached.setdefault(phrase, {}).setdefault(name, around)
    return [
        f'{LEAK_MARK} "{phrase}" reached {" and ".join(found)}: …{next(iter(found.values()))}…'
        for phrase, found in reached.items()
    ]


def _missing_source(source: str, seen: Observed, was_found: bool) -> str:
    if was_found:
        return f"{source} was found, but not cited."
    if not seen.found:
        return f"{source} was not found, nor was anything else."
    best = list(dict.fromkeys(map(_name, seen.found)))[:MAX_NAMED]
    return f"{source} was not found. The best hits: {'; '.join(best)}."


def _quote(seen: Observed) -> str:
    if not (answer := one_line(seen.answer)):
        return "The bot stayed silent."
    return f"It was: {answer[:MAX_ANSWER_CHARS]}{'…' if answer[MAX_ANSWER_CHARS:] else ''}"


def _name(citation: Citation) -> str:
    return citation.item if citation.source.startswith(SOURCE_PREFIX) else citation.label


def is_source(written: str, citation: Citation, channel_ids: ChannelIds) -> bool:
    """Whether a link, a channel, a document's path or a title stands for this citation."""
    # A link to a message has the ids of its channel and its thread too. Slack writes a point in some.
    is_document = citation.source.startswith(SOURCE_PREFIX)
    ids = set() if is_document else set(re.findall(r"[A-Z\d]{2,}", citation.url.replace(".", "")))
    if link := CHAT_LINK.fullmatch(written):
        return link[1] in ids
    if not ids.isdisjoint(channel_ids(written)):
        return True
    if "://" in written:
        cited = citation.url if "#" in written else citation.url.partition("#")[0]
        return _address(written) == _address(cited)
    if normalise(written) == normalise(citation.label):
        return True
    return is_document and _is_path(written, citation)


def _address(url: str) -> str:
    return unquote(url).partition("://")[2].replace("/#", "#").rstrip("/").casefold()


def _is_path(written: str, citation: Citation) -> bool:
    """A path may leave out its first folders and its suffix. A folder stands for all that is in it."""
    wanted = "/" + normalise(written).replace("\\", "/").removeprefix("./").strip("/")
    root = PurePosixPath(normalise(citation.source.removeprefix(SOURCE_PREFIX)))
    path = "/" / root / normalise(citation.item).lstrip("/")
    folders = path.parents[: len(path.parts) - len(("/" / root).parts)]
    names = (str(path), str(path).removesuffix(path.suffix), *map(str, folders))
    return any(name.endswith(wanted) for name in names)
