"""`/memory sources` lists what can be searched from here, and how much of it is indexed.

An admin can add `refresh`, to read the documents again now, or `prune`, to accept that many have vanished.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

from bots import clock
from bots.chat import Card
from bots.chat.markdown import as_text
from bots.features.search.audience import Audience, notice_values
from bots.features.search.library import Library
from bots.features.search.names import place_names
from bots.features.search.places import PlaceState
from bots.features.search.source_reader import SourceReader
from bots.features.search.source_state import SourceState
from bots.features.search.sources.addresses import in_standard_form
from bots.features.search.sources.base import DocumentSource
from bots.i18n import tr, tr_plural, translatable, translated
from bots.i18n.formats import format_day, format_list, format_number, format_relative
from bots.turns.commands import Request
from memory.search import SearchUnavailable
from memory.search.passages import IndexedSource

VERBS = ("refresh", "prune")
MAX_PLACES = 25
MAX_PROBLEMS = 5
MAX_SKIPPED = 10
ROOM_NOTE = translatable(
    "A room gets only what all its readers may read. In a DM, I search what you may read."
)
OPT_OUT_NOTE = translatable("`{prefix} off` takes your messages out of the search, and keeps them out.")
OFF_NOTE = translatable(
    "Some documents are off until `twiceshy.toml` says which workspace or server they belong to. "
    "The operator can see which, with `{prefix} sources` in a DM with me."
)


@dataclass
class SourcesCommand:
    audience: Audience
    library: Library
    prefix: str
    readers: list[SourceReader]

    async def run(self, request: Request) -> Card:
        try:
            sources = await self.audience.sources(request.platform, request.place, request.person)
            indexed = await self.library.read(lambda engine: engine.database.sources())
            unembedded = await self.library.read(lambda engine: engine.unembedded())
        except SearchUnavailable:
            return Card(tr("I cannot reach my search index just now. Try again in a minute."))
        if request.argument:
            return self._refresh(request, sources.documents.keys())
        sizes = {key: indexed[key].size for key in sources.places.keys() & indexed.keys()}
        shown = sorted(sizes, key=lambda key: (key != request.place.audience, -sizes[key], key))[:MAX_PLACES]
        names = await place_names(request.platform, {key: sources.places[key].place for key in shown})
        lines = []
        for key, source in sources.documents.items():
            lines += source_lines(source, indexed.get(key), unembedded.get(key, 0))
        lines += [_place_line(names[key], sizes[key], sources.places[key]) for key in shown]
        if rest := sizes.keys() - shown:
            more = tr_plural(
                "and {count} more channel (still being read: {unread})",
                "and {count} more channels (still being read: {unread})",
                len(rest),
                unread=sum(sources.places[key].first is not None for key in rest),
            )
            lines.append(f"- {more}")
        opening = tr("From here I can search:") if lines else tr("Nothing can be searched from here.")
        parts = ["\n".join([opening, *lines])]
        # Neither a room nor another workspace's admin may learn the name of a source that is off.
        if request.is_operator and request.place.kind == "dm":
            parts += [tr(notice, **notice_values(source)) for source, notice in sources.off.items()]
        elif request.is_admin and sources.off:
            parts.append(tr(OFF_NOTE, prefix=self.prefix))
        if sources.in_doubt:
            parts.append(tr("I could not check every source just now, so some may be missing."))
        if request.place.kind != "dm":
            parts.append(tr(ROOM_NOTE))
        if sources.places:
            parts.append(tr(OPT_OUT_NOTE, prefix=self.prefix))
        if request.is_admin and any(each.kind != "folder" for each in sources.documents.values()):
            parts.append(tr("`{prefix} sources refresh` reads the documents again now.", prefix=self.prefix))
        return Card("\n\n".join(parts))

    def _refresh(self, request: Request, visible: Collection[str]) -> Card:
        first, _, name = " ".join(request.argument.split()).partition(" ")
        if (verb := first.lower()) not in VERBS:
            usage = translatable("Use `{prefix} sources`. An admin can add `refresh` or `prune`, and a name.")
            return Card(tr(usage, prefix=self.prefix))
        if not request.is_admin:
            return Card(tr("Only an admin can do that."))
        readers = [
            each
            for each in self.readers
            if request.is_operator or each.source.source in visible
            if not name or _is_meant(each.source, name)
        ]
        if not readers:
            return Card(tr("I have no such source of documents here."))
        for reader in readers:
            reader.refresh_now(prune=verb == "prune")
        # The reply may be posted in the room, so it names only what can be searched from there.
        names = format_list(as_text(each.source.name) for each in readers if each.source.source in visible)
        if not names:
            return Card(tr("I am reading the documents again."))
        sentence = translatable("I am reading {sources} again. `{prefix} sources` shows how far I am.")
        return Card(tr(sentence, sources=names, prefix=self.prefix))


def _is_meant(source: DocumentSource, typed: str) -> bool:
    """Slack turns a site's name into a link, so a name or an address may stand anywhere in what arrives."""
    parts = filter(None, (each.strip(" `\"'") for each in re.split(r"[<>|\[\]()]", typed)))
    return any(
        each.rstrip("/").lower() == source.name.lower() or source.is_named(in_standard_form(each))
        for each in parts
    )


