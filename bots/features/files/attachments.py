"""Downloads and reads one attachment."""

from bots.chat import Attachment, Message, Platform, PlatformRefused, PlatformUnavailable
from bots.documents import suffixes
from bots.documents.contents import Contents, Unreadable
from bots.documents.reading import read
from bots.documents.room import room
from bots.i18n import phrase

# These are text: TypeScript shares the suffix .ts with a video format, and SVG is XML.
TEXT_MEDIA_TYPES = ("video/mp2t", "image/svg+xml")


async def read_attachment(
    platform: Platform, message: Message, attachment: Attachment, *, max_bytes: int, vision: bool
) -> Contents:
    media_type = attachment.media_type.split(";")[0].strip().lower()  # The platform only guesses the charset.
    suffix = suffixes.suffix_of(attachment.name)
    kind = "" if media_type in TEXT_MEDIA_TYPES else media_type.partition("/")[0]
    if attachment.transcript:
        return Contents(f"[The platform's transcript of this recording]\n{attachment.transcript}")
    if attachment.problem:
        raise Unreadable(attachment.problem)
    if kind == "audio" or suffix in suffixes.AUDIO:
        raise Unreadable(
            phrase("it is audio, which I cannot listen to; please type it, or send a transcript")
        )
    if kind == "video" or suffix in suffixes.VIDEO:
        raise Unreadable(
            phrase("it is a video, which I cannot watch; please send a screenshot or a transcript")
        )
    if kind == "image" and not vision:
        raise Unreadable(phrase("I am not set up to see images"))
    if attachment.size > max_bytes:
        raise Unreadable(
            phrase("it is too large (the limit is {limit} MB)", limit=f"{max_bytes / 2**20:.3g}")
        )
    async with room.for_download(attachment.size):
        try:
            data = await platform.history.download(message, attachment, max_bytes)
        except PlatformUnavailable:
            raise Unreadable(phrase("the download failed; please send it again")) from None
        except PlatformRefused as error:
            raise Unreadable(str(error)) from None
        return await read(
            data,
            name=attachment.name,
            media_type=media_type,
            with_images=vision,
            with_markup=True,
            person=message.author.key,
        )
