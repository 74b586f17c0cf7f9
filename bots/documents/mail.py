"""A saved e-mail, whose body is often encoded."""

from email import message_from_bytes, policy

from bots.documents import html
from bots.documents.contents import Contents, Source

HEADERS = ("From", "To", "Cc", "Date", "Subject")


def read(source: Source) -> Contents:
    message = message_from_bytes(source.data, policy=policy.default)
    lines = [f"{name}: {message[name]}" for name in HEADERS if name in message]
    if (body := message.get_body(("html", "plain"))) is not None:
        text = body.get_content()
        if body.get_content_subtype() == "html":
            text = html.read(Source(text.encode(), media_type="text/html; charset=utf-8")).text
        lines += ["", text.replace("\r\n", "\n")]
    has_files = any(part.get_filename() for part in message.walk())
    return Contents(
        "\n".join(lines), gaps=["I did not open the files that are attached inside it"] * has_files
    )
