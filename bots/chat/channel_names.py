"""Matches a channel to the name or id by which a person, a rule or the model refers to it."""

from collections.abc import Iterable

from bots.chat.channel_ids import ids_of
from bots.chat.messages import Place
from memory.words import normalise

HERE = ("here", "this", "this channel", "current", "dm")  # Models use these for the place that they are in.


def bare_name(written: str) -> str:
    """Reduces `#Ops`, `<#C1>` and `<#C1|ops>` to a name or an id, in lower case."""
    return normalise(written).strip("<#> ").partition("|")[0]


def is_named(place: Place, name: str, among: Iterable[str]) -> bool:
    """Whether the channel, which is called `name`, is one of `among`. Its threads go by its name."""
    own = {bare_name(each) for each in (name, name.partition(" › ")[0], *ids_of(place.channel))} - {""}
    return not own.isdisjoint(map(bare_name, among))
