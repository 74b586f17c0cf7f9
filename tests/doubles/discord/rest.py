"""Discord's REST API, as far as a chat bot uses it. Each handler takes the body, then the path's parts."""

import json
import re
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

from aiohttp import web
from discord import Locale

from tests.doubles.discord.world import (
    DM,
    EPHEMERAL,
    FORUM,
    PUBLIC_THREAD,
    SUPPRESS_EMBEDS,
    TEXT,
    VOICE,
    Refusal,
    now,
    require,
)

NONCE_SECONDS = 180
MESSAGE_CONTENT_FLAG, MEMBERS_FLAG = 1 << 19, 1 << 15
ROUTES = []


@dataclass
class Interaction:
    id: str
    user: str
    channel: dict
    began: float = field(default_factory=time.monotonic)
    flags: int | None = None  # of the first response; None until there is one
    answers: list[dict] = field(default_factory=list)


def route(method, path, action=""):
    def register(handler):
        ROUTES.append((method, path, action, handler))
        return handler

    return register


def answer(data, status=200, headers=None):
    if data is None:
        return web.Response(status=204, headers=headers)
    # discord.py parses only this exact content type, and retries a 429 only if it has a Via header.
    headers = {"Content-Type": "application/json", "Via": "1.1 google"} | (headers or {})
    return web.Response(body=json.dumps(data).encode(), status=status, headers=headers)


def too_many(retry_after, everywhere=False):
    body = {"message": "You are being rate limited.", "retry_after": retry_after, "global": everywhere}
    return answer(body, 429)


def check_message(body, existing=None):
    merged = (existing or {}) | body
    require(len(merged.get("content") or "") <= 2000, "content must be 2000 or fewer in length")
    if not (
        (merged.get("content") or "").strip() or any(map(merged.get, ("files", "attachments", "embeds")))
    ):
        raise Refusal(400, 50006, "Cannot send an empty message", malformed=True)
    require(len(str(body.get("nonce", ""))) <= 25, "nonce must be 25 or fewer in length")
    if sum(map(len, body.get("files", {}).values())) > 10 * 2**20:
        raise Refusal(413, 40005, "Request entity too large")
    for attachment in body.get("attachments", ()):
        require(isinstance(attachment["id"], str), "an attachment's id is not a string")
        require(
            len(attachment.get("description") or "") <= 1024, "description must be 1024 or fewer in length"
        )
    allowed = body.get("allowed_mentions", {})
    for kind in "users", "roles":
        ids = allowed.get(kind, [])
        require(not (ids and kind in allowed.get("parse", ())), f"parse and {kind} exclude each other")
        require(len(set(ids)) == len(ids) <= 100 and all(map(str.isdigit, ids)), f"{kind}: 100 distinct ids")
    rows = body.get("components") or []
    require(len(rows) <= 5 and all(1 <= len(row["components"]) <= 5 for row in rows), "5 rows of 1 to 5")
    buttons = [button for row in rows for button in row["components"]]
    require(len({button["custom_id"] for button in buttons}) == len(buttons), "custom_id is duplicated")
    for button in buttons:
        require(1 <= len(button["custom_id"]) <= 100, "custom_id must be 1 to 100 in length")
        require(1 <= len(button["label"]) <= 80, "label must be 1 to 80 in length")
        require(button["type"] == 2 and button["style"] in (1, 2, 3, 4), "not a button")


def stored_command(command):
    """Check a command, and return it without the defaults, which Discord leaves out."""
    require(re.fullmatch(r"[-_a-z0-9]{1,32}", command["name"]), f"command name {command['name']!r}")
    require(1 <= len(command["description"]) <= 100, "description must be 1 to 100 in length")
    for locale, text in (command.get("description_localizations") or {}).items():
        require(locale in {each.value for each in Locale} and 1 <= len(text) <= 100, f"localization {locale}")
    options = [stored_command(option) for option in command.get("options", [])]
    require(len({option["name"] for option in options}) == len(options) <= 25, "25 options, named apart")
    require(_characters_in(command) <= 4000, "a command's names and descriptions are too long in all")
    return {key: value for key, value in (command | {"options": options}).items() if value}


def _characters_in(command):
    """Of a description's translations, only the longest counts."""
    descriptions = [command["description"], *(command.get("description_localizations") or {}).values()]
    own = len(command["name"]) + max(map(len, descriptions))
    return own + sum(map(_characters_in, command.get("options", [])))


