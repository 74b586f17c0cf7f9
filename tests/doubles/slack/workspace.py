"""A workspace's people, channels and messages, and the events that changing them causes."""

import itertools
import re
import time
from bisect import insort
from collections import defaultdict
from dataclasses import dataclass, field

from tests.doubles.chat import Room, Shown
from tests.doubles.slack.content import pinged_ids

TEAM, BOT, BOT_ID, APP_ID = "T1", "UBOT", "BBOT", "A1"
BOT_TOKEN, APP_TOKEN, SIGNING_SECRET = "xoxb-1-double", "xapp-1-double", "double-signing-secret"


@dataclass
class Channel:
    id: str
    name: str
    type: str  # channel, group, im or mpim
    members: set[str]
    shared: bool = False  # through Slack Connect
    topic: str = ""
    archived: bool = False
    takes_threads: bool = True
    is_open_to_new_users: bool = True
    messages: dict[str, dict] = field(default_factory=dict)  # by ts
    replies: dict[str, list[dict]] = field(default_factory=lambda: defaultdict(list))

    def info(self):
        return {
            "id": self.id,
            "name": self.name,
            "is_im": self.type == "im",
            "is_mpim": self.type == "mpim",
            "is_private": self.type != "channel",
            "is_member": BOT in self.members,
            "is_shared": self.shared,
            "is_ext_shared": self.shared,
            "is_archived": self.archived,
            "topic": {"value": self.topic},
        }

    def view(self, message):
        """The message as the API gives it, where a parent says how its thread stands."""
        if replies := self.replies.get(message["ts"]):
            thread = {"reply_count": len(replies), "latest_reply": replies[-1]["ts"]}
            return message | thread | {"thread_ts": message["ts"]}
        return dict(message)


class Workspace:
    def __init__(self, emit, on_shown):
        self.emit, self.on_shown = emit, on_shown
        self.users = {BOT: {"id": BOT, "team_id": TEAM, "name": "twiceshy", "is_bot": True, "profile": {}}}
        self.groups = defaultdict(list)
        self.channels = {}
        self.files = {}  # id: (file object, content)
        self.shown = defaultdict(dict)  # Room: {ts: Shown}
        self.whispered = defaultdict(list)
        self.homes = defaultdict(list)  # user: each Home tab that was published for them, as a Shown
        self.drawn = {}  # ts: (Shown, the message that it shows)
        self._numbers = itertools.count(1001)
        self._last_microsecond = 0

    def new_id(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    def new_ts(self):
        self._last_microsecond = max(self._last_microsecond + 1, time.time_ns() // 1000)
        return "{}.{:06}".format(*divmod(self._last_microsecond, 1_000_000))

    def add_channel(self, name, type, members, shared=False):
        channel = Channel(self.new_id("D" if type == "im" else "C"), name, type, set(members), shared)
        self.channels[channel.id] = channel
        return channel

    def dm(self, user):
        found = next((c for c in self.channels.values() if c.type == "im" and c.members == {user, BOT}), None)
        return found or self.add_channel("", "im", {user, BOT}, self.users[user]["team_id"] != TEAM)

    def add(self, room, message, quietly=False):
        channel = self.channels[room.channel]
        message = {"type": "message", "ts": self.new_ts(), "text": ""} | message
        if room.thread:
            message["thread_ts"] = room.thread
            insort(channel.replies[room.thread], message, key=lambda each: float(each["ts"]))
        channel.messages[message["ts"]] = message
        if message.get("user") == BOT and "bot_id" in message:
            new = Shown(message["ts"], room, "", pings=pinged_ids(message))
            shown = self.shown[room][message["ts"]] = self._draw(new, message)
            if channel.type == "im":
                self.whispered[min(channel.members - {BOT})].append(shown)
        if not quietly:
            self.announce(channel, message)
        return message

    def add_ephemeral(self, room, user, content):
        message = content | {"ts": self.new_ts()}
        # Slack accepts one for a thread without replies, and nobody ever sees it.
        if not room.thread or self.channels[room.channel].replies.get(room.thread):
            self.whispered[user].append(self._draw(Shown(message["ts"], room, "", only_for=user), message))
        return message

    def publish_home(self, user, view):
        view = {"id": self.new_id("V"), "team_id": TEAM, "private_metadata": "", "app_id": APP_ID} | view
        self.homes[user].append(self._draw(Shown(view["id"], Room(""), "", only_for=user), view))
        return view

    def notice(self, channel, subtype, user, **fields):
        """A line such as "Ada has joined". An event of its own goes only to apps that subscribe to it."""
        self._event(
            channel, {"type": "message", "subtype": subtype, "user": user, "ts": self.new_ts()} | fields
        )

    def announce(self, channel, message):
        self._mention(channel, message)
        self._event(channel, message)

    def change(self, channel, message, changes):
        previous = channel.view(message)
        message.update(changes)
        if message["ts"] in self.drawn:
            self._draw(self.drawn[message["ts"]][0], message)
        self._hidden(channel, "message_changed", message=channel.view(message), previous_message=previous)
        if "text" in changes:
            self._mention(channel, message)

    def remove(self, channel, message):
        ts, thread = message["ts"], message.get("thread_ts", "")
        self.shown[Room(channel.id, thread)].pop(ts, None)
        previous = channel.view(message)
        if channel.replies.get(ts):
            message.clear()
            message.update(
                type="message", subtype="tombstone", ts=ts, user="USLACKBOT", text="This message was deleted."
            )
            self._hidden(channel, "message_changed", message=channel.view(message), previous_message=previous)
            return
        del channel.messages[ts]
        if thread:
            channel.replies[thread].remove(message)
        self._hidden(channel, "message_deleted", deleted_ts=ts, previous_message=previous)

    def _mention(self, channel, message):
        if channel.type != "im" and f"<@{BOT}>" in message["text"] and BOT in channel.members:
            self.emit(channel, message | {"type": "app_mention", "channel": channel.id})

    def _hidden(self, channel, subtype, **fields):
        self._event(
            channel, {"type": "message", "subtype": subtype, "hidden": True, "ts": self.new_ts()} | fields
        )

    def _event(self, channel, event):
        if BOT in channel.members:
            self.emit(channel, event | {"channel": channel.id, "channel_type": channel.type})

    def _draw(self, shown, message):
        """Bring what a person sees up to date. Marks of style stay as sent; entities are decoded."""
        blocks = message.get("blocks") or []
        texts = [
            block["text"] if block["type"] == "markdown" else _decoded(block["text"]["text"])
            for block in blocks
            if block["type"] in ("section", "markdown")
        ]
        shown.text = "\n".join(texts) if blocks else _decoded(message.get("text", ""))
        shown.versions.append(shown.text)
        shown.buttons = {
            button["text"]["text"]: button["action_id"]
            for block in blocks
            for button in block.get("elements", ())
        }
        shown.files = {file["name"]: self.files[file["id"]][1] for file in message.get("files", ())}
        shown.alt_texts = {f["name"]: f["alt_txt"] for f in message.get("files", ()) if "alt_txt" in f}
        self.drawn[shown.id] = (shown, message)
        self.on_shown(shown)
        return shown


def _decoded(mrkdwn):
    entities = {"amp": "&", "lt": "<", "gt": ">"}
    return re.sub("&(amp|lt|gt);", lambda match: entities[match[1]], mrkdwn)
