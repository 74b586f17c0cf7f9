"""Extracts the text and files of a Discord message, including its embeds, polls and forwards."""

import logging
import mimetypes
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from bots.chat import Attachment
from bots.discord.rest import Json
from bots.i18n import phrase

log = logging.getLogger(__name__)

VOICE_MESSAGE_FLAG = 1 << 13
NO_AUDIO_REASON = phrase("it is a voice message, and I cannot listen to audio; please type it")
UNREADABLE_NOTE = "[part of this message could not be read]"
PAYLOAD_ERRORS = (AttributeError, LookupError, TypeError, ValueError)


def forwards_of(data: Json) -> list[Json]:
    return [each["message"] for each in data.get("message_snapshots") or () if each.get("message")]


def full_text(data: Json) -> str:
    """Return all the text of a message, still in Discord's markup."""
    lines = [data.get("content")]
    for part in _embed_texts, _component_texts, _sticker_texts, _poll_texts, _alt_texts, _forwarded_texts:
        try:
            lines.extend(part(data))
        except PAYLOAD_ERRORS as error:
            log.warning("Part of a Discord message has an unknown shape: %s", type(error).__name__)
            lines.append(UNREADABLE_NOTE)
    return "\n".join(str(line) for line in lines if line)


def attachments_of(data: Json) -> list[Attachment]:
    found: dict[str, Attachment] = {}
    for part in (data, *forwards_of(data)):
        problem = NO_AUDIO_REASON if (part.get("flags") or 0) & VOICE_MESSAGE_FLAG else ""
        for each in part.get("attachments") or ():
            found[each["id"]] = _attachment(each["id"], each.get("url") or "", each, problem)
        with suppress(*PAYLOAD_ERRORS):  # `full_text` reports the malformed part.
            for number, media in enumerate(_media(part), len(found)):
                # Only Discord's own copy is fetched, never the address that a bot gave.
                key, url = media.get("attachment_id") or f"media-{number}", media.get("proxy_url")
                if url and not any(_url_path(url) == _url_path(each.url) for each in found.values()):
                    found.setdefault(key, _attachment(key, url, media, ""))
    return list(found.values())


def _attachment(key: str, url: str, data: Json, problem: str) -> Attachment:
    name = data.get("filename") or unquote(_url_path(url).rpartition("/")[2]) or "file"
    media_type = data.get("content_type") or mimetypes.guess_type(name)[0] or "application/octet-stream"
    return Attachment(key, name, media_type.partition(";")[0], data.get("size") or 0, url, problem=problem)


def _url_path(url: str) -> str:
    return urlsplit(url).path


def _authored_embeds(data: Json) -> list[Json]:
    """Return the embeds that the author wrote. Link previews are left out, as others wrote them."""
    embeds = data.get("embeds") or []
    if "author" in data:
        return embeds if data["author"].get("bot") or data.get("webhook_id") else []
    # A forward does not say whether a person or a bot wrote it.
    content = data.get("content") or ""
    rich = [each for each in embeds if each.get("type", "rich") == "rich"]
    return [each for each in rich if not (each.get("url") and each["url"] in content)]


def _walk_components(components: list[Json] | None) -> Iterator[Json]:
    for component in components or ():
        yield component
        for key in "components", "options", "items":
            yield from _walk_components(component.get(key))
        yield from _walk_components([component["accessory"]] if component.get("accessory") else None)


def _media(data: Json) -> Iterator[Json]:
    yield from (embed["image"] for embed in _authored_embeds(data) if embed.get("image"))
    for component in _walk_components(data.get("components")):
        if media := component.get("media") or component.get("file"):
            yield media | {"filename": component.get("name"), "size": component.get("size")}


def _embed_texts(data: Json) -> Iterator[str | None]:
    for embed in _authored_embeds(data):
        yield (embed.get("author") or {}).get("name")
        yield from map(embed.get, ("title", "url", "description"))
        yield from (f"{field['name']}: {field['value']}" for field in embed.get("fields") or ())
        yield (embed.get("footer") or {}).get("text")
        yield embed.get("timestamp")


def _component_texts(data: Json) -> Iterator[str | None]:
    for component in _walk_components(data.get("components")):
        yield from map(component.get, ("content", "placeholder"))
        if label := component.get("label"):
            yield f"[{label}]({component['url']})" if component.get("url") else f"[{label}]"
        yield component.get("description")


def _sticker_texts(data: Json) -> Iterator[str]:
    yield from (f"[sticker: {sticker['name']}]" for sticker in data.get("sticker_items") or ())


def _poll_texts(data: Json) -> Iterator[str]:
    if not (poll := data.get("poll")):
        return
    votes = {each["id"]: each["count"] for each in (poll.get("results") or {}).get("answer_counts", ())}
    answers = []
    for answer in poll["answers"]:
        media = answer["poll_media"]
        label = " ".join(filter(None, [(media.get("emoji") or {}).get("name"), media.get("text")]))
        answers.append(f"{label}: {votes.get(answer['answer_id'], 0)} votes" if votes else label)
    yield f"[poll: {poll['question'].get('text', '')} ({' / '.join(answers)})]"


def _alt_texts(data: Json) -> Iterator[str]:
    for each in data.get("attachments") or ():
        if each.get("description"):
            yield f"[{each['filename']} shows: {each['description']}]"


def _forwarded_texts(data: Json) -> Iterator[str]:
    yield from ("Forwarded:\n> " + full_text(each).replace("\n", "\n> ") for each in forwards_of(data))
