"""A message's files, downloaded and read."""

from bots.chat import Attachment, Message, Platform, PlatformRefused, PlatformUnavailable
from bots.documents.contents import Unreadable
from bots.documents.reading import read
from bots.features.files.attach_file import safe_name
from bots.features.files.records import Document

MAX_FILES = 10


async def read_attachments(
    platform: Platform, message: Message, *, max_bytes: int, vision: bool
) -> tuple[dict[str, Document], list[str]]:
    """The documents by their key, and notes for the reply on whatever was left out."""
    documents: dict[str, Document] = {}
    notes: list[str] = []
    for attachment in message.attachments[:MAX_FILES]:
        name = safe_name(attachment.name)
        try:
            if _is_image(attachment) and not vision:
                raise Unreadable("I am not set up to see images")
            data = await _download(platform, message, attachment, max_bytes)
            # A charset that a platform adds is only its guess.
            media_type = attachment.media_type.split(";")[0]
            contents = await read(
                data, name=name, media_type=media_type, with_images=vision, person=message.author.key
            )
            text, image = contents.text, "".join(contents.images[:1])
            notes += [f"I read only part of `{name}`: {gap}." for gap in contents.gaps]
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
