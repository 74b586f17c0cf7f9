"""A strict, stateful Discord on loopback: one bot, in one server unless a test adds more."""

import asyncio
import secrets
from collections import defaultdict

from tests.doubles.chat import ChatDouble, Room, Sent, Shown
from tests.doubles.discord.gateway import Gateway
from tests.doubles.discord.rest import Interaction, Rest
from tests.doubles.discord.world import DM, FORUM, PRIVATE_THREAD, TEXT, VOICE, World, now
from tests.doubles.server import eventually


class DiscordDouble(ChatDouble):
    name = "discord"

    def __init__(self, *, rate_limits=False, content_intent=True):
        super().__init__()
        self.token = "double." + secrets.token_urlsafe(24)
        self.rate_limits, self.content_intent = rate_limits, content_intent
        self.members_intent = False
        self.identifies_allowed, self.identifies_reset_ms = 1000, 86_400_000
        self.refusals, self.typing = [], []
        self.calls = []  # the name of each REST request's handler
        self.pings, self.unfurls = [], []  # what the bot's messages would have set off
        self.rate_limited = 0
        self.closed_dms = set()  # users who take no DMs
        self.gateway = Gateway(self)
        self.world = World(self.gateway.emit)
        self.rest = Rest(self)
        self.app.router.add_get("/gateway", self.gateway.serve)
        self.bot = self.world.bot
        self.guild = self.world.add_guild("Workshop")
        (self.bot_role,) = self.world.members[self.guild][self.bot]["roles"]
        self._alerter = self.world.add_user("Alertmanager", bot=True)
        self._shown, self._written = {}, {}  # by message id
        self._whispers = defaultdict(list)
        self._locales = {}  # by user. Discord sends one only with an interaction.
        self._memberships = {}  # the bot's, in servers that have removed it

    async def __aenter__(self):
        await super().__aenter__()
        self.world.file_root = f"{self.url}/attachments"
        return self

    async def __aexit__(self, *error):
        await self.drop_sockets()
        await super().__aexit__(*error)

    @property
    def env(self):
        return {"DISCORD_TOKEN": self.token, "DISCORD_API_URL": f"{self.url}/api/v10"}

    @property
    def connections(self):
        return sum(session.outbox is not None for session in self.gateway.sessions.values())

    async def add_user(
        self, name, *, timezone="UTC", roles=(), outsider=False, guest=False, locale="", nick=None
    ):
        """Discord has no guests or time zones. A role is an id if it is all digits, and else a name."""
        user = self.world.add_user(name)
        self._locales[user] = locale
        if not outsider:
            self.world.join(self.guild, user, [self.role(role) for role in roles], nick)
        return user

    def role(self, name):
        """The id of the role with this name or id, which is made if need be."""
        for role in self.world.guilds[self.guild]["roles"]:
            if name in (role["id"], role["name"]):
                return role["id"]
        return self.world.add_role(self.guild, name, **({"id": name} if name.isdigit() else {}))

    async def add_channel(
        self, name, *, private=False, members=(), topic="", kind="text", guild=None, **fields
    ):
        """Whoever speaks in a private channel is let in. Saying something in a "forum" makes a post."""
        kinds = {"text": TEXT, "forum": FORUM, "voice": VOICE}
        room = Room(
            self.world.add_channel(guild or self.guild, name, kinds[kind], topic=topic or None, **fields)[
                "id"
            ]
        )
        if private:
            await self.make_private(room, members)
        return room

    async def make_private(self, room, members):
        channel = self.world.channels[room.channel]
        channel["permission_overwrites"] = []
        for user in (self.bot, *members):
            self.world.overwrite(channel, user, allow=["view_channel"])
        self.world.overwrite(channel, channel["guild_id"], deny=["view_channel"])

    async def join(self, user, room):
        """`user` can be the bot."""
        self.world.overwrite(self.world.channels[room.channel], user)
        self._enter(user, room)

    async def leave(self, user, room):
        """Nobody can leave a Discord channel, so they are shut out of it."""
        channel = self.world.channels[room.thread or room.channel]
        if channel["type"] == PRIVATE_THREAD:
            self.world.thread_members[room.thread].discard(user)
            return
        channel = self.world.channels[room.channel]
        self.world.overwrite(channel, user)
        if self.world.may(user, channel):
            self.deny(room, "view_channel", to=user)

    async def remove_bot(self, room):
        await self.leave(self.bot, room)

    async def delete_channel(self, room):
        self.world.remove_channel(self.world.channels[room.channel])

    async def delete_thread(self, room):
        self.world.remove_channel(self.world.channels[room.thread])

    def kick_bot(self, guild):
        self._memberships[guild] = self.world.members[guild].pop(self.bot)
        self.gateway.emit("GUILD_DELETE", {"id": guild})

    def invite_bot(self, guild):
        self.world.members[guild][self.bot] = self._memberships.pop(guild)
        self.gateway.emit("GUILD_CREATE", self.world.whole_guild(guild))

    def set_available(self, guild, is_available):
        if is_available:
            self.world.down.discard(guild)
            self.gateway.emit("GUILD_CREATE", self.world.whole_guild(guild))
        else:
            self.world.down.add(guild)
            self.gateway.emit("GUILD_DELETE", {"id": guild, "unavailable": True})

    def mention(self, user):
        return f"<@{user}>"

    async def react(self, user, shown, emoji, added=True):
        message = self.raw(shown)
        event = {"user_id": user, "channel_id": message["channel_id"], "message_id": message["id"]}
        event |= {"emoji": {"id": None, "name": emoji}, "burst": False, "type": 0}
        if added:
            event["message_author_id"] = message["author"]["id"]
        if guild := self.world.channels[message["channel_id"]].get("guild_id"):
            event |= {"guild_id": guild} | ({"member": self.world.members[guild][user]} if added else {})
        self.gateway.emit("MESSAGE_REACTION_ADD" if added else "MESSAGE_REACTION_REMOVE", event)

    async def add_private_thread(self, user, room):
        parent = self.world.channels[room.channel]
        return self.room_of(self.world.open_thread(parent, user, "private", kind=PRIVATE_THREAD)["id"])

    def deny(self, room, *permissions, to=None):
        """Take permissions, named as in discord.py, from the bot or from a user or role."""
        self.world.overwrite(self.world.channels[room.channel], to or self.bot, deny=permissions)

    def archive(self, room, *, locked=False):
        self.world.set_thread(self.world.channels[room.thread], archived=True, locked=locked)

    def expire_files(self):
        self.world.signature += 1
        for messages in self.world.messages.values():
            for message in messages.values():
                for attachment in message["attachments"]:
                    self.world.sign(attachment)

    async def dm(self, user):
        return Room(self.world.open_dm(user)["id"])

    async def say(
        self, user, room, text, *, mention=False, files=None, reply_to=None, at=None, tags=(), **fields
    ):
        """`reply_to` is a Sent or a Shown. Further keywords become fields of the message."""
        channel = self._enter(user, room)
        if at is not None:
            fields["id"] = self.world.snowflake_at(at)
        if channel["type"] == FORUM:
            title = text[:100] or "post"
            channel = self.world.open_thread(channel, user, title, fields.get("id"), applied_tags=list(tags))
            fields["id"] = channel["id"]
        if reply_to:
            fields |= self.reply_to(self.world.messages[channel["id"]][reply_to.id])
        add = self.world.add_message if at is None else self.world.add_past_message
        message = add(channel, user, self._content(text, mention), files, **fields)
        posted_in = self.room_of(channel["id"])
        starts_thread = channel["type"] == TEXT
        return Sent(
            message["id"], posted_in, Room(room.channel, message["id"]) if starts_thread else posted_in
        )

    async def alert(self, room, title, detail):
        embed = {"type": "rich", "title": title, "description": detail}
        return await self.say(self._alerter, room, "", embeds=[embed], webhook_id=self._alerter)

    async def edit(self, sent, text, *, mention=False):
        message = self.raw(sent)
        message |= self.world.parse(self._content(text, mention)) | {"edited_timestamp": now()}
        self.world.announce("MESSAGE_UPDATE", message)

    async def delete(self, sent, *more):
        channel = self.world.channels[self.raw(sent)["channel_id"]]
        self.world.remove_messages(channel, [each.id for each in (sent, *more)])

    async def redeliver(self, sent):
        self.world.announce("MESSAGE_CREATE", self.raw(sent))

    def link(self, sent):
        channel = self.world.channels[sent.posted_in.thread or sent.posted_in.channel]
        return f"https://discord.com/channels/{channel.get('guild_id', '@me')}/{channel['id']}/{sent.id}"

    async def command(self, user, room, text):
        (command,) = await eventually(lambda: self.rest.commands, "the slash command to be registered")
        name, _, argument = text.strip().partition(" ")
        offered = {option["name"]: option for option in command["options"]}
        assert name in offered, f"Discord offers only {list(offered)}, not {name!r}"
        chosen = {"type": 1, "name": name, "options": []}
        if argument:
            assert offered[name].get("options"), f"{name!r} takes no argument"
            chosen["options"] = [{"type": 3, "name": offered[name]["options"][0]["name"], "value": argument}]
        data = {"id": command["id"], "name": command["name"], "type": 1, "options": [chosen]}
        return await self._interact(user, room, type=2, data=data)

    async def press(self, user, shown, label):
        data = {"component_type": 2, "custom_id": shown.buttons[label]}
        return await self._interact(user, shown.room, type=3, data=data, message=self._written[shown.id])

    def shown(self, room):
        messages = self.world.messages.get(room.thread or room.channel, ())
        return [self._shown[message] for message in messages if message in self._shown]

    def whispered(self, user):
        direct = self.shown(Room(self.world.dms[user]["id"])) if user in self.world.dms else []
        return sorted(self._whispers[user] + direct, key=lambda shown: int(shown.id))

    async def drop_sockets(self, *, resumable=False):
        await self.gateway.cut(resumable)

    def fail(self, action, status, *, times=1, after_effect=False, retry_after=0.2, everywhere=False):
        """Also "thread", for opening one. discord.py itself retries a 500, 502 or 504 after a second."""
        self.rest.faults[action].extend([(status, after_effect, retry_after, everywhere)] * times)

    def raw(self, sent):
        """The payload of a Sent, or of a Shown."""
        if isinstance(sent, Shown):
            return self._written[sent.id]
        return self.world.messages[sent.posted_in.thread or sent.posted_in.channel][sent.id]

    def room_of(self, channel):
        found = self.world.channels[channel]
        return Room(found["parent_id"], channel) if "thread_metadata" in found else Room(channel)

    def reply_to(self, message):
        pointer = {"type": 0, "message_id": message["id"], "channel_id": message["channel_id"]}
        quoted = {key: value for key, value in message.items() if key != "referenced_message"}
        return {"type": 19, "message_reference": pointer, "referenced_message": quoted}

    def without_content(self, message):
        """A server's message, for a session that did not ask for Message Content."""
        if any(user["id"] == self.bot for user in (message["author"], *message["mentions"])):
            return message
        shown = {key: value for key, value in message.items() if key not in ("poll", "message_snapshots")}
        return shown | {"content": "", "embeds": [], "attachments": [], "components": []}

    def record(self, message, only_for, pings):
        """Keep the Shown of one of the bot's messages up to date."""
        if not (shown := self._shown.get(message["id"])):
            shown = Shown(message["id"], self.room_of(message["channel_id"]), "", only_for=only_for)
            shown.pings = pings
            self._shown[shown.id], self._written[shown.id] = shown, message
            if only_for:
                self._whispers[only_for].append(shown)
        shown.text = message["content"]
        shown.versions.append(shown.text)
        shown.buttons = {
            b["label"]: b["custom_id"] for row in message["components"] for b in row["components"]
        }
        shown.files = {each["filename"]: self.world.files[each["id"]] for each in message["attachments"]}
        shown.alt_texts = {
            a["filename"]: a["description"] for a in message["attachments"] if "description" in a
        }
        self.on_shown(shown)

    def _content(self, text, mention):
        return f"<@{self.bot}> {text}".strip() if mention else text

    def _enter(self, user, room):
        """The channel or thread, once the user has been let in and has opened the thread."""
        channel = self.world.channels[room.channel]
        if user in self.world.members[channel.get("guild_id")] and not self.world.may(user, channel):
            self.world.overwrite(channel, user, allow=["view_channel"])
        if not room.thread:
            return channel
        if room.thread not in self.world.channels:
            assert room.thread in self.world.messages[room.channel], "no such message to open a thread on"
            self.world.open_thread(channel, user, "thread", room.thread)
        self.world.thread_members[room.thread].add(user)
        return self.world.channels[room.thread]

    async def _interact(self, user, room, **fields):
        channel, token = self._enter(user, room), secrets.token_urlsafe(16)
        assert not channel.get("thread_metadata", {}).get("archived"), "an archived thread takes no commands"
        interaction = self.rest.interactions[token] = Interaction(self.world.snowflake(), user, channel)
        event = {"id": interaction.id, "application_id": self.bot, "token": token, "version": 1}
        event |= {"channel_id": channel["id"], "channel": channel, "attachment_size_limit": 10 * 2**20}
        event["locale"] = self._locales.get(user) or "ko"
        if channel["type"] == DM:
            event["user"] = self.world.users[user]
        else:
            guild = channel["guild_id"]
            event |= {"guild_id": guild, "member": self.world.members[guild][user], "guild_locale": "en-US"}
        self.gateway.emit("INTERACTION_CREATE", event | fields)
        await eventually(lambda: interaction.flags is not None, "a response within 3 seconds", timeout=3.5)
        await eventually(lambda: interaction.answers, "the answer to an interaction")
        # Nothing marks the last part of a long answer, so give further parts a moment, and join them.
        count = 0
        while count < len(interaction.answers) and (count or len(interaction.answers[0]["content"]) > 900):
            count = len(interaction.answers)
            await asyncio.sleep(0.3)
        *earlier, last = parts = [self._shown[answer["id"]] for answer in interaction.answers]
        assert all(part.only_for == user for part in parts), "everyone can see this answer"
        text = "\n".join(part.text for part in parts)
        return Shown(last.id, last.room, text, last.buttons, last.files, [text], user) if earlier else last
