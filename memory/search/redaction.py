"""Takes secrets out of a text that is to be searched.

It uses the patterns of `memory.secrets`, and adds the forms that files have. A manual is full of sample
commands, so here a placeholder such as `$DB_PASSWORD` or `<your token>` stays readable.
"""

import csv
import re
from collections.abc import Iterator

from memory.secrets import (
    CJK,
    COLON,
    LABELLED_PATTERNS,
    NAME,
    REDACTED,
    STATED_PATTERN,
    TOKEN_PATTERN,
    names_secret,
)

HEADER_SEARCH_LINES = 5  # A CSV file's header is looked for in this many lines.

_KEY_START = r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----"
# A page may only mention a key's first line, and must not lose all that follows.
_KEY_TO_ITS_END = r"(?:(?!-----).){0,12000}+-----END [A-Z ]{1,40}-----"
_KEY_CUT_OFF = r"(?:(?:\s|\\n)*+[\w+/=]{16,}+)+"
_PRIVATE_KEY = re.compile(f"{_KEY_START}(?:{_KEY_TO_ITS_END}|{_KEY_CUT_OFF})", re.DOTALL)
_KEY_BODY = re.compile(r"[A-Za-z0-9+/]{16}")

_PASSWORD = r"(?:pass(?:word|wd|phrase)|[_-]pass|[_-]pwd?)"
_RANDOM = r"(?=[^\s\"']{0,40}\d)(?=[^\s\"']{0,40}[a-z])"  # This requires both digits and letters.
_NOT_THE_VALUE = (
    r"file|path|dir|ur[il]|name|id|env|ref|type|ttl|length|expir|hash|algo|header|endpoint|version"
)
# As in `LABELLED_PATTERNS`, the first group stays and the rest of the match goes.
_FILE_PATTERNS = [
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        # These match a YAML value on the lines below its name, and a value of several words.
        rf"(^(?P<indent> *+)[\w.-]{{0,80}}{NAME}: *[|>][+-]? *\n *+).*(?:\n(?P=indent) +\S.*)*",
        rf"(^[ \t-]*+[\w.-]{{0,80}}{_PASSWORD}[ \t]*+[:=][ \t]*+)"
        r"[^\s\"'|>=][^\s\"']*+(?: [\w-]++)*+(?=[ \t]*+(?:#|$))",
        # These match a name with its value beside it, as in Kubernetes, XML or code.
        rf"({NAME}[\"']?,?\s{{1,40}}[\"']?value[\"']?[:=] ?[\"']?)[^\r\n\"']+",
        rf"(\([\"']\w{{0,80}}{NAME}[\"'], ?[\"'])[^\r\n\"']+",
        rf"(<[\w:.-]{{0,80}}{NAME}>\s{{0,40}})[^<\s][^<\r\n]*+(?=\s{{0,40}}</)",
        rf"({NAME}[\"'\]]{{0,2}} ?(?:=>|:=|=) ?[\"'])[^\r\n\"']+",
        # These match a label in Markdown, and a table of labels and values.
        rf"({_PASSWORD}(?:[*_`]{{1,3}} ?:|:[*_`]{{1,3}}) {{1,8}}`?)[^\s`]+",
        rf"({NAME}(?:[*_`]{{1,3}}{COLON}|{COLON}[*_`]{{1,3}}) {{0,8}}`?){_RANDOM}[^\s`{CJK}]+",
        rf"({NAME}[*_`]{{0,3}} *+\| *+`?){_RANDOM}[^\s`|]{{6,}}+(?=`? *\|)",
        r"(\b(?:identified (?:with \w{1,40} )?by|password) ')[^'\r\n]+",
        r"(^[ \t]*+(?:requirepass|masterauth) \"?|\blogin \S{1,80}\s{1,20}password (?=\S*\d))[^\s\"]+",
        r"(\bredis-cli\b[^\r\n]{0,200}? (?-i:-a) [\"']?)[^\s\"']+",
        r"(\w:)[^\s:@]++(?=@(?:tcp|unix)\()",  # Go's address of a MySQL database
        # These match names such as DB_PASSWORD_PROD and STRIPE_KEY.
        rf"({NAME}_(?!\w{{0,40}}(?:{_NOT_THE_VALUE}))\w{{1,40}}[\"']? ?[:=] ?[\"']?){_RANDOM}[^\s\"',]{{6,}}",
        rf"([_-](?:key|salt|pw|dsn)[\"']? ?[:=] ?[\"']?){_RANDOM}[\w+=-][\w+/=-]{{15,}}+(?!\.\w)",
    )
]
_ALL_PATTERNS = [*_FILE_PATTERNS, *LABELLED_PATTERNS]
# The patterns that look for a secret's name are the slow ones, and most paragraphs have no such name.
_NAMELESS_PATTERNS = [pattern for pattern in _ALL_PATTERNS if NAME not in pattern.pattern]
_SECRET_NAME = re.compile(NAME, re.IGNORECASE)
_PARAGRAPH_START = re.compile(r"(\n\n)(?=\S)")

