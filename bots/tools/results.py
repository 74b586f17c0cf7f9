"""A tool's result as text for the model. No part is dropped without a word."""

import json
from contextlib import suppress

from langchain_core.messages import ToolMessage

MEDIA = ("image", "image_url", "audio", "input_audio", "video", "file", "document")
PAYLOAD_KEYS = ("base64", "data", "file_data")


def left_out(what: str, detail: str | None = None) -> str:
    return f"[{what}{f' ({detail})' if detail else ''} left out: only text is passed on]"


def text_of(message: ToolMessage) -> str:
    content = message.content
    if isinstance(content, str):
        return _without_media(content)
    return "\n".join(filter(None, map(_text_of_part, content))) if content else "[]"


def _without_media(text: str) -> str:
    """LangChain writes a list of parts as JSON if one is of a kind that it does not expect, such as audio."""
    if text.startswith(('[{"', '{"')) and any(f'"type": "{kind}"' in text for kind in MEDIA):
        with suppress(ValueError, RecursionError):
            parts = json.loads(text if text[0] == "[" else f"[{text}]")
            if any(map(_media_note, parts)):
                return "\n".join(map(_text_of_part, parts))
    return text


def _text_of_part(part: object) -> str:
    if isinstance(part, str):
        return part
    if isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str):
        return str(part["text"])
    # LangChain also takes plain data for a part, such as a folder's entry with the type "file".
    return _media_note(part) or json.dumps(part, ensure_ascii=False, default=str)


def _media_note(part: object) -> str:
    """What stands in for an image, a sound or a file's bytes. Empty for any other part."""
    if not isinstance(part, dict) or (kind := part.get("type")) not in MEDIA:
        return ""
    inner = part.get("source") or part.get(kind)  # where Anthropic and OpenAI nest the details
    fields = part | (inner if isinstance(inner, dict) else {"url": inner} if inner else {})
    if "text" in (fields.get("type"), fields.get("source_type")):
        return ""
    url = str(fields.get("url", ""))
    has_payload = url.startswith("data:") or any(isinstance(fields.get(k), str | bytes) for k in PAYLOAD_KEYS)
    if not has_payload and not (url and kind.startswith("image")):
        return ""
    named = [fields.get(key) for key in ("name", "filename", "title", "mime_type", "mimeType", "media_type")]
    details = [*named, "" if url.startswith("data:") else url]
    return left_out(kind.removesuffix("_url"), ", ".join(str(detail) for detail in details if detail))
