"""Slack's messages, made readable."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from bots.chat import Attachment, Message, Person, Place, PlatformRefused
from bots.slack.api import Api, Json
from bots.slack.directory import Directory, is_dm, or_else

# The other subtypes are notices: someone joined, the topic changed.
SPOKEN = {None, "bot_message", "file_share", "me_message", "thread_broadcast"}
MOST_NAMES = 20  # look-ups for one message; further mentions keep their ids

TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
MENTION = re.compile(r"<(?:@|!subteam\^)(\w+)")
NAMED = re.compile(r"<[@#](\w+)\|?>")
ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">"}


def thread_of(channel: str, raw: Json) -> str:
    """The thread that a message is answered in. At the top of a DM there is none."""
    thread: str = raw.get("thread_ts") or raw["ts"]
    return "" if is_dm(channel) and thread == raw["ts"] else thread


def files_of(raw: Json) -> list[Json]:
    return [file for file in raw.get("files", ()) if file.get("mode") not in ("tombstone", "hidden_by_limit")]


class Incoming:
    def __init__(self, api: Api, directory: Directory) -> None:
        self._api, self._directory = api, directory

    def is_from_another(self, raw: Json) -> bool:
        return raw.get("subtype") in SPOKEN and not self._directory.is_own(raw)

    async def message(self, raw: Json, place: Place) -> Message:
        """Raises `PlatformUnavailable` while the author's standing is unknown."""
        bot = self._directory.bot_user
        words = _words(raw)
        mentioned = set(MENTION.findall(words))
        words = re.sub(rf"\A\s*<@{bot}(?:\|[^<>]*)?>[\s,:]*", "", words)
        text = "\n".join(filter(None, [words, *map(_attached, raw.get("attachments", ()))]))
        author, text = await asyncio.gather(self._author(raw), self.readable(text))
        return Message(
            id=raw["ts"],
            place=place,
            author=author,
            text=text.strip(),
            sent_at=float(raw["ts"]),
            addressed=bot in mentioned or raw.get("type") == "app_mention",
            addresses_other=bool(mentioned - {bot}),
            attachments=tuple([await self._attachment(file) for file in files_of(raw)]),
        )

    async def readable(self, mrkdwn: str) -> str:
        ids = list(dict.fromkeys(NAMED.findall(mrkdwn)))[:MOST_NAMES]
        found = await asyncio.gather(*(or_else(self._directory.name(id), id) for id in ids))
        names = dict(zip(ids, found, strict=True))
        text = TOKEN.sub(lambda token: _spelled(token[1], token[2], names), mrkdwn)
        return re.sub("|".join(ENTITIES), lambda entity: ENTITIES[entity[0]], text)

    async def _author(self, raw: Json) -> Person:
        unknown = self._directory.unknown(raw.get("user") or raw.get("bot_id") or "USLACKBOT")
        if raw.get("bot_id") or not raw.get("user"):
            name = raw.get("username") or raw.get("bot_profile", {}).get("name") or "a bot"
            return replace(unknown, name=name, standing="bot")
        with suppress(PlatformRefused):
            return await self._directory.person(unknown.id)
        return unknown

    async def _attachment(self, file: Json) -> Attachment:
        if file.get("file_access") == "check_file_info":  # Slack Connect sends only the id
            file = await or_else(self._file_info(file["id"]), file)
        return Attachment(
            id=file["id"],
            name=file.get("name") or file["id"],
            media_type=file.get("mimetype", ""),
            size=file.get("size", 0),
            url=file.get("url_private", ""),
        )

    async def _file_info(self, id: str) -> Json:
        file: Json = (await self._api.call("files.info", file=id))["file"]
        return file


def _spelled(target: str, label: str | None, names: dict[str, str]) -> str:
    if target[0] in "@#":
        return target[0] + (label or names.get(target[1:], target[1:]))
    if target[0] == "!":
        is_date = target.startswith("!date")
        return (label or "") if is_date else "@" + (label or target[1:].rpartition("^")[2]).lstrip("@")
    if target.startswith(("mailto:", "tel:")):
        return label or target
    if not re.match(r"[a-z][\w+.-]*://", target):  # a bot's text, which Slack does not escape
        return f"<{target}|{label}>" if label else f"<{target}>"
    return f"[{label}]({target})" if label and label != target else target


def _words(raw: Json) -> str:
    """What the author wrote. A person's blocks repeat the text; a bot's hold more than it."""
    text: str = raw.get("text") or ""
    blocks = [block for block in raw.get("blocks") or () if not (text and block.get("type") == "rich_text")]
    shown = "\n".join(_texts(blocks))
    return shown if text in shown else f"{text}\n{shown}".strip()


def _attached(attachment: Json) -> str:
    """A card or a forwarded message. A link's preview is the page's words, not the author's."""
    is_forward = attachment.get("is_share") or attachment.get("is_msg_unfurl")
    if attachment.get("from_url") and not is_forward:
        return ""
    title = attachment.get("title")
    if title and attachment.get("title_link"):
        title = f"<{attachment['title_link']}|{title}>"
    lines = [
        attachment.get("pretext"),
        title,
        attachment.get("text"),
        *(f"{field.get('title', '')}: {field.get('value', '')}" for field in attachment.get("fields", ())),
        *_texts(attachment.get("blocks")),
    ]
    body = "\n".join(filter(None, lines)) or "\n".join(_texts(attachment.get("message_blocks")))
    body = body or attachment.get("fallback", "")
    return f"[Forwarded from {attachment.get('author_name', 'someone')}]\n{body}" if is_forward else body


def _texts(node: Any) -> Iterator[str]:
    """The lines of any Block Kit layout, in mrkdwn."""
    if isinstance(node, list):
        for child in node:
            yield from _texts(child)
    elif isinstance(node, dict):
        kind = node.get("type", "")
        if kind in ("rich_text_section", "rich_text_quote", "rich_text_preformatted"):
            yield "".join(_texts(node.get("elements")))
        elif kind == "table":
            yield from (" | ".join(" ".join(_texts(cell)) for cell in row) for row in node["rows"])
        elif kind == "user":
            yield f"<@{node['user_id']}>"
        elif kind in ("link", "button") and node.get("url"):
            label = node["text"]["text"] if kind == "button" else node.get("text", "")
            yield f"<{node['url']}|{label}>"
        elif isinstance(words := node.get("text") or node.get("alt_text"), str):
            yield words
        elif kind != "button" and "options" not in node:
            yield from _texts(list(node.values()))
