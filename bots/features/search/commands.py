"""`/memory sources` lists what can be searched from here, and how much of it is indexed."""

from dataclasses import dataclass
from datetime import UTC, datetime

from bots.chat import Card
from bots.chat.markdown import as_text
from bots.features.search.audience import Audience
from bots.features.search.folder_reader import FolderState
from bots.features.search.library import Library
from bots.features.search.names import place_names
from bots.features.search.places import PlaceState
from bots.features.search.sources.base import DocumentSource
from bots.turns.commands import Request
from memory.search import SearchUnavailable
from memory.search.passages import IndexedSource

MAX_PLACES = 25
MAX_PROBLEMS = 5
MAX_SKIPPED = 10


@dataclass
class SourcesCommand:
    audience: Audience
    library: Library
    prefix: str

    async def run(self, request: Request) -> Card:
        try:
            sources = await self.audience.sources(request.platform, request.place, request.person)
            indexed = await self.library.read(lambda engine: engine.database.sources())
        except SearchUnavailable:
            return Card("I cannot reach my search index just now. Try again in a minute.")
        sizes = {key: indexed[key].size for key in sources.places.keys() & indexed.keys()}
        shown = sorted(sizes, key=lambda key: (key != request.place.audience, -sizes[key], key))[:MAX_PLACES]
        names = await place_names(request.platform, {key: sources.places[key].place for key in shown})
        lines = []
        for key, folder in sources.folders.items():
            lines += _folder_lines(folder, indexed.get(key))
        lines += [
            f"- {as_text(names[key])}: {_count(sizes[key], 'passage')}, {_progress_text(sources.places[key])}"
            for key in shown
        ]
        if rest := sizes.keys() - shown:
            unread = sum(sources.places[key].first is not None for key in rest)
            lines.append(f"- and {_count(len(rest), 'more channel')}, of which {unread} are still being read")
        opening = "From here I can search:" if lines else "Nothing can be searched from here."
        parts = ["\n".join([opening, *lines])]
        if sources.in_doubt:
            parts.append("I could not check every source just now, so some may be missing.")
        if request.place.kind != "dm":
            parts.append(
                "A room gets only what all its readers may read. In a DM, I search what you may read."
            )
        if sources.places:
            parts.append(f"`{self.prefix} off` takes your messages out of the search, and keeps them out.")
        return Card("\n\n".join(parts))


def _folder_lines(folder: DocumentSource, source: IndexedSource | None) -> list[str]:
    if not (source and source.state):
        return [f"- {as_text(folder.name)}: being read"]
    state = FolderState.model_validate_json(source.state)
    progress = f"{state.unread:,} still to read" if state.unread else "up to date"
    problems = [f"  - {as_text(name)}: {as_text(problem)}" for name, problem in state.problems.items()]
    more = ["  - and more, which the log names"] if len(problems) > MAX_PROBLEMS else []
    return [
        f"- {as_text(folder.name)}: {_count(state.files, 'file')}, {progress}",
        *problems[:MAX_PROBLEMS],
        *more,
        *(_skipped_line(kind, state.skipped) for kind in sorted(set(state.skipped.values()))),
    ]


def _skipped_line(kind: str, skipped: dict[str, str]) -> str:
    names = [as_text(name) for name in skipped if skipped[name] == kind]
    more = f", and {len(names) - MAX_SKIPPED:,} more that the log names" if names[MAX_SKIPPED:] else ""
    return f"  - skipped as {kind}: {', '.join(names[:MAX_SKIPPED])}{more}"


def _progress_text(state: PlaceState) -> str:
    if state.problem:
        return f"but I cannot read its history: {as_text(state.problem)}"
    if state.first:
        return f"still reading, now at {_format_day(state.first.reached)}"
    return f"read back to {_format_day(state.horizon)}" + (", catching up" if state.catch_up else "")


def _format_day(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).date().isoformat()


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
