"""Passes changes to channels and users on to the directory and the intake."""

from bots.chat import Intake, PlaceChange
from bots.slack.api import Json
from bots.slack.directory import Directory, is_dm

REMOVAL_EVENTS = {"channel_deleted", "channel_left", "group_deleted", "group_left"}
JOIN_EVENTS = {"channel_join", "group_join", "member_joined_channel"}
LEAVE_EVENTS = {"channel_leave", "group_leave", "member_left_channel"}


class PlaceEvents:
    def __init__(self, directory: Directory, intake: Intake) -> None:
        self._directory = directory
        self._intake = intake
        self._present: set[str] = set()  # The intake has been told that the bot is in these channels.

    async def heard_from(self, channel: str, *, is_invitation: bool = False) -> None:
        """Note that the bot is in a channel that sent a message. It may have been added while it was down."""
        self._directory.note_bot_is_in(channel)
        if channel not in self._present and not is_dm(channel):
            team = self._directory.team
            await self._intake.place_changed(
                PlaceChange("restored", "slack", team, channel, is_invitation=is_invitation)
            )
            self._present.add(channel)

    async def changed(self, event: Json) -> None:
        """Handle any event or channel notice that is not a message or a reaction."""
        kind, channel = event.get("subtype") or event["type"], event.get("channel")
        team, is_bot = self._directory.team, event.get("user") == self._directory.bot_user
        if kind == "channel_id_changed":
            old, new = event["old_channel_id"], event["new_channel_id"]
            self._directory.forget(old)
            self._present.discard(old)
            await self._intake.place_changed(PlaceChange("moved", "slack", team, old, new_channel=new))
        elif kind == "user_change":
            self._directory.users.forget(event["user"]["id"])
        elif kind.startswith("subteam_"):
            self._directory.users.groups.forget()
        elif kind == "app_uninstalled":
            await self._intake.place_changed(PlaceChange("removed", "slack", team))
        elif isinstance(channel, str):
            member = event.get("user") if kind in JOIN_EVENTS | LEAVE_EVENTS else None
            self._directory.forget(channel, member or "")
            if kind in REMOVAL_EVENTS or (kind in LEAVE_EVENTS and is_bot):
                await self._intake.place_changed(PlaceChange("removed", "slack", team, channel))
                self._present.discard(channel)
            elif kind in JOIN_EVENTS and is_bot:
                self._present.discard(channel)  # The bot may have been removed earlier without an event.
                await self.heard_from(channel, is_invitation=True)
