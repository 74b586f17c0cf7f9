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
        if match["host"]:  # Slack knows every top-level domain, and links them in code too
            return f"<http://{escaped}|{escaped}>"
        return match[0] if match["mention"] else f"<{escaped}>" if match["url"] else escaped

    pattern = r"(?P<mention><[@#!][^<>]+>)|(?P<url>https?://[^\s<>]*[^\s<>.,?!)])|[&<>]"
    pattern += r"|(?P<host>(?<![\w./@-])[a-z]\w*\.(?:info|py|sh|com)\b(?:/[\w/]+)?)"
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

    async def add_user(self, name, *, timezone="UTC", roles=(), outsider=False, guest=False, locale=""):
        """Members of the workspace are in every channel. Guests and outsiders join by speaking."""
        id = self.workspace.new_id("U")
        self.workspace.users[id] = {
            "id": id,
            "team_id": "T2" if outsider else TEAM,
            "name": name.lower(),
            "tz": timezone,
            "locale": locale or "ko-KR",
            "is_bot": False,
            "is_restricted": guest,
            "profile": {"display_name": name, "real_name": name},
        }
        for role in roles:
            self.workspace.groups[role].append(id)
        for channel in self.workspace.channels.values():
            if channel.type != "im" and channel.is_open_to_new_users and not (outsider or guest):
                channel.members.add(id)
        return id

    async def add_channel(self, name, *, private=False, members=(), topic="", shared=False, group_dm=False):
        users = self.workspace.users.values()
        everyone = {user["id"] for user in users if user["team_id"] == TEAM and not user.get("is_restricted")}
        type = "mpim" if group_dm else "group" if private else "channel"
        is_closed = bool(members) and type != "channel"
        channel = self.workspace.add_channel(
            name, type, {BOT, *members, *(() if is_closed else everyone)}, shared
        )
        channel.topic, channel.is_open_to_new_users = _as_typed(topic), not is_closed
        return Room(channel.id)

    async def join(self, user, room):
        channel = self.workspace.channels[room.channel]
        channel.members.add(user)
        channel.shared |= self.workspace.users[user]["team_id"] != TEAM
        self.workspace.notice(channel, "channel_join", user)

    async def leave(self, user, room):
        channel = self.workspace.channels[room.channel]
        channel.members.discard(user)
        self.events.emit(channel, {"type": "member_left_channel", "channel": channel.id, "user": user})

    async def make_private(self, room, members):
        channel = self.workspace.channels[room.channel]
        channel.type, channel.members, channel.is_open_to_new_users = "group", {BOT, *members}, False
        self.workspace.notice(channel, "channel_convert_to_private", min(channel.members))

    async def delete_channel(self, room):
        self._lose(self.workspace.channels.pop(room.channel), "deleted")

    async def remove_bot(self, room):
        self.workspace.channels[room.channel].members.discard(BOT)
        self._lose(self.workspace.channels[room.channel], "left")

    def _lose(self, channel, how):
        kind = "channel" if channel.type == "channel" else "group"
        self.events.emit(channel, {"type": f"{kind}_{how}", "channel": channel.id})

    async def delete_thread(self, room):
        """Slack has no such action: a thread goes with the last of its messages."""
        channel = self.workspace.channels[room.channel]
        for message in [*channel.replies[room.thread], channel.messages[room.thread]]:
            self.workspace.remove(channel, message)

    async def change_id(self, room):
        """As when a channel is first shared. Returns its new Room."""
        channel = self.workspace.channels.pop(room.channel)
        channel.id = self.workspace.new_id("C")
        self.workspace.channels[channel.id] = channel
        ids = {"old_channel_id": room.channel, "new_channel_id": channel.id}
        self.events.emit(channel, {"type": "channel_id_changed"} | ids)
        return Room(channel.id)

    async def react(self, user, shown, emoji, added=True):
        """`emoji` may also be Slack's name for one."""
        channel = self.workspace.channels[shown.room.channel]
        name = {"👍": "+1", "👎": "-1"}.get(emoji, emoji)
        reactions = channel.messages[shown.id].setdefault("reactions", [])
        users = [each for old in reactions if old["name"] == name for each in old["users"] if each != user]
        users += [user] if added else []
        reactions[:] = [each for each in reactions if each["name"] != name]
        reactions += [{"name": name, "users": users, "count": len(users)}] if users else []
        if "reactions:read" in self.api.scopes:
            event = {
                "type": "reaction_added" if added else "reaction_removed",
                "user": user,
                "reaction": name,
                "item": {"type": "message", "channel": channel.id, "ts": shown.id},
                "item_user": channel.messages[shown.id]["user"],
            }
            self.events.emit(channel, event)

    def mention(self, user):
        return f"<@{user}>"

    def use_first_manifest(self):
        """Become an app that was installed from the manifest of version 0.1."""
        self.api.scopes.discard("reactions:read")
        self.api.has_home_tab = False
        self.events.subscribed = {"app_mention"}

    async def dm(self, user):
        return Room(self.workspace.dm(user).id)

    async def say(self, user, room, text, *, mention=False, files=None, at=None, **fields):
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
        if at is not None:
            microsecond = round(at * 1e6)
            while (ts := "{}.{:06}".format(*divmod(microsecond, 1_000_000))) in channel.messages:
                microsecond += 1
            message["ts"] = ts
        return self.inject(room, message | fields, quietly=at is not None)

    async def alert(self, room, title, detail):
        blocks = [
            {"type": "header", "text": {"type": "plain_text", "text": title}},
            {"type": "section", "text": {"type": "mrkdwn", "text": _as_typed(detail)}},
        ]
        return self.inject(room, {"bot_id": "BALERT", "bot_profile": {"name": "Alerts"}, "blocks": blocks})

    def inject(self, room, message, quietly=False):
        """Post a message given in Slack's own form."""
        ts = self.workspace.add(room, message, quietly)["ts"]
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

    def open_tab(self, user, tab):
        """Open the app's "home" or "messages" tab."""
        dm = self.workspace.dm(user)
        self.events.emit(dm, {"type": "app_home_opened", "user": user, "channel": dm.id, "tab": tab})

    async def open_home(self, user):
        """Open the Home tab, and return it as a Shown once it has been published anew."""
        seen = len(self.workspace.homes[user])
        self.open_tab(user, "home")
        return await self._home_after(user, seen)

    async def press_in_home(self, user, label):
        """Such a press has no channel, message or response URL. Returns the tab once it is refreshed."""
        homes = self.workspace.homes[user]
        seen, view = len(homes), self.workspace.drawn[homes[-1].id][1]
        [action] = [
            button | {"block_id": block["block_id"]}
            for block in view["blocks"]
            for button in block.get("elements", ())
            if button["text"]["text"] == label
        ]
        payload = {"type": "block_actions", "api_app_id": APP_ID, "team": {"id": TEAM}, "user": {"id": user}}
        payload |= {"container": {"type": "view", "view_id": view["id"]}, "view": view, "actions": [action]}
        assert await self.events.send("interactive", payload), "the bot did not acknowledge within 3 seconds"
        return await self._home_after(user, seen)

    async def _home_after(self, user, seen):
        return (await eventually(lambda: self.workspace.homes[user][seen:], f"the Home tab of {user}"))[-1]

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
        """`action` may also be a method's name, or "response_url". `status` may also be the whole answer."""
        self.api.faults[action].extend([(status, after_effect, retry_after)] * times)