_PLACEHOLDER_PATTERN = re.compile(
    rf"""[`*]*(?:
      # A blank to fill in, or a template's variable.
        <[^<>\n]{{1,80}}> | \[[a-z _-]{{1,40}}\] | \$?\{{\{{[^{{}}\n]{{1,200}}\}}\}}
      | [\#%]?\{{[a-z_.]{{1,80}}\}} | %\(?[a-z_]{{1,80}}(?:%|\)s) | %s
      # A shell's variable or command.
      | \$\{{[\w.:]{{1,80}}(?:\?[^}}\n]{{0,80}}|-)?\}} | \$\([^\n]{{1,200}}\) | (?<==)`\w+\ [^`\n]{{1,200}}`
      | (?-i:\$(?:env:)?(?:[A-Z_][A-Z\d_]*|[a-z_]+|\d))
      # Code that fetches the secret, or the path of its file.
      | [a-z_.]{{3,80}}(?:\([^\n]{{0,200}}\)|\[[^\n]{{1,200}}\]|[(\[]$) | !vault | !secret\ \w+
      | (?:process|os|env|var|local|module|data|self|this|settings|config|secrets|args|options)\.[a-z_.]+
      | (?:~|\.|/run|/etc|/var|/path|/home|/opt)/[\w./-]+
      # Words and marks that stand for a value.
      | [\w-]{{0,12}}(?:x{{3,}}|\*{{3,}}|\.{{3}}|…|•+) | \*+ | [|>][+-]? | -+
      | (?:your|insert|replace|enter|paste|example|sample)[a-z_ -]*
      | [a-z_ -]{{1,60}}[_ -]here | change[_-]?me
      | (?:my|the|new|old|db|user)?[_-]?(?:{NAME}|pass|key|value)
      | (?-i:[A-Z_]{{1,60}}(?:PASSWORD|TOKEN|KEY|SECRET))
      | true | false | yes | no | null | none | nil | str | string | required | optional | todo | tbd | n/a
    )[`*.,;:)\]}}\\]*""",
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)
_SAMPLE_TOKEN = re.compile(r"x{8}|0{12}|[_-]your[_-]|(?-i:EXAMPLE)", re.IGNORECASE)
# After "Password:" or "the password is", these start a sentence about a password.
_PROSE_PATTERN = re.compile(
    r"(?:an?|the|this|that|it|its|in|is|if|of|for|from|to|at|see|ask|use|set|click|go|open|run|(?:re)?type|must|same"
    r"|only|any|you|we|leave|contact|choose|wrong|(?:in)?correct|(?:in)?valid|empty|blank|missing|unknown"
    r"|weak|strong|long|short|safe|secure|case-\w+|[a-z]{3,}ed"
    r"|obligatoire|requis|invalide|expiré|erforderlich|falsch|ungültig|abgelaufen"
    r"|obligatoria|obrigatória|incorrec?ta|inválida)(?=[.,;:!?]?(?:\s|$))"
    rf"|[{CJK}]",
    re.IGNORECASE,
)
_ITS_VALUE = re.compile(r"[`\"“'](?P<quoted>[^`\"”'\r\n]{1,200})[`\"”']|(?:\d[ -]?){12,19}|[^\s，。]{1,200}")
_SENTENCE_END_PATTERN = re.compile(r"[ \t]*(?:[\r\n，。(]|\Z)")
_TABLE_RULE = re.compile(r"[|: -]+")


def redact_passages(text: str, separator: str = "") -> str:
    """Redact a whole document, before cutting parts a secret from its label. Give `separator` for CSV."""
    text = text.replace("\xa0", " ")  # Text that was copied from a web page has no-break spaces.
    text = _PRIVATE_KEY.sub(lambda key: REDACTED if _KEY_BODY.search(key[0]) else key[0], text)
    text = TOKEN_PATTERN.sub(lambda token: token[0] if _SAMPLE_TOKEN.search(token[0]) else REDACTED, text)
    if separator or "|" in text:
        text = "\n".join(_without_secret_columns(text.split("\n"), separator or "|"))
    return _redact_stated("".join(map(_redact_labelled, _PARAGRAPH_START.split(text))))