class Rest:
    def __init__(self, double):
        self.double, self.world = double, double.world
        self.faults = defaultdict(deque)
        self.error_codes = {403: (50013, "Missing Permissions"), 404: (10003, "Unknown Channel")}  # of faults
        self.nonces = {}
        self.interactions = {}  # by token
        self.commands = []
        self._spent = defaultdict(deque)
        for method, path, action, handler in ROUTES:
            double.app.router.add_route(method, "/api/v10" + path, self._serve(action, handler))
        double.app.router.add_get("/attachments/{id}/{name}", self.file)

    def _serve(self, action, handler):
        async def serve(request):
            body = await self._body(request)
            self.double.calls.append(handler.__name__)
            headers = {}
            try:
                if "token" not in request.match_info:
                    if request.headers.get("Authorization") != f"Bot {self.double.token}":
                        raise Refusal(401, 0, "401: Unauthorized")
                    if self.double.rate_limits and (limited := self._limit(request, action, headers)):
                        self.double.rate_limited += 1
                        return limited
                if self.faults[action]:
                    status, after_effect, retry_after, everywhere = self.faults[action].popleft()
                    if after_effect:
                        handler(self, body, *request.match_info.values())
                    if status == 429:
                        return too_many(retry_after, everywhere)
                    raise Refusal(status, *self.error_codes.get(status, (0, "Server error")))
                status = 201 if action == "thread" else 200
                return answer(handler(self, body, *request.match_info.values()), status, headers)
            except Refusal as refusal:
                if refusal.malformed:
                    self.double.refusals.append(f"{handler.__name__}: {refusal}")
                return answer({"code": refusal.code, "message": str(refusal)}, refusal.status, headers)

        return serve

    async def _body(self, request):
        if request.content_type == "multipart/form-data":
            form = await request.post()
            files = {part.filename: part.file.read() for name, part in form.items() if name != "payload_json"}
            return json.loads(form["payload_json"]) | {"files": files}
        return await request.json() if request.can_read_body else dict(request.query)

    def _limit(self, request, action, headers):
        """50 requests a second in all; 5 posts and 5 edits in 5 seconds per channel."""
        moment = time.monotonic()
        buckets = [("global", 50, 1)]
        if action in ("post", "edit"):
            buckets.append((action + request.match_info["channel"], 5, 5))
        for name, limit, window in buckets:
            spent = self._spent[name]
            if spent and moment - spent[0] >= window:
                spent.clear()
            if len(spent) >= limit:
                return too_many(spent[0] + window - moment, name == "global")
            spent.append(moment)
            if name != "global":
                headers["X-RateLimit-Bucket"], headers["X-RateLimit-Limit"] = action, str(limit)
                headers["X-RateLimit-Remaining"] = str(limit - len(spent))
                headers["X-RateLimit-Reset-After"] = f"{spent[0] + window - moment + 0.001:.3f}"
        return None

    async def file(self, request):
        if "Authorization" in request.headers:
            self.double.refusals.append("file: the token was sent to the file host")
        if request.query.get("hm") != str(self.world.signature):
            return web.Response(status=404, text="This content is no longer available.")
        return web.Response(body=self.world.files[request.match_info["id"]])

    def _channel(self, channel, *permissions):
        require(channel.isdigit(), "channel_id is not a snowflake")
        if not (found := self.world.channels.get(channel)):
            raise Refusal(404, 10003, "Unknown Channel")
        if not self.world.may(self.world.bot, found):
            raise Refusal(403, 50001, "Missing Access")
        if permissions and not self.world.may(self.world.bot, found, *permissions):
            raise Refusal(403, 50013, "Missing Permissions")
        return found

    def _writable(self, channel, *permissions):
        metadata = self._channel(channel).get("thread_metadata")
        found = self._channel(
            channel, "send_messages_in_threads" if metadata else "send_messages", *permissions
        )
        if found["type"] == FORUM:
            raise Refusal(400, 50008, "Cannot send messages in a non-text channel", malformed=True)
        if metadata and metadata["locked"]:
            raise Refusal(403, 160005, "Thread is locked")
        return found

    def _message(self, channel, message):
        require(message.isdigit(), "message_id is not a snowflake")
        if not (found := self.world.messages[channel].get(message)):
            raise Refusal(404, 10008, "Unknown Message")
        return found

    def _guild(self, guild):
        if guild not in self.world.guilds or self.world.bot not in self.world.members[guild]:
            raise Refusal(404, 10004, "Unknown Guild")
        if guild in self.world.down:
            raise Refusal(503, 0, "Service Unavailable")
        return guild

    def _as_read(self, message):
        is_hidden = (
            "guild_id" in self.world.channels[message["channel_id"]] and not self.double.content_intent
        )
        return self.double.without_content(message) if is_hidden else message

    def _pinged(self, message, allowed):
        """The ids that the text would notify. A role has to be mentionable."""
        guild = self.world.guilds.get(self.world.channels[message["channel_id"]].get("guild_id"), {})
        roles = {role["id"] for role in guild.get("roles", ()) if role["mentionable"]}
        pinged = []
        for everyone, is_role, target in re.findall(r"@(everyone|here)|<@!?(&?)(\d+)>", message["content"]):
            kind = "everyone" if everyone else "roles" if is_role else "users"
            is_allowed = kind in allowed.get("parse", ()) or target in allowed.get(kind, ())
            if is_allowed and (target in roles or not is_role):
                pinged.append(everyone or target)
        return list(dict.fromkeys(pinged))

    def _show(self, message, body, user=""):
        """Apply a write to one of the bot's messages, and note whom it pings and what it unfurls."""
        message |= {key: body[key] for key in body.keys() & {"content", "components"}}
        message["content"] = message["content"].strip()
        message["flags"] = message["flags"] & ~SUPPRESS_EMBEDS | body.get("flags", message["flags"])
        allowed = body.get("allowed_mentions", {"parse": ["everyone", "roles", "users"]})
        pings = self._pinged(message, allowed)
        self.double.pings += pings
        for attachment, given in zip(message["attachments"], body.get("attachments", ()), strict=False):
            attachment |= {key: given[key] for key in given.keys() & {"description"}}
        if not message["flags"] & SUPPRESS_EMBEDS:
            self.double.unfurls += re.findall(r"https?://\S+", message["content"])
        self.double.record(message, user, pings)
        return message

    @route("GET", "/users/@me")
    def me(self, _):
        return self.world.users[self.world.bot]

    @route("GET", "/oauth2/applications/@me")
    def application(self, _):
        return {
            "id": self.world.bot,
            "name": "Twiceshy",
            "description": "",
            "icon": None,
            "verify_key": "00",
            "bot_public": False,
            "bot_require_code_grant": False,
            "owner": self.world.users[self.world.team["id"] if self.world.team else self.world.owner],
            "team": self.world.team,
            "flags": MESSAGE_CONTENT_FLAG * self.double.content_intent
            | MEMBERS_FLAG * self.double.members_intent,
        }

    @route("GET", "/gateway/bot")
    def gateway(self, _):
        limit = {"total": 1000, "reset_after": self.double.identifies_reset_ms, "max_concurrency": 1}
        limit["remaining"] = max(self.double.identifies_allowed - len(self.double.gateway.identifies), 0)
        return {"url": self.double.gateway.url, "shards": 1, "session_start_limit": limit}

    @route("GET", "/applications/{application}/commands")
    def get_commands(self, _, application):
        return self.commands

    @route("PUT", "/applications/{application}/commands")
    def put_commands(self, body, application):
        added = {"application_id": application, "version": self.world.snowflake(), "nsfw": False}
        self.commands = [{"id": self.world.snowflake(), "type": 1} | added | stored_command(c) for c in body]
        return self.commands

    @route("GET", "/users/@me/guilds")
    def guilds(self, query):
        require(1 <= (limit := int(query.get("limit", 200))) <= 200, "limit must be 1 to 200")
        found = [guild for guild in self.world.joined() if int(guild) > int(query.get("after", 0))][:limit]
        listed = [{"id": guild, "name": self.world.guilds[guild]["name"]} for guild in found]
        if query.get("with_counts") == "true":
            return [
                each | {"approximate_member_count": len(self.world.members[each["id"]])} for each in listed
            ]
        return listed

    @route("GET", "/guilds/{guild}")
    def guild(self, _, guild):
        return self.world.guilds[self._guild(guild)]

    @route("GET", "/guilds/{guild}/channels")
    def channels(self, _, guild):
        return [c for c in self.world.channels_of(self._guild(guild)) if self.world.may(self.world.bot, c)]

    @route("GET", "/guilds/{guild}/threads/active")
    def active_threads(self, _, guild):
        return {"threads": self.world.threads_of(self._guild(guild), archived=False), "members": []}

    @route("GET", "/guilds/{guild}/members")
    def members(self, query, guild):
        if not self.double.members_intent:
            raise Refusal(403, 50001, "Missing Access", malformed=True)
        require(1 <= (limit := int(query.get("limit", 1))) <= 1000, "limit must be 1 to 1000")
        members, after = self.world.members[self._guild(guild)], int(query.get("after", 0))
        return [members[user] for user in sorted(members, key=int) if int(user) > after][:limit]

    @route("GET", "/guilds/{guild}/members/search")
    def search_members(self, query, guild):
        require(query.get("query"), "query is required")
        require(1 <= (limit := int(query.get("limit", 1))) <= 1000, "limit must be 1 to 1000")

        def matches(member):
            names = member.get("nick"), member["user"].get("global_name"), member["user"]["username"]
            return any(name.lower().startswith(query["query"].lower()) for name in names if name)

        return list(filter(matches, self.world.members[self._guild(guild)].values()))[:limit]

    @route("GET", "/guilds/{guild}/members/{user}")
    def member(self, _, guild, user):
        if not (member := self.world.members[self._guild(guild)].get(user)):
            raise Refusal(404, 10007, "Unknown Member")
        return member

    @route("POST", "/users/@me/channels")
    def open_dm(self, body):
        require(str(body["recipient_id"]) in self.world.users, "recipient_id is unknown")
        return self.world.open_dm(str(body["recipient_id"]))

    @route("GET", "/channels/{channel}")
    def channel(self, _, channel):
        return self._channel(channel)

    @route("PATCH", "/channels/{channel}")
    def reopen_thread(self, body, channel):
        require(body == {"archived": False}, "the bot may not manage channels")
        self.world.set_thread(self._writable(channel), archived=False)
        return self._channel(channel)

    @route("GET", "/channels/{channel}/thread-members/{user}")
    def thread_member(self, _, channel, user):
        if user not in self.world.thread_members[self._channel(channel)["id"]]:
            raise Refusal(404, 10007, "Unknown Member")
        return {"id": channel, "user_id": user}

    @route("GET", "/channels/{channel}/threads/archived/public")
    def archived_threads(self, query, channel):
        parent = self._channel(channel, "read_message_history")
        if parent["type"] not in (TEXT, FORUM):
            raise Refusal(400, 50024, "Cannot execute action on this channel type", malformed=True)
        dated = [
            (thread["thread_metadata"]["archive_timestamp"], thread["id"])
            for thread in self.world.threads_of(parent["guild_id"], archived=True)
            if thread["parent_id"] == channel and thread["type"] == PUBLIC_THREAD
        ]
        found = [self.world.channels[t] for at, t in sorted(dated)[::-1] if at < query.get("before", "9")]
        limit = int(query.get("limit", 50))
        return {"threads": found[:limit], "members": [], "has_more": len(found) > limit}

    @route("GET", "/channels/{channel}/users/@me/threads/archived/private")
    def joined_archived_private_threads(self, query, channel):
        parent = self._channel(channel, "read_message_history")
        if parent["type"] != TEXT:
            raise Refusal(400, 50024, "Cannot execute action on this channel type", malformed=True)
        found = [
            thread
            for thread in reversed(self.world.threads_of(parent["guild_id"], archived=True))
            if thread["parent_id"] == channel and thread["type"] != PUBLIC_THREAD
            if int(thread["id"]) < int(query.get("before", 2**64))
        ]
        limit = int(query.get("limit", 50))
        return {"threads": found[:limit], "members": [], "has_more": len(found) > limit}

    @route("POST", "/channels/{channel}/messages/{message}/threads", "thread")
    def open_thread(self, body, channel, message):
        require(1 <= len(body["name"].strip()) <= 100, "name must be 1 to 100 in length")
        parent = self._channel(channel, "create_public_threads", "read_message_history")
        if parent["type"] != TEXT:
            raise Refusal(400, 50024, "Cannot execute action on this channel type", malformed=True)
        if self._message(channel, message).get("thread"):
            raise Refusal(400, 160004, "A thread has already been created for this message")
        return self.world.open_thread(parent, self.world.bot, body["name"], message)

    @route("POST", "/channels/{channel}/typing")
    def typing(self, _, channel):
        self.double.typing.append(self.double.room_of(self._writable(channel)["id"]))

    @route("GET", "/channels/{channel}/messages", "read")
    def history(self, query, channel):
        limit, found = int(query.get("limit", 50)), self._channel(channel)
        require(1 <= limit <= 100, "limit must be 1 to 100")
        require(len(query.keys() & {"before", "after"}) < 2, "before and after exclude each other")
        require(all(query.get(end, "0").isdigit() for end in ("before", "after")), "not a snowflake")
        if found["type"] == VOICE and not self.world.may(self.world.bot, found, "connect"):
            raise Refusal(403, 50001, "Missing Access")
        if found["type"] == FORUM or not self.world.may(self.world.bot, found, "read_message_history"):
            return []
        after, before = int(query.get("after", 0)), int(query.get("before", 2**63))
        between = [m for key, m in self.world.messages[channel].items() if after < int(key) < before]
        return [self._as_read(m) for m in (between[:limit] if "after" in query else between[-limit:])[::-1]]

    @route("GET", "/channels/{channel}/messages/{message}", "read")
    def message(self, _, channel, message):
        return self._as_read(self._message(self._channel(channel, "read_message_history")["id"], message))

    @route("POST", "/channels/{channel}/messages", "post")
    def post(self, body, channel):
        check_message(body)
        found = self._writable(channel, *["attach_files"] * ("files" in body))
        if found["type"] == DM and found["recipients"][0]["id"] in self.double.closed_dms:
            raise Refusal(403, 50007, "Cannot send messages to this user")
        used_at, *earlier = self.nonces.get(body.get("nonce"), (None,))
        if body.get("enforce_nonce") and earlier and time.monotonic() - used_at < NONCE_SECONDS:
            return self._message(*earlier)
        fields = {"flags": body.get("flags", 0), "components": body.get("components", [])}
        if pointer := body.get("message_reference"):
            require(str(pointer["message_id"]).isdigit(), "message_id is not a snowflake")
            if not self.world.may(self.world.bot, found, "read_message_history"):
                raise Refusal(400, 160002, "Cannot reply without permission to read message history")
            if quoted := self.world.messages[channel].get(str(pointer["message_id"])):
                fields |= self.double.reply_to(quoted)
            else:
                require(pointer.get("fail_if_not_exists") is False, "message_reference is unknown")
        message = self.world.add_message(
            found, self.world.bot, body.get("content") or "", body.get("files"), **fields
        )
        if "nonce" in body:
            self.nonces[body["nonce"]] = (time.monotonic(), channel, message["id"])
        return self._show(message, body)

    @route("PATCH", "/channels/{channel}/messages/{message}", "edit")
    def edit(self, body, channel, message):
        found, message = self._channel(channel), self._message(channel, message)
        check_message(body, message)
        if message["author"]["id"] != self.world.bot:
            raise Refusal(403, 50005, "Cannot edit a message authored by another user", malformed=True)
        if found.get("thread_metadata", {}).get("archived"):
            raise Refusal(400, 50083, "Thread is archived")
        message["edited_timestamp"] = now()
        self.world.announce("MESSAGE_UPDATE", self._show(message, body))
        return message

    @route("DELETE", "/channels/{channel}/messages/{message}")
    def delete(self, _, channel, message):
        found = self._channel(channel)
        if self._message(channel, message)["author"]["id"] != self.world.bot:
            raise Refusal(403, 50013, "Missing Permissions", malformed=True)
        self.world.remove_messages(found, [message])

    @route("POST", "/interactions/{id}/{token}/callback")
    def respond(self, body, _, token):
        interaction = self.interactions.get(token)
        if interaction and interaction.flags is not None:
            raise Refusal(400, 40060, "Interaction has already been acknowledged.")
        if not interaction or time.monotonic() - interaction.began > 3:
            raise Refusal(404, 10062, "Unknown interaction")
        require(body["type"] in (4, 5), "this double takes a message or a deferral")
        interaction.flags = body.get("data", {}).get("flags", 0)
        if body["type"] == 4:
            self._follow_up(interaction, body["data"], interaction.flags)

    def _acknowledged(self, token):
        interaction = self.interactions.get(token)
        if not interaction or interaction.flags is None or time.monotonic() - interaction.began > 900:
            raise Refusal(404, 10015, "Unknown Webhook")
        return interaction

    def _follow_up(self, interaction, body, flags):
        check_message(body)
        add = self.world.compose if flags & EPHEMERAL else self.world.add_message
        message = add(interaction.channel, self.world.bot, "", body.get("files"), flags=flags, type=20)
        interaction.answers.append(message)
        return self._show(message, body, interaction.user if flags & EPHEMERAL else "")

    @route("POST", "/webhooks/{application}/{token}")
    def follow_up(self, body, _, token):
        interaction = self._acknowledged(token)
        # The first one fills in the deferred response, which has settled who sees it.
        flags = body.get("flags", 0) if interaction.answers else interaction.flags
        return self._follow_up(interaction, body | {"flags": body.get("flags", 0) & ~EPHEMERAL}, flags)

    @route("PATCH", "/webhooks/{application}/{token}/messages/@original")
    def edit_response(self, body, _, token):
        interaction = self._acknowledged(token)
        if not interaction.answers:
            return self._follow_up(interaction, body, interaction.flags)
        check_message(body, interaction.answers[0])
        return self._show(interaction.answers[0], body)
