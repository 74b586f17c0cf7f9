"""The Web API's methods, response URLs and the file host."""

import json
import math
import mimetypes
import time
from collections import Counter, defaultdict, deque

from aiohttp import web

from bots.slack.manifest import manifest
from tests.doubles.chat import Room
from tests.doubles.slack.content import SlackError, checked, checked_view, pings
from tests.doubles.slack.workspace import APP_ID, APP_TOKEN, BOT, BOT_ID, BOT_TOKEN, TEAM

# Method: (its scope, calls a minute). "{}" stands for the kind of conversation.
METHODS = {
    "apps.connections.open": ("", 20),
    "assistant.threads.setStatus": ("chat:write", 600),
    "auth.test": ("", 600),
    "chat.delete": ("chat:write", 50),
    "chat.postEphemeral": ("chat:write", 100),
    "chat.postMessage": ("chat:write", 60),  # per channel
    "chat.update": ("chat:write", 50),
    "conversations.history": ("{}:history", 50),
    "conversations.info": ("{}:read", 50),
    "conversations.members": ("{}:read", 100),
    "conversations.open": ("im:write", 50),
    "conversations.replies": ("{}:history", 50),
    "files.completeUploadExternal": ("files:write", 100),
    "files.getUploadURLExternal": ("files:write", 100),
    "files.info": ("files:read", 100),
    "usergroups.list": ("usergroups:read", 20),
    "users.conversations": ("channels:read", 50),
    "users.info": ("users:read", 100),
    "users.list": ("users:read", 20),
    "views.publish": ("", 100),
}
ACTIONS = {
    "chat.postMessage": "post",
    "chat.update": "edit",
    "conversations.history": "read",
    "conversations.replies": "read",
}
SCOPE_KINDS = {"channel": "channels", "group": "groups", "im": "im", "mpim": "mpim"}
LIST_TYPES = {"public_channel": "channel", "private_channel": "group", "im": "im", "mpim": "mpim"}
# A sound bot can meet these, so they are not recorded as refusals.
CIRCUMSTANCES = {
    "channel_not_found",
    "file_not_found",
    "invalid_auth",
    "is_archived",
    "message_not_found",
    "not_enabled",
    "not_in_channel",
    "restricted_action_non_threadable_channel",
    "thread_not_found",
    "user_not_found",
    "user_not_in_channel",
}


def _user_as_asked(user, args):
    """Slack gives a user's locale only on request."""
    with_locale = _is_true(args.get("include_locale"))
    return {key: value for key, value in user.items() if key != "locale" or with_locale}


def _is_true(value):
    return value in (True, "1", "true")


def _between(messages, args):
    oldest, latest = float(args.get("oldest", 0)), float(args.get("latest", "inf"))
    ends = (oldest, latest) if _is_true(args.get("inclusive")) else ()
    return [each for each in messages if oldest < float(each["ts"]) < latest or float(each["ts"]) in ends]


