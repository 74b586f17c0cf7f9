"""Reads and edits an Office or OpenDocument file, which is a ZIP archive of XML parts."""

import io
import posixpath
import re
import zipfile

from lxml import etree

from bots.documents.contents import Unreadable
from bots.i18n import phrase

MAX_UNPACKED_BYTES = 250 * 2**20
RELATION_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"

Node = etree._Element


class Package:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        self._changed: dict[str, bytes] = {}
        self.names = dict.fromkeys(self._archive.namelist())
        if sum(member.file_size for member in self._archive.infolist()) > MAX_UNPACKED_BYTES:
            raise Unreadable(phrase("it unpacks to more than {limit} MB", limit=MAX_UNPACKED_BYTES // 2**20))

    def matching(self, pattern: str) -> list[str]:
        return [name for name in self.names if re.fullmatch(pattern, name)]

    def read(self, name: str) -> bytes:
        return self._changed.get(name) or self._archive.read(name)

    def xml(self, name: str) -> Node:
        """A part that is missing counts as empty."""
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        return etree.fromstring(self.read(name) if name in self.names else b"<none/>", parser)

    def related(self, name: str, pattern: str = "") -> dict[str, str]:
        """The parts that this one refers to, by their ids."""
        parts = {
            key: posixpath.normpath(posixpath.join("/", posixpath.dirname(name), target))[1:]
            for key, target in self.targets(name).items()
        }
        return {key: part for key, part in parts.items() if part in self.names and re.search(pattern, part)}

    def targets(self, name: str) -> dict[str, str]:
        """The paths and web addresses that this part refers to, by their ids."""
        folder, file = posixpath.split(name)
        return {
            each.get("Id", ""): each.get("Target", "") for each in self.xml(f"{folder}/_rels/{file}.rels")
        }

    def write(self, name: str, part: bytes | Node) -> None:
        self._changed[name] = part if isinstance(part, bytes) else etree.tostring(part, encoding="utf-8")

    def data(self) -> bytes:
        if not self._changed:
            return self._data
        output = io.BytesIO()
        with zipfile.ZipFile(output, "w") as archive:
            for name in self.names:
                archive.writestr(name, self.read(name))
        return output.getvalue()


def text_of(node: Node) -> str:
    paragraphs = list(node.iter("{*}p")) or [node]
    return " ".join("".join(t.text or "" for t in each.iter("{*}t")) for each in paragraphs).strip()


def attribute(node: Node | None, name: str) -> str | None:
    """Looks an attribute up without its namespace, which differs between strict and transitional OOXML."""
    found = () if node is None else node.attrib.items()
    return next((str(value) for key, value in found if str(key).rpartition("}")[2] == name), None)
