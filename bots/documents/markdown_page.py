"""Leaves of a Markdown page what its reader sees, and gives its relative links their real addresses."""

import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote, unquote, urljoin, urlsplit

from bots.documents import suffixes
from bots.documents.marks import aside

# This marks each relative link's target before the page is cut, while code can still be told from prose.
RELATIVE = "\x02"
URL_CHARACTERS = "%/:=&?~#+!$,;@*"

_CODE = (
    r"^[ \t>]*+(?P<fence>`{3,}+(?![^\n]*`)|~{3,}+)(?s:.*?)(?:^[ \t>]*+(?P=fence)[`~]*+[ \t]*+$|\Z)"
    r"|(?<![`\\])(?P<ticks>`{1,2}+)(?!`)[^\n]{1,500}?(?P=ticks)"
    r"|(?<=\n\n)(?:(?: {4}|\t)[^\n]*+\n)++(?<=\n)(?P<indented>)"
)
_LABEL = r"(?:[^\[\]\n]|\[[^\[\]\n]{0,200}+\](?:\([^()\n]{0,500}+\))?){0,500}+"
_ADDRESS = r"<[^<>\n]{0,2000}+>|(?:[^\s()]|\([^\s()]{0,200}+\)){0,2000}+"
_TARGET = rf"""\((?P<target>{_ADDRESS})(?: +["'][^\n]{{0,300}}?["'])?\)"""
_MARKUP = re.compile(
    rf"(?P<code>{_CODE})"
    r"|(?P<comment><!--(?s:(?!-->|<!--).)*+-->|\{/\*[^\n]{0,500}?\*/\}"
    r"|^import [^\n]{1,200} from ['\"][^\n]{1,200}$)"
    r"""|<a (?:name|id)=["']?(?P<anchor>[^"'<>\s]{1,300})["']? ?(?:/>|></a>)"""
    r"|\\(?P<escaped>[-_.()\[\]!+#*{}<>&~$])"
    rf"|(?P<picture>!)?\[(?P<label>{_LABEL})\](?:{_TARGET}|\[(?P<reference>[^\[\]\n]{{0,200}})\])",
    re.MULTILINE,
)
_DEFINITION = re.compile(r"^ {0,3}\[([^\[\]\n^]{1,200})\]: +<?([^\s<>]+)>?(?: +[\"'(].*)?$", re.MULTILINE)
_SCHEME = re.compile(r"[a-z][a-z\d+.-]*:", re.IGNORECASE)
_MARKED_TARGET = re.compile(rf"\({RELATIVE}([^\s()]*)\)")


def visible_text(text: str, *, has_address: bool, has_escapes: bool) -> str:
    """A relative link becomes plain text if the page has no address. Code is left as it is."""
    definitions = {name.lower(): target for name, target in _DEFINITION.findall(text)}

    def replace(found: re.Match[str]) -> str:
        source, start = found.string, found.start()
        if found["indented"] is not None and not _looks_like_code(found[0]):
            return found[0][0] + _MARKUP.sub(replace, found[0][1:])
        if found["code"]:
            return found[0]
        if found["comment"]:
            return "" if has_escapes else found[0]
        if found["anchor"]:
            line = source[max(start - 500, 0) : start].rpartition("\n")[2]
            ends_heading = line.startswith("#") and source[found.end() : found.end() + 1] in ("", "\n")
            return f" {{#{found['anchor']}}}" if ends_heading else ""
        if found["escaped"]:
            starts_heading = found["escaped"] == "#" and source[start - 1 : start] in ("", "\n")
            return found["escaped"] if has_escapes and not starts_heading else found[0]
        target = found["target"]
        if (
            target is None
            and (target := definitions.get((found["reference"] or found["label"]).lower())) is None
        ):
            return found[0]
        label = _MARKUP.sub(replace, found["label"])
        if found["picture"]:
            return aside("picture", label) if label.strip() else ""
        target = re.sub(r"\\(\W|_)", r"\1", target.strip("<>"))
        if _SCHEME.match(target):
            return f"[{label}]({target})"
        if has_address and target and label.strip():
            return f"[{label}]({RELATIVE}{quote(target, URL_CHARACTERS, errors='replace')})"
        return label

    return _MARKUP.sub(replace, text.replace(RELATIVE, ""))


def _looks_like_code(indented: str) -> bool:
    """Indented lines may also continue a list or a boxed note. There, a link has a space before it."""
    return not re.search(r"\s!?\[[^\[\]\n]{1,200}\]\(|\\\.\s", indented)


def resolve_links(text: str, name: str, link: str, link_to: Callable[[str], str] | None) -> str:
    """`link` is the address of the page `name`, and `link_to` gives that of a file beside it.

    A resolved address is put in angle brackets, which keeps its words out of the index.
    """

    def resolve(found: re.Match[str]) -> str:
        target = found[1]
        with suppress(ValueError):  # An address that cannot be parsed stays as it was written.
            parts = urlsplit(target)
            path = posixpath.normpath(posixpath.join(posixpath.dirname(name), unquote(parts.path)))
            # A link to a file is relative to the page's file. Any other is relative to the page's address.
            is_file = suffixes.suffix_of(parts.path) in suffixes.DOCUMENTS or path.startswith("/")
            is_inside = not (parts.netloc or path.startswith("../"))
            if link_to and is_file and is_inside and (page := link_to(path)):
                target = f"{page}#{parts.fragment}" if parts.fragment else page
            else:
                target = urljoin(link, target)
        return f"(<{target}>)"

    return _MARKED_TARGET.sub(resolve, text).replace(RELATIVE, "")