class WebApi:
    def __init__(self, server, workspace, events, rate_limits):
        self.server, self.workspace, self.events = server, workspace, events
        self.rate_limits = rate_limits
        self.scopes = set(manifest()["oauth_config"]["scopes"]["bot"])
        self.has_home_tab = manifest()["features"]["app_home"]["home_tab_enabled"]
        self.page_size = 1000  # Slack may give fewer items than were asked for
        self.calls = Counter()
        self.rate_limited = Counter()
        self.faults = defaultdict(deque)
        self.response_urls = {}  # id: [room, user, uses left]
        self.moved_files = {}  # id: the address that its download is redirected to
        self._recent = defaultdict(deque)
        self._uploads = {}

    async def serve(self, request):
        method = request.match_info["method"]
        is_json = request.content_type == "application/json"
        args = dict(request.query) | dict(await (request.json() if is_json else request.post()))
        self.calls[method] += 1
        faults = self.faults[method] or self.faults[ACTIONS.get(method)]
        status, after_effect, retry_after = faults.popleft() if faults else (200, True, 0)
        if wait := self._wait(method, args):
            status, after_effect, retry_after = 429, False, wait
        try:
            result = self._run(method, request, args) if after_effect else {}
        except SlackError as error:
            if str(error) not in CIRCUMSTANCES:
                self.server.refusals.append(f"{method}: {error}")
            return web.json_response({"ok": False, "error": str(error)})
        if isinstance(status, dict):
            return web.json_response(status)
        if status == 429:
            self.rate_limited[method] += 1
            headers = {"Retry-After": str(retry_after)}
            return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers=headers)
        if status >= 500:
            return web.Response(status=status, text="<html>Server Error</html>", content_type="text/html")
        if status != 200:
            gone = "message_not_found" if method == "chat.update" else "thread_not_found"
            return web.json_response({"ok": False, "error": "restricted_action" if status == 403 else gone})
        return web.json_response({"ok": True} | result, headers={"X-OAuth-Scopes": ",".join(self.scopes)})

    def _wait(self, method, args):
        if not self.rate_limits or method not in METHODS:
            return 0
        now = time.monotonic()
        recent = self._recent[method, args.get("channel") if method == "chat.postMessage" else ""]
        while recent and recent[0] < now - 60:
            recent.popleft()
        if len(recent) >= METHODS[method][1]:
            return math.ceil(recent[0] + 60 - now)
        recent.append(now)
        return 0

    def _run(self, method, request, args):
        if method not in METHODS:
            raise SlackError("unknown_method")
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in (BOT_TOKEN, APP_TOKEN):
            raise SlackError("invalid_auth" if token else "not_authed")
        if (token == APP_TOKEN) != (method == "apps.connections.open"):
            raise SlackError("not_allowed_token_type")
        channel = self.workspace.channels.get(args.get("channel"))
        self._need(METHODS[method][0].format(SCOPE_KINDS[channel.type if channel else "channel"]))
        try:
            return getattr(self, method.replace(".", "_"))(args)
        except (KeyError, ValueError, TypeError) as error:
            raise SlackError("invalid_arguments") from error

    def _need(self, scope):
        if scope and scope not in self.scopes:
            raise SlackError("missing_scope")

    def _channel(self, id, must_be_in=True):
        channel = self.workspace.channels.get(id)
        if not channel or (BOT not in channel.members and channel.type != "channel"):
            raise SlackError("channel_not_found")
        if must_be_in and BOT not in channel.members:
            raise SlackError("not_in_channel")
        return channel

    def _room(self, id, args):
        channel, thread = self._channel(id), args.get("thread_ts", "")
        if channel.archived:
            raise SlackError("is_archived")
        if thread and not channel.takes_threads:
            raise SlackError("restricted_action_non_threadable_channel")
        if "thread_ts" in args and thread not in channel.messages:
            raise SlackError("thread_not_found" if thread else "invalid_thread_ts")
        return Room(id, thread)

    def _own_message(self, args, refusal):
        channel = self._channel(args["channel"])
        if args["ts"] not in channel.messages:
            raise SlackError("message_not_found")
        if channel.messages[args["ts"]].get("user") != BOT:
            raise SlackError(refusal)
        return channel, channel.messages[args["ts"]]

    def _content(self, args, **limits):
        content = checked(args, **limits)
        self.server.pings += pings(content)
        return content

    def _page(self, name, items, args):
        start = int(args.get("cursor") or 0)
        if int(args.get("limit", 100)) > 1000:
            raise SlackError("invalid_limit")
        end = start + min(int(args.get("limit", 100)), self.page_size)
        more = end < len(items)
        cursor = {"next_cursor": str(end) if more else ""}
        return {name: items[start:end], "has_more": more, "response_metadata": cursor}

    def _messages(self, channel, messages, args):
        page = self._page("messages", messages, args)
        page["messages"] = [channel.view(message) for message in page["messages"]]
        for message in page["messages"]:
            if "metadata" in message and not _is_true(args.get("include_all_metadata")):
                message["metadata"] = {"event_type": message["metadata"]["event_type"]}
        return page

    def auth_test(self, args):
        who = {"user": "twiceshy", "user_id": BOT, "bot_id": BOT_ID}
        return who | {"team": "Acme", "team_id": TEAM, "url": "https://acme.slack.com/"}

    def apps_connections_open(self, args):
        self.events.tickets.add(ticket := self.workspace.new_id("ticket"))
        return {"url": f"{self.server.url.replace('http', 'ws')}/link?ticket={ticket}"}

    def assistant_threads_setStatus(self, args):
        room = self._room(args["channel_id"], {"thread_ts": args["thread_ts"]})
        if args["status"]:
            self.server.typing.append(room)
        return {}

    def chat_postMessage(self, args):
        room, content = self._room(args["channel"], args), self._content(args)
        if _is_true(args.get("unfurl_links")) or _is_true(args.get("unfurl_media", True)):
            self.server.unfurlable.append(content.get("text", ""))
        message = self.workspace.add(room, content | {"user": BOT, "bot_id": BOT_ID, "app_id": APP_ID})
        return {"channel": room.channel, "ts": message["ts"], "message": message}

    def chat_update(self, args):
        channel, message = self._own_message(args, "cant_update_message")
        self.workspace.change(channel, message, {"blocks": []} | self._content(args, text_limit=4000))
        return {"channel": channel.id, "ts": message["ts"]}

    def chat_delete(self, args):
        self.workspace.remove(*self._own_message(args, "cant_delete_message"))
        return {}

    def chat_postEphemeral(self, args):
        room = self._room(args["channel"], args)
        if args["user"] not in self.workspace.channels[room.channel].members:
            raise SlackError("user_not_in_channel")
        return {"message_ts": self.workspace.add_ephemeral(room, args["user"], self._content(args))["ts"]}

    def conversations_history(self, args):
        channel = self._channel(args["channel"])
        messages = [
            message
            for message in _between(channel.messages.values(), args)
            if "thread_ts" not in message or message.get("subtype") == "thread_broadcast"
        ]
        messages.sort(key=lambda message: float(message["ts"]), reverse=True)
        return self._messages(channel, messages, args)

    def conversations_replies(self, args):
        channel = self._channel(args["channel"])
        if args["ts"] not in channel.messages:
            raise SlackError("thread_not_found")
        replies = _between(channel.replies.get(args["ts"], ()), args)
        page = self._messages(channel, replies, args)
        # The parent leads every page, however old it is.
        page["messages"].insert(0, channel.view(channel.messages[args["ts"]]))
        return page

    def conversations_info(self, args):
        return {"channel": self._channel(args["channel"], must_be_in=False).info()}

    def conversations_members(self, args):
        return self._page("members", sorted(self._channel(args["channel"], must_be_in=False).members), args)

    def conversations_open(self, args):
        self.users_info({"user": args["users"]})
        return {"channel": {"id": self.workspace.dm(args["users"]).id}}

    def users_conversations(self, args):
        types = {LIST_TYPES[name] for name in args.get("types", "public_channel").split(",")}
        for type in types:
            self._need(f"{SCOPE_KINDS[type]}:read")
        user = self.users_info({"user": args.get("user", BOT)})["user"]["id"]
        listed = [
            {name: value for name, value in channel.info().items() if name != "is_member"}
            for channel in self.workspace.channels.values()
            if user in channel.members
            and channel.type in types
            and (channel.type == "channel" or BOT in channel.members)
            and not (channel.archived and _is_true(args.get("exclude_archived")))
        ]
        return self._page("channels", listed, args)

    def users_list(self, args):
        members = [_user_as_asked(u, args) for u in self.workspace.users.values() if u["team_id"] == TEAM]
        return self._page("members", members, args)

    def users_info(self, args):
        if args["user"] not in self.workspace.users:
            raise SlackError("user_not_found")
        return {"user": _user_as_asked(self.workspace.users[args["user"]], args)}

    def usergroups_list(self, args):
        with_users = _is_true(args.get("include_users"))
        groups = self.workspace.groups.items()
        return {
            "usergroups": [
                {"id": id, "handle": f"group-{id.lower()}"} | ({"users": users} if with_users else {})
                for id, users in groups
            ]
        }

    def views_publish(self, args):
        if args["user_id"] not in self.workspace.users:
            raise SlackError("invalid_arguments")
        view = checked_view(args["view"])
        if not self.has_home_tab:
            raise SlackError("not_enabled")
        self.server.pings += pings(view)
        return {"view": self.workspace.publish_home(args["user_id"], view)}

    def files_info(self, args):
        if args["file"] not in self.workspace.files:
            raise SlackError("file_not_found")
        return {"file": self.workspace.files[args["file"]][0]}

    def files_getUploadURLExternal(self, args):
        if int(args["length"]) < 1 or len(args.get("alt_txt", "")) > 1000:
            raise SlackError("invalid_arguments")
        id = self.workspace.new_id("F")
        self._uploads[id] = {"name": args["filename"], "length": int(args["length"])}
        self._uploads[id]["more"] = {"alt_txt": args["alt_txt"]} if "alt_txt" in args else {}
        return {"file_id": id, "upload_url": f"{self.server.url}/upload/{id}"}

    def files_completeUploadExternal(self, args):
        room = self._room(args["channel_id"], args)
        uploads = [self._uploads.pop(file["id"]) for file in json.loads(args["files"])]
        files = [self.add_file(upload["name"], upload["content"], **upload["more"]) for upload in uploads]
        self.workspace.add(room, {"user": BOT, "bot_id": BOT_ID, "subtype": "file_share", "files": files})
        return {"files": files}

    def add_file(self, name, content, **fields):
        id = self.workspace.new_id("F")
        media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
        file = {"id": id, "name": name, "mimetype": media_type, "size": len(content)} | fields
        file["url_private"] = f"{self.server.url}/files-pri/{id}"
        self.workspace.files[id] = (file, content)
        return file

    async def serve_upload(self, request):
        upload, content = self._uploads[request.match_info["id"]], await request.read()
        if len(content) != upload["length"]:
            self.server.refusals.append("upload: not the length that was announced")
            raise web.HTTPBadRequest
        upload["content"] = content
        return web.Response(text=f"OK - {len(content)}")

    async def serve_file(self, request):
        if request.headers.get("Authorization") != f"Bearer {BOT_TOKEN}" or "files:read" not in self.scopes:
            return web.Response(text="<html>Sign in to Acme</html>", content_type="text/html")
        if location := self.moved_files.get(request.match_info["id"]):
            raise web.HTTPFound(location)
        if request.match_info["id"] not in self.workspace.files:
            raise web.HTTPNotFound
        file, content = self.workspace.files[request.match_info["id"]]
        is_canvas = file["mimetype"] == "application/vnd.slack-docs"
        return web.Response(body=content, content_type="text/html" if is_canvas else file["mimetype"])

    def response_url(self, room, user):
        self.response_urls[id := self.workspace.new_id("R")] = [room, user, 5]
        return f"{self.server.url}/respond/{id}"

    async def serve_response(self, request):
        self.calls["response_url"] += 1
        room, user, uses_left = grant = self.response_urls[request.match_info["id"]]
        if self.faults["response_url"]:
            return web.Response(status=self.faults["response_url"].popleft()[0])
        if not uses_left:
            return web.Response(status=404, text="used_url")
        grant[2] -= 1
        args = await request.json()
        try:
            # A button's response replaces its message, for everyone, unless it says not to.
            if args.get("response_type", "ephemeral") != "ephemeral" or args.get("replace_original", True):
                raise SlackError("not_private")
            content = self._content(args)
        except SlackError as error:
            self.server.refusals.append(f"response_url: {error}")
            return web.Response(status=400, text=str(error))
        self.workspace.add_ephemeral(Room(room.channel, args.get("thread_ts", "")), user, content)
        return web.Response(text="ok")
