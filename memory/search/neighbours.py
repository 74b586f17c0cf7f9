"""What was said just before and after a passage. An answer often shares no word with its question."""

from collections.abc import Collection
from typing import NamedTuple

from memory.search.database import Database, listed

REACH = 2
MAX_PAUSE_SECONDS = 3600  # at the top of a channel, a longer one ends the conversation


class Neighbours(NamedTuple):
    """Ids, the nearest first."""

    before: list[int]
    after: list[int]


def _nth(where: str, order: str, offset: int) -> str:
    return (
        f"(SELECT n.id FROM search_passages n WHERE n.source = p.source AND {where}"
        f" ORDER BY {order} LIMIT 1 OFFSET {offset})"
    )


_PAUSE = f"CASE p.thread WHEN '' THEN {MAX_PAUSE_SECONDS} ELSE 1e12 END"
_BEFORE = f"n.thread = p.thread AND (n.at, n.id) < (p.at, p.id) AND n.at >= p.at - {_PAUSE}"
_AFTER = f"n.thread = p.thread AND (n.at, n.id) > (p.at, p.id) AND n.at <= p.at + {_PAUSE}"
_COLUMNS = ", ".join(
    [
        *(_nth(_BEFORE, "n.at DESC, n.id DESC", offset) for offset in range(REACH)),
        # A thread's opening message stands at the top of the channel, and its replies follow it.
        "(SELECT min(n.id) FROM search_passages n WHERE n.item = p.thread AND n.source = p.source"
        " AND n.item <> p.item)",
        *(_nth("n.thread = p.item AND p.thread = ''", "n.at, n.id", offset) for offset in range(REACH)),
        *(_nth(_AFTER, "n.at, n.id", offset) for offset in range(REACH)),
    ]
)


def neighbours(database: Database, ids: Collection[int]) -> dict[int, Neighbours]:
    with database.reading() as sql:
        rows = sql(f"SELECT p.id, {_COLUMNS} FROM search_passages p WHERE p.id IN {listed(ids)}")
    found = {}
    for id, *near in rows:
        before, replies, after = near[: REACH + 1], near[REACH + 1 : -REACH], near[-REACH:]
        found[id] = Neighbours(_present(before), _present(replies) or _present(after))
    return found


def _present(ids: list[int | None]) -> list[int]:
    return list(dict.fromkeys(filter(None, ids)))[:REACH]
