"""A base for a test's own small platform, which is its own writer, history and access."""

from bots.chat.platform import PlaceInfo


class StubPlatform:
    own_id = owner = ""
    keeps_history = False
    writer = history = access = missed = property(lambda self: self)

    def configure(self, commands, ids_in_rules):
        pass

    def serve_only(self, acceptance):
        pass

    async def describe(self, place):
        return PlaceInfo()

    async def ticked_by(self, place):
        return []

    async def people(self, place, ids):
        return []

    async def is_present(self, place, person):
        return True


async def catch_up(platform, since, joined=()):
    """Read what was missed, with the calls that the bot's own catch-up makes."""
    missed = platform.history.missed
    places = await missed.places(since, joined)
    # A message may come twice, and the intake drops the repeat.
    sketches = {each.id: each for place in places async for each in missed.read(place, since)}
    return [await missed.complete(each) for each in sketches.values()]
