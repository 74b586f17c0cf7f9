"""A message's files, downloaded and read."""

import asyncio
import base64
import io

from bots.chat import Attachment, Message, Platform, PlatformRefused, PlatformUnavailable
from bots.documents.readers import Unreadable, read_text_apart
from bots.features.files.attach_file import safe_name
from bots.features.files.records import Document

MAX_FILES = 10
MAX_IMAGE_PIXELS = 50_000_000
IMAGE_SIDE = 1568  # providers scale larger images down anyway
IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
CUT_MARK = "\n\n[The file goes on, but the rest was not read.]"


async def read_attachments(
    platform: Platform, message: Message, *, max_bytes: int, vision: bool
) -> tuple[dict[str, Document], list[str]]:
    """The documents by their key, and notes for the reply on whatever was left out."""
    documents: dict[str, Document] = {}
    notes: list[str] = []
    for attachment in message.attachments[:MAX_FILES]:
        name = safe_name(attachment.name)
        text = image = ""
        try:
            if _is_image(attachment) and not vision:
                raise Unreadable("I am not set up to see images")
            data = await _download(platform, message, attachment, max_bytes)
            if _is_image(attachment):
                image = await asyncio.to_thread(_scaled_image, data)
            else:
                # A charset that a platform adds is only its guess.
                text, cut_short = await read_text_apart(name, attachment.media_type.split(";")[0], data)
                if cut_short:
                    notes.append(f"`{name}` was cut short: I read only {len(text):,} characters of it.")
                    text += CUT_MARK
        except (Unreadable, PlatformRefused) as error:
            notes.append(f"I could not read `{name}`: {str(error).rstrip('.')}.")
        else:
            documents[f"{message.id}/{attachment.id}"] = Document(
                name, message.author.key, message.id, text, image, message.sent_at
            )
    if len(message.attachments) > MAX_FILES:
        notes.append(f"I read only the first {MAX_FILES} of the {len(message.attachments)} files.")
    return documents, notes


def _is_image(attachment: Attachment) -> bool:
    kind = attachment.media_type.lower()
    return kind.startswith("image/") and not kind.startswith("image/svg")  # SVG is text


async def _download(platform: Platform, message: Message, attachment: Attachment, max_bytes: int) -> bytes:
    if attachment.size > max_bytes:
        raise Unreadable(f"it is too large (the limit is {max_bytes / 2**20:.3g} MB)")
    try:
        return await platform.download(message, attachment, max_bytes)
    except PlatformUnavailable:
        raise Unreadable("the download failed; please send it again") from None


def _scaled_image(data: bytes) -> str:
    """A JPEG data URL, which every model that can see accepts. It has no EXIF, so no location."""
    from PIL import Image, ImageOps

    too_large = Unreadable(f"it is too large (the limit is {MAX_IMAGE_PIXELS // 10**6} megapixels)")
    try:
        with Image.open(io.BytesIO(data), formats=IMAGE_FORMATS) as opened:
            if opened.width * opened.height > MAX_IMAGE_PIXELS:
                raise too_large
            opened.draft("RGB", (IMAGE_SIDE, IMAGE_SIDE))
            image = ImageOps.exif_transpose(opened).convert("RGBA")
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError):
        raise Unreadable("it is damaged, or not a PNG, JPEG, GIF or WebP image") from None
    image.thumbnail((IMAGE_SIDE, IMAGE_SIDE))
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    output = io.BytesIO()
    on_white.convert("RGB").save(output, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(output.getvalue()).decode()