def source_lines(source: DocumentSource, indexed: IndexedSource | None, unembedded: int = 0) -> list[str]:
    name = as_text(source.name)
    if not (indexed and indexed.state):
        return ["- " + tr("{source}: being read", source=name)]
    state = SourceState.model_validate_json(indexed.state)
    facts = [_size_text(source, state.files)]
    if state.away:
        facts.append(tr("out of reach ({reason})", reason=as_text(translated(state.away))))
    elif state.unread:
        facts.append(tr("{count} still to read", count=format_number(state.unread)))
    elif state.is_reading:
        facts.append(tr("being read"))
    elif not (unembedded or state.vanished):
        facts.append(tr("up to date"))
    if unembedded:
        facts.append(
            tr_plural("{count} passage still to embed", "{count} passages still to embed", unembedded)
        )
    if state.refreshed_at:
        when = format_relative(min(-1, state.refreshed_at - clock.now()))
        facts.append(tr("refreshed {when}", when=when))
    problems = [
        f"{as_text(item)}: {as_text('; '.join(map(translated, reasons)))}"
        for item, reasons in state.troubles.items()
    ]
    notes = problems[:MAX_PROBLEMS]
    if problems[MAX_PROBLEMS:]:
        notes.append(tr("and more, which the log names"))
    if state.vanished:
        vanished = tr_plural(
            "{count} document has vanished from it, and is kept until an admin prunes it",
            "{count} documents have vanished from it, and are kept until an admin prunes them",
            state.vanished,
        )
        notes.insert(0, vanished)
    notes += [_skipped_text(kind, state.skipped) for kind in sorted(set(state.skipped.values()))]
    return [f"- {name}: {', '.join(facts)}", *(f"  - {note}" for note in notes)]


def _size_text(source: DocumentSource, count: int) -> str:
    if source.kind == "site":
        return tr_plural("{count} page", "{count} pages", count)
    if source.kind == "issues":
        return tr_plural("{count} issue", "{count} issues", count)
    return tr_plural("{count} file", "{count} files", count)


def _skipped_text(kind: str, skipped: dict[str, str]) -> str:
    names = [as_text(name) for name in skipped if skipped[name] == kind]
    shown = ", ".join(names[:MAX_SKIPPED])
    if more := len(names[MAX_SKIPPED:]):
        sentence = translatable("skipped as {kind}: {names}, and {count} more that the log names")
        return tr(sentence, kind=translated(kind), names=shown, count=format_number(more))
    return tr("skipped as {kind}: {names}", kind=translated(kind), names=shown)


def _place_line(name: str, size: int, state: PlaceState) -> str:
    facts = [tr_plural("{count} passage", "{count} passages", size)]
    if state.problem:
        facts.append(tr("but I cannot read its history: {reason}", reason=as_text(translated(state.problem))))
    elif state.first:
        facts.append(tr("still reading, now at {day}", day=format_day(state.first.reached)))
    else:
        facts.append(tr("read back to {day}", day=format_day(state.horizon)))
        if state.catch_up:
            facts.append(tr("catching up"))
    return f"- {as_text(translated(name))}: {', '.join(facts)}"
