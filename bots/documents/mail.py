"""A saved e-mail, whose body is often encoded."""

from email import message_from_bytes, policy
from typing import cast

from bots.documents import html, text
from bots.documents.contents import Contents, InputFile
from bots.i18n import phrase

HEADERS = ("From", "To", "Cc", "Date", "Subject")


def read(source: InputFile) -> Contents:
    message = message_from_bytes(source.data, policy=policy.default)
    lines = [f"{name}: {message[name]}" for name in HEADERS if name in message]
    contents = Contents()
    if (body := message.get_body(("html", "plain"))) is not None and (data := body.get_payload(decode=True)):
        reader = html if body.get_content_subtype() == "html" else text
        contents = reader.read(InputFile(cast(bytes, data), media_type=str(body.get("Content-Type", ""))))
        lines += ["", contents.text]
    contents.text = "\n".join(lines)
    if any(part.get_filename() for part in message.walk()):
        contents.gaps.append(phrase("I did not open the files that are attached inside it"))
    return contents
