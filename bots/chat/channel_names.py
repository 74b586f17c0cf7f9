"""Matches a channel to the name or id by which a person, a rule or the model refers to it."""

from collections.abc import Iterable, Mapping

from bots.chat.channel_ids import ids_of
from bots.chat.messages import Place
from memory.words import normalise, words

HERE = ("here", "this", "this channel", "current", "dm")  # Models use these for the place that they are in.


def bare_name(written: str) -> str:
    """Reduces `#Ops`, `<#C1>` and `<#C1|ops>` to a name or an id, in lower case."""
    return normalise(written).strip("<#> ").partition("|")[0]


def means_here(written: str) -> bool:
    """With a # in front, one of those words is the name of a channel."""
    return normalise(written) in HERE


def is_named(place: Place, name: str, among: Iterable[str]) -> bool:
    """Whether the channel, which is called `name`, is one of `among`. Its threads go by its name."""
    own = {bare_name(each) for each in (name, name.partition(" › ")[0], *ids_of(place.channel))} - {""}
    return not own.isdisjoint(map(bare_name, among))


def best_named(channels: Mapping[Place, str], written: str) -> list[Place]:
    """If no name is just as written, only its words count: "team eng" finds `#🔧・team-eng`."""
    exact = [place for place, name in channels.items() if is_named(place, name, [written])]
    wanted = _plain_words(written)
    return exact or [place for place, name in channels.items() if wanted and _plain_words(name) == wanted]


def _plain_words(name: str) -> list[str]:
    return [each for each in words(name.replace("_", " ")) if any(map(str.isalnum, each))]
