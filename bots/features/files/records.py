"""The files shared in a session. They are kept beside its history, which they could otherwise fill."""

from dataclasses import dataclass

from memory.store import Bucket


@dataclass(frozen=True)
class Document:
    name: str
    person: str  # the key of who shared it
    message_id: str
    text: str = ""
    image: str = ""  # a data URL
    at: float = 0


# DOCUMENTS.of(session), keyed "{message id}/{attachment id}".
DOCUMENTS = Bucket("documents", Document)