def _redact_labelled(paragraph: str) -> str:
    for pattern in _ALL_PATTERNS if _SECRET_NAME.search(paragraph) else _NAMELESS_PATTERNS:
        paragraph = pattern.sub(_redact_value, paragraph)
    return paragraph


def _redact_value(found: re.Match[str]) -> str:
    text, start, end = found.string, found.end(1), found.end()
    is_prose = found[1].rstrip(" *_").endswith(":") and _starts_prose(text, start)
    if is_prose or _is_placeholder(text, start, end):
        return found[0]
    return found[1] + REDACTED + ("`" if found[0].count("`", len(found[1])) == 1 else "")


def _starts_prose(text: str, start: int) -> bool:
    word = _PROSE_PATTERN.match(text, start)
    # A passphrase may start with a common word too, so a second such word must follow.
    following = re.finditer(r"(?<= )\w", text[start : start + 80].partition("\n")[0])
    return word is not None and (
        any(_PROSE_PATTERN.match(text, start + each.start()) for each in following)
        or word[0].lower() in ("a", "an", "the", "see", "ask", "use", "in")
    )


def _is_placeholder(text: str, start: int, end: int) -> bool:
    """Whether the value is a placeholder. One with a space or a quote in it may reach past `end`."""
    if _PLACEHOLDER_PATTERN.fullmatch(text, start, end) or _SAMPLE_TOKEN.search(text, start, end):
        return True
    found = _PLACEHOLDER_PATTERN.match(text, start, end + 250)
    return found is not None and found.end() >= end


def _redact_stated(text: str) -> str:
    """Redact secrets that are stated in a sentence, as in "the password is hunter2"."""
    kept, done = [], 0
    for stated in STATED_PATTERN.finditer(text):
        value = _ITS_VALUE.match(text, stated.end() - 1)
        if not value or stated.start() < done or stated[0].lower().startswith("as "):
            continue
        start, end = value.span("quoted") if value["quoted"] else value.span()
        if not value["quoted"]:
            end = start + len(value[0].rstrip(".,;:) "))
        word = text[start:end]
        if len(word) < 4 or REDACTED in word or "://" in word or _is_placeholder(text, start, end):
            continue
        is_last = value[0].endswith(".") or _SENTENCE_END_PATTERN.match(text, value.end())
        if value["quoted"] or re.search(r"[\d@#$%!]", word) or (is_last and not _PROSE_PATTERN.match(word)):
            kept += [text[done:start], REDACTED]
            done = end
    return "".join(kept) + text[done:]


def _without_secret_columns(lines: list[str], separator: str) -> Iterator[str]:
    """Redact the cells below a heading such as Password, in a CSV file or a Markdown table."""
    columns: list[int] = []
    for number, line in enumerate(lines):
        if separator not in line:
            columns = [] if separator == "|" else columns
        elif not columns:
            columns = _secret_columns(lines, number, separator)
        elif not _TABLE_RULE.fullmatch(line):
            cells = _cells(line, separator)
            secret = [n for n in columns if n < len(cells) and not _is_harmless(cells[n])]
            if secret:
                line = separator.join(REDACTED if n in secret else cell for n, cell in enumerate(cells))
        yield line


def _secret_columns(lines: list[str], number: int, separator: str) -> list[int]:
    """The columns whose headings name a secret. There are none unless this line is a table's header."""
    line = lines[number]
    if separator != "|" and number and (number > HEADER_SEARCH_LINES or any(map(str.isdigit, line))):
        return []
    cells = [cell.strip(" *`") for cell in _cells(line, separator)]
    if separator != "|" or any(map(_TABLE_RULE.fullmatch, lines[number + 1 : number + 2])):
        return [n for n, cell in enumerate(cells) if len(cell.split()) <= 3 and names_secret(cell)]
    # A spreadsheet's header may come below its title, with no rule under it. The first cell labels a row.
    return [n for n, cell in enumerate(cells) if n > 1 and cell == "Password"] if not cells[0] else []


def _cells(line: str, separator: str) -> list[str]:
    if separator == "|" or '"' not in line or len(line) > csv.field_size_limit():
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator))


def _is_harmless(cell: str) -> bool:
    cell = cell.strip()
    return not cell or _is_placeholder(cell, 0, len(cell)) or _starts_prose(cell, 0)
