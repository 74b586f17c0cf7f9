"""Pictures, scaled down for a model."""

import base64
import io
import math

from PIL import Image, ImageOps

from bots.documents.contents import Contents, InputFile, Unreadable
from bots.i18n import phrase

MAX_PIXELS = 50_000_000
MAX_SIDE = 1568  # providers scale larger images down anyway
STRIP_ROWS = 128
FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")


def read(source: InputFile) -> Contents:
    if not source.with_images:
        raise Unreadable(phrase("it is an image") if source.url else phrase("I am not set up to see images"))
    if source.data[4:11] == b"ftyphei":
        raise Unreadable(
            phrase("it is a HEIC photo, which I cannot open; send it as JPEG, or send a screenshot")
        )
    too_large = Unreadable(
        phrase("it is too large (the limit is {limit} megapixels)", limit=MAX_PIXELS // 10**6)
    )
    try:
        image = Image.open(io.BytesIO(source.data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise too_large
        # Phones save ordinary photos as MPO, which Pillow counts as animated.
        has_more = image.format != "MPO" and getattr(image, "is_animated", False)
        image.draft("RGB", (MAX_SIDE, MAX_SIDE))
        ImageOps.exif_transpose(image, in_place=True)
        gaps: list[str] = [phrase("I looked at only its first frame or page")] if has_more else []
        return Contents(images=[data_url(image)], gaps=gaps)
    except Image.DecompressionBombError:
        raise too_large from None


def data_url(image: Image.Image) -> str:
    """Encodes a scaled-down JPEG, which every vision model accepts. EXIF, with any location, is dropped."""
    factor = max(max(image.size) // MAX_SIDE, 1)
    small = Image.new("RGB", (math.ceil(image.width / factor), math.ceil(image.height / factor)), "white")
    # The image is converted in strips, because each step makes a copy, which can take hundreds of MB.
    for top in range(0, image.height, STRIP_ROWS * factor):
        strip = image.crop((0, top, image.width, min(top + STRIP_ROWS * factor, image.height)))
        if strip.mode.startswith("I"):  # Converting 16-bit grey directly would clip it to white.
            strip = strip.point(lambda value: value / 256)
        strip = strip.convert("RGBA").reduce(factor)
        small.paste(strip, (0, top // factor), strip)
    small.thumbnail((MAX_SIDE, MAX_SIDE))
    output = io.BytesIO()
    small.save(output, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(output.getvalue()).decode()
