"""A copy of the bot's servers that gateway events keep up to date, so that look-ups need no request."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from bots.chat import PlaceChange
from bots.discord.permissions import VIEW, DiscordServer, overwrites_of
from bots.discord.rest import Json


class Mirror:
    def __init__(self) -> None:
        self.is_current = False  # This is True while the gateway is connected and no event is missing.
        self._me = ""
        self._servers: dict[str, DiscordServer] = {}
        self._threads: dict[str, dict[str, Json]] = defaultdict(dict)  # the active ones, by server
        # This records which channels the bot can view, by server.
        self._can_view: dict[str, dict[str, bool]] = {}
        self._down: set[str] = set()

    def server(self, guild: str) -> DiscordServer | None:
        return self._servers.get(guild) if self.is_current else None

    def threads(self, guild: str) -> dict[str, Json]:
        return self._threads[guild]

    def is_down(self, guild: str) -> bool:
        """Whether the bot is in the server, but Discord has yet to make it available."""
        return self.is_current and guild in self._down

    def apply_event(self, event: str, data: Json) -> list[PlaceChange]:
        match event:
            case "READY":
                return self._on_ready(data)
            case "RESUMED" | "DISCONNECTED":
                self.is_current = event == "RESUMED"
            case "GUILD_CREATE" if not data.get("unavailable"):
                return self._add_server(data)
            case "GUILD_DELETE":
                self.forget(data["id"])
                if data.get("unavailable"):
                    self._down.add(data["id"])
                else:
                    self._down.discard(data["id"])
                    self._can_view.pop(data["id"], None)
                    return [PlaceChange("removed", "discord", data["id"])]
            case "CHANNEL_DELETE" if "guild_id" in data:
                self._can_view.get(data["guild_id"], {}).pop(data["id"], None)
                if server := self._servers.get(data["guild_id"]):
                    server.channels.pop(data["id"], None)
                return [PlaceChange("removed", "discord", data["guild_id"], data["id"])]
            case "THREAD_DELETE":
                self._threads[data["guild_id"]].pop(data["id"], None)
                return [PlaceChange("removed", "discord", data["guild_id"], data["parent_id"], data["id"])]
            case _ if server := self._servers.get(data.get("guild_id") or data.get("id", "")):
                return self._update_server(server, event, data)
        return []

    def forget(self, guild: str) -> None:
        self._servers.pop(guild, None)
        self._threads.pop(guild, None)

    def _on_ready(self, ready: Json) -> list[PlaceChange]:
        self.is_current, self._me = True, ready["user"]["id"]
        self._servers.clear()
        self._threads.clear()
        before = self._can_view
        self._can_view = {guild["id"]: before.get(guild["id"], {}) for guild in ready["guilds"]}
        self._down = set(self._can_view)
        return [PlaceChange("removed", "discord", guild) for guild in before if guild not in self._can_view]

    def _add_server(self, guild: Json) -> list[PlaceChange]:
        self._down.discard(guild["id"])
        joined = [] if guild["id"] in self._can_view else [PlaceChange("restored", "discord", guild["id"])]
        if joined and (welcome := guild.get("system_channel_id")):  # Discord greets new members there.
            joined.append(PlaceChange("restored", "discord", guild["id"], welcome, is_invitation=True))
        own = next(member for member in guild["members"] if member["user"]["id"] == self._me)
        server = DiscordServer.from_guild(guild, guild["channels"], self._me, own["roles"])
        self._servers[server.id] = server
        self._threads[server.id] = {each["id"]: each | {"guild_id": server.id} for each in guild["threads"]}
        return joined + self._view_changes(server, {*server.channels, *self._can_view.get(server.id, ())})

    def _update_server(self, server: DiscordServer, event: str, data: Json) -> list[PlaceChange]:
        threads = self._threads[server.id]
        match event:
            case "GUILD_UPDATE":
                server.owner = data["owner_id"]
            case "GUILD_ROLE_CREATE" | "GUILD_ROLE_UPDATE":
                server.roles[data["role"]["id"]] = data["role"]
            case "GUILD_ROLE_DELETE":
                server.roles.pop(data["role_id"], None)
            case "GUILD_MEMBER_UPDATE" if data["user"]["id"] == self._me:
                server.bot_roles = data["roles"]
            case "CHANNEL_CREATE" | "CHANNEL_UPDATE":
                server.channels[data["id"]] = data
                is_invitation = not _follows_category(server, data)
                return [
                    replace(change, is_invitation=is_invitation and change.kind == "restored")
                    for change in self._view_changes(server, [data["id"]])
                ]
            case "THREAD_UPDATE" if data["thread_metadata"]["archived"]:
                threads.pop(data["id"], None)
            case "THREAD_CREATE" | "THREAD_UPDATE":
                threads[data["id"]] = data
            case "THREAD_LIST_SYNC":
                threads |= {thread["id"]: thread for thread in data["threads"]}
            case "MESSAGE_CREATE":
                if room := threads.get(data["channel_id"]) or server.channels.get(data["channel_id"]):
                    room["last_message_id"] = data["id"]
        return self._view_changes(server, server.channels) if event.startswith("GUILD_") else []

    def _view_changes(self, server: DiscordServer, channels: Iterable[str]) -> list[PlaceChange]:
        """Report channels that the bot can newly view or no longer view. Discord has no event for that."""
        seen, changes = self._can_view.setdefault(server.id, {}), []
        for key in channels:
            sees = key in server.channels and server.allows_bot(server.channels[key], VIEW)
            if seen.get(key, sees) != sees:
                changes.append(PlaceChange("restored" if sees else "removed", "discord", server.id, key))
            seen[key] = sees
        return changes


def _follows_category(server: DiscordServer, channel: Json) -> bool:
    """Whether the channel has its category's permissions. A change to those opens many channels at once."""
    category = server.channels.get(channel.get("parent_id") or "")
    return category is not None and overwrites_of(channel) == overwrites_of(category)
