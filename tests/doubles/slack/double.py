"""What people do in the workspace."""

import html
import re
from urllib.parse import urlsplit

from tests.doubles.chat import ChatDouble, Room, Sent
from tests.doubles.server import eventually
from tests.doubles.slack.events import Events
from tests.doubles.slack.web_api import WebApi
from tests.doubles.slack.workspace import APP_ID, APP_TOKEN, BOT, BOT_TOKEN, SIGNING_SECRET, TEAM, Workspace


def _as_typed(text, mention=False):
    """Encode text as Slack's client does. Mentions such as <@U1> pass through."""

    def encode(match):
        escaped = html.escape(match[0], quote=False)
        return match[0] if match["mention"] else f"<{escaped}>" if match["url"] else escaped

    pattern = r"(?P<mention><[@#!][^<>]+>)|(?P<url>https?://[^\s<>]*[^\s<>.,?!)])|[&<>]"
    return (f"<@{BOT}> " if mention else "") + re.sub(pattern, encode, text)


class SlackDouble(ChatDouble):
    """Socket Mode, or signed HTTP to `events_url`. `rate_limits` turns on Slack's per-method limits."""

    name = "slack"

    def __init__(self, *, events_url="", rate_limits=False, slash_command="memory"):
        super().__init__()
        self.refusals, self.typing = [], []
        self.pings = []  # mentions by the bot that notified someone
        self.unfurlable = []  # posts whose links Slack was free to fetch
        self.slash_command = slash_command
        self.events = Events(events_url)
        self.workspace = Workspace(self.events.emit, lambda shown: self.on_shown(shown))
        self.api = WebApi(self, self.workspace, self.events, rate_limits)
        self.app.router.add_route("*", "/api/{method}", self.api.serve)
        self.app.router.add_get("/link", self.events.serve_socket)
        self.app.router.add_get("/files-pri/{id}", self.api.serve_file)
        self.app.router.add_post("/upload/{id}", self.api.serve_upload)
        self.app.router.add_post("/respond/{id}", self.api.serve_response)

    async def __aexit__(self, *error):
        await self.events.close()
        await super().__aexit__(*error)

    @property
    def env(self):
        env = {"SLACK_API_URL": f"{self.url}/api/", "SLACK_BOT_TOKEN": BOT_TOKEN}
        if self.events.url:
            return env | {"SLACK_SIGNING_SECRET": SIGNING_SECRET, "PORT": str(urlsplit(self.events.url).port)}
        return env | {"SLACK_APP_TOKEN": APP_TOKEN}

    @property
    def connections(self):
        return len(self.events.sockets)

    async def add_user(self, name, *, timezone="UTC", roles=(), outsider=False, guest=False):
        """Members of the workspace are in every channel. Guests and outsiders join by speaking."""
        id = self.workspace.new_id("U")
        self.workspace.users[id] = {
            "id": id,
            "team_id": "T2" if outsider else TEAM,
            "name": name.lower(),
            "tz": timezone,
            "is_bot": False,
            "is_restricted": guest,
            "profile": {"display_name": name, "real_name": name},
        }
        for role in roles:
            self.workspace.groups[role].append(id)
        for channel in self.workspace.channels.values():
            if channel.type != "im" and not (outsider or guest):
                channel.members.add(id)
        return id

    async def add_channel(self, name, *, private=False, shared=False, group_dm=False):
        users = self.workspace.users.values()
        members = {user["id"] for user in users if user["team_id"] == TEAM and not user.get("is_restricted")}
        type = "mpim" if group_dm else "group" if private else "channel"
        return Room(self.workspace.add_channel(name, type, members, shared).id)

    async def dm(self, user):
        return Room(self.workspace.dm(user).id)

    async def say(self, user, room, text, *, mention=False, files=None, **fields):
        """`fields` go into the message as they are: a subtype, attachments."""
        channel, team = self.workspace.channels[room.channel], self.workspace.users[user]["team_id"]
        channel.members.add(user)
        channel.shared |= team != TEAM
        message = {"user": user, "team": team, "text": _as_typed(text, mention)}
        if files:
            message |= {
                "subtype": "file_share",
                "files": [self.api.add_file(*file) for file in files.items()],
            }
        return self.inject(room, message | fields)

    async def alert(self, room, title, detail):
        blocks = [
            {"type": "header", "text": {"type": "plain_text", "text": title}},
            {"type": "section", "text": {"type": "mrkdwn", "text": _as_typed(detail)}},
        ]
        return self.inject(room, {"bot_id": "BALERT", "bot_profile": {"name": "Alerts"}, "blocks": blocks})

    def inject(self, room, message):
        """Post a message given in Slack's own form."""
        ts = self.workspace.add(room, message)["ts"]
        answered_in_place = room.thread or self.workspace.channels[room.channel].type == "im"
        return Sent(ts, room, room if answered_in_place else Room(room.channel, ts))

    def _find(self, sent):
        channel = self.workspace.channels[sent.room.channel]
        return channel, channel.messages[sent.id]

    async def edit(self, sent, text, *, mention=False):
        channel, message = self._find(sent)
        edited = {"user": message["user"], "ts": self.workspace.new_ts()}
        self.workspace.change(channel, message, {"text": _as_typed(text, mention), "edited": edited})

    async def delete(self, sent):
        self.workspace.remove(*self._find(sent))

    async def redeliver(self, sent):
        self.workspace.announce(*self._find(sent))

    def link(self, sent):
        channel, thread = sent.posted_in.channel, sent.posted_in.thread
        query = f"?thread_ts={thread}&cid={channel}" if thread else ""
        return f"https://acme.slack.com/archives/{channel}/p{sent.id.replace('.', '')}{query}"

    async def command(self, user, room, text):
        if room.thread:
            seen = len(self.workspace.whispered[user])
            await self.say(user, room, f"!{self.slash_command} {text}".strip())
            return await self._private_answer(user, seen)
        payload = {"command": f"/{self.slash_command}", "text": _as_typed(text), "team_id": TEAM}
        return await self._interact(
            "slash_commands", user, room, payload | {"user_id": user, "channel_id": room.channel}
        )

    async def shortcut(self, user, sent, callback_id):
        """Pick a shortcut from a message's menu, and return the private Shown."""
        channel, message = self._find(sent)
        payload = {"type": "message_action", "callback_id": callback_id, "message": channel.view(message)}
        return await self._interact("interactive", user, sent.posted_in, payload)

    async def press(self, user, shown, label):
        assert shown.only_for in ("", user), "only its reader can press an ephemeral message's button"
        message = self.workspace.drawn[shown.id][1]
        container = {"type": "message", "message_ts": shown.id, "is_ephemeral": bool(shown.only_for)}
        actions = [
            button | {"block_id": block.get("block_id", "auto")}
            for block in message["blocks"]
            for button in block.get("elements", ())
            if button["action_id"] == shown.buttons[label]
        ]
        assert actions, f"there is no {label} button"
        payload = {"type": "block_actions", "container": container, "actions": actions}
        if not shown.only_for:  # Slack keeps no ephemeral message, so it cannot send one back
            payload["message"] = message
        return await self._interact("interactive", user, shown.room, payload)

    async def _interact(self, kind, user, room, payload):
        seen = len(self.workspace.whispered[user])
        payload = payload | {"api_app_id": APP_ID, "response_url": self.api.response_url(room, user)}
        if kind == "interactive":
            payload |= {"team": {"id": TEAM}, "user": {"id": user}, "channel": {"id": room.channel}}
        assert await self.events.send(kind, payload), "the bot did not acknowledge within 3 seconds"
        return await self._private_answer(user, seen)

    async def _private_answer(self, user, seen):
        def answer():
            # Neither a bare file nor a part of a reply, which has metadata, answers a command.
            new = self.workspace.whispered[user][seen:]
            return next((s for s in new if s.text and "metadata" not in self.workspace.drawn[s.id][1]), None)

        return await eventually(answer, f"a private answer to {user}")

    def shown(self, room):
        return list(self.workspace.shown[room].values())

    def whispered(self, user):
        return list(self.workspace.whispered[user])

    async def settled(self):
        """Wait until every event has been acknowledged or given up."""
        await eventually(lambda: not self.events.pending, "every event to be acknowledged")

    async def drop_sockets(self):
        self.events.drop()

    def fail(self, action, status, *, times=1, after_effect=False, retry_after=0.2):
        """`action` may also be a method's name, or "response_url"."""
        self.api.faults[action].extend([(status, after_effect, retry_after)] * times)
