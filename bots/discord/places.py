"""What a reader sees around a conversation."""

from bots.chat import Place
from bots.chat.abilities import PlaceInfo
from bots.discord.directory import FORUMS, KEPT_SECONDS, Directory
from bots.discord.rest import Json, unless_out_of_reach


async def describe(directory: Directory, place: Place) -> PlaceInfo:
    if place.kind == "dm" or not (visible := await directory.visible(place, KEPT_SECONDS)):
        return PlaceInfo()
    server, channel = visible
    thread: Json = directory.known(server.id, place.thread) or {}
    # The gateway lists every active thread, so with it a missing one has yet to be opened.
    if place.thread and not thread and (channel["type"] in FORUMS or not directory.mirror.server(server.id)):
        with unless_out_of_reach():
            thread = await directory.channel(server.id, place.thread)
    tags = {tag["id"]: tag["name"] for tag in channel.get("available_tags") or ()}
    is_open = place.kind == "channel" and not channel.get("nsfw")
    return PlaceInfo(
        name=channel.get("name") or "",
        topic=channel.get("topic") or "",
        # The bot names a thread after its question, which may since have been deleted or erased.
        title="" if thread.get("owner_id") == server.bot else thread.get("name") or "",
        tags=tuple(tags[tag] for tag in thread.get("applied_tags") or () if tag in tags),
        is_public=is_open and server.viewers_may_read(None, channel),
        is_forum=channel["type"] in FORUMS,
    )
