"""Converts Markdown to Slack's mrkdwn. Every `<` outside a web link is escaped, so nothing can ping."""

import html
import re

from markdown_it import MarkdownIt

from bots.chat.markdown import BLOCK_PARSER, LINE, as_code, outside_code, tables_to_code
from bots.chat.splitting import split_markdown

PART_LIMIT = 3000  # A section block holds this many characters.
SPLIT_AT = PART_LIMIT - 100  # escapes make a part grow
ZERO_WIDTH = "\u200b"
EDGE = "\0"  # This marks where a style begins or ends. The parser removes any NUL from the text itself.

INLINE_PARSER = MarkdownIt("commonmark", {"html": False}).enable("strikethrough").disable("text_join")
INLINE_MARKUP = re.compile(r"[\\`*_~\[<&\0\r\n]")  # The parser leaves a line without these as it is.
STYLE_MARKS = {"strong": "*", "em": "_", "s": "~"}
LINE_START = re.compile(r"((?:[ \t]*>)*)([ \t]*)(?:(#{1,6}) +|([-*+]) +)?")
CJK_PUNCTUATION = "\u3001-\u303f\uff01-\uff65“”"
LINKS_AND_MENTIONS = re.compile(
    r"<(?P<target>https?://[^\s<>|]++)\|(?P<label>[^<>\n]*+)>"
    r"|\[[^\[\]\n]*+\]\(<?[^\s<]|<https?://"  # links that are Markdown already
    rf"|(?P<url>https?://(?:[^\s<>()\[\]*\"{CJK_PUNCTUATION}]|\([^\s<>()]*+\))++)"
    r"|<[@!](?P<mention>[\w^]++)(?:\|[^<>\n]*+)?>"
)
BOLD_PATTERN = re.compile(r"\*\*([^*\n]++)\*\*")
PUNCTUATED_EDGE = re.compile(f"^(?=[{CJK_PUNCTUATION}])|(?<=[{CJK_PUNCTUATION}])$")


def render(markdown: str) -> list[str]:
    markdown = markdown.encode(errors="replace").decode()  # A lone surrogate cannot be sent.
    return _convert_to_fit(tables_to_code(markdown), SPLIT_AT)


def _convert_to_fit(markdown: str, limit: int) -> list[str]:
    """Split before converting, so that no cut falls inside an escape. A part that grew is split again."""
    parts = []
    for piece in split_markdown(markdown, limit):
        part = _convert(piece)
        if len(part.encode("utf-16-le")) // 2 > PART_LIMIT:
            parts += _convert_to_fit(piece, limit * 2 // 3)
        elif part.strip():
            parts.append(part)
    return parts


def _convert(markdown: str) -> str:
    lines = LINE.findall(outside_code(markdown, _prepare))
    converted, done = [], 0
    for token in BLOCK_PARSER.parse(markdown) if "```" in markdown or "~~~" in markdown else ():
        if token.type == "fence" and token.map:
            # The block's language is dropped, because Slack would show it as a line of code.
            converted += [*map(_convert_line, lines[done : token.map[0]]), as_code(_escape(token.content))]
            done = token.map[1]
    return "\n".join([*converted, *map(_convert_line, lines[done:])]).rstrip()


def _prepare(prose: str) -> str:
    # CommonMark sees no bold where its marks stand between punctuation and a letter, as they do in CJK.
    prose = BOLD_PATTERN.sub(lambda bold: f"**{PUNCTUATED_EDGE.sub(ZERO_WIDTH, bold[1])}**", prose)
    return LINKS_AND_MENTIONS.sub(_as_markdown, prose)


def _as_markdown(found: re.Match[str]) -> str:
    if found["target"]:
        return f"[{found['label']}](<{found['target']}>)"
    if found["url"]:
        url = found["url"].rstrip(".,;:!?'_~")
        return f"<{url}>{found['url'][len(url) :]}"
    if found["mention"]:
        return f"@{ZERO_WIDTH}{found['mention'].rpartition('^')[2]}"
    return found[0]


def _convert_line(line: str) -> str:
    start = LINE_START.match(line)
    assert start  # every part of the pattern is optional
    quote, indent, heading, bullet = start.groups()
    text = _convert_inline(line[start.end() :].rstrip(), is_bold=bool(heading))
    return (">" if quote else "") + indent + (f"*{text}*" if heading else f"• {text}" if bullet else text)


def _convert_inline(markdown: str, is_bold: bool) -> str:
    if not INLINE_MARKUP.search(markdown):
        return _escape(markdown)
    pieces: list[str] = []
    link_start = None
    for token in INLINE_PARSER.parseInline(markdown)[0].children or ():
        if token.type == "link_open":
            link_start, target = len(pieces), str(token.attrs["href"])
        elif token.type == "link_close":
            pieces[link_start:] = [_format_link(target, "".join(pieces[link_start:]))]
            link_start = None
        elif link_start is not None:  # a label can have no styles
            pieces.append(_escape(token.content))
        elif token.type == "image":
            pieces.append(_format_link(str(token.attrs["src"]), _escape(token.content)))
        elif token.type == "code_inline":
            pieces.append(f"{EDGE}`{_escape(token.content)}`{EDGE}")
        elif token.tag in STYLE_MARKS and not (is_bold and token.tag == "strong"):
            pieces.append(
                EDGE + STYLE_MARKS[token.tag] if token.nesting > 0 else STYLE_MARKS[token.tag] + EDGE
            )
        elif token.type == "text_special" and token.content in "*_~`":
            pieces.append(f"\xad{token.content}")  # mrkdwn has no backslash escape, but a soft hyphen works.
        else:
            pieces.append(_escape(token.content))
    # Slack styles only whole words, and CJK has no spaces between them.
    letter = r"[^\s\x00-/:-@\[-`{-~]"
    return re.sub(f"(?<={letter}){EDGE}|{EDGE}(?={letter})", ZERO_WIDTH, "".join(pieces)).replace(EDGE, "")


def _format_link(target: str, label: str) -> str:
    target = _escape(target)
    if not re.match(r"(?i)https?://|mailto:", target):  # `[x](!channel)` would be a ping
        return f"{label} ({target})"
    return f"<{target}>" if label in ("", target) else f"<{target}|{label}>"


def _escape(text: str) -> str:
    return html.escape(text, quote=False)
