"""Matches people to a name that someone has typed."""

from collections.abc import Iterable, Mapping

from memory.words import normalise


def ids_named(written: str, names: Mapping[str, Iterable[str]]) -> list[str]:
    """Return the ids that have exactly this name, or else this first name. An empty name matches all."""
    if not (wanted := normalise(written)):
        return list(names)
    known = {id: set(map(normalise, own)) for id, own in names.items()}
    exact = [id for id, own in known.items() if wanted in own]
    return exact or [id for id, own in known.items() if any(each.startswith(f"{wanted} ") for each in own)]
