"""A call's identity: when two calls are the same, nearly the same, or differ only in plain words."""

import json
import pickle
import re
import unicodedata
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from itertools import islice
from typing import NamedTuple

from memory.gatekeeper.declarations import Declaration
from memory.gatekeeper.urls import normal_url
from memory.scope import Scope
from memory.secrets import MARK, names_secret, redact

MAX_PARTS = 250_000  # a larger call is never taken for another
MAX_WORDS_LENGTH = 200
MAX_WORD_ARGUMENTS = 8
SHOWN_LENGTH = 300
READ_LENGTH = 4000  # of an error or a value

_ID_NAME = re.compile(
    r"(?:^|[_-]|(?<=[a-z])(?=[A-Z]))(?i:id|uuid|key|sha|slug|path|file|filename|dir|folder|ur[il]|host|email"
    r"|ref|branch|repo|table|bucket|username|login|sql|command)s?$"
)
_SEARCH = re.compile(r"search", re.IGNORECASE)
_QUERY_NAME = re.compile(
    r"^q$|quer(?:y|ies)|search|keyword|^(?:terms?|pattern|phrase|question)$", re.IGNORECASE
)
# camelCase, kebab-case and dotted.names
_ID_SHAPE = re.compile(r"\b[a-z]++[A-Z]|^[a-z]++-[a-z-]++$|\w\.\w\w|\w\w\.\w")
_SECRET_IN_VALUE = re.compile(r"[?&]([\w-]{1,40})=([^&#\s]++)|://[^\s/:@]*+:([^\s/@]++)@")


class Part(NamedTuple):
    type: str  # a value's Python type, "name", or a bracket
    text: str = ""
    under: str = ""  # the name of the argument
    secret: bool = False
    unprinted: str = ""  # a hash of what the text leaves out


def digest(*texts: str) -> str:
    return sha256(
        "".join(f"{len(text)}:{text}" for text in texts).encode(errors="surrogatepass")
    ).hexdigest()[:32]


def audience(scope: Scope) -> str:
    return scope.place or scope.person


def text_of(value: object) -> str:
    try:
        return str(value)
    except Exception:  # a broken __str__, or an integer too long for Python to print
        return hex(value) if isinstance(value, int) else object.__repr__(value)


class Call:
    """One caller's call. The arguments are read at once, because the tool may change them."""

    def __init__(
        self, tool: str, args: object, scope: Scope | None, declared: Declaration, known: Sequence[str]
    ) -> None:
        self.tool, self.declared, self._known = tool, declared, known
        self.scope = scope = scope or Scope()
        named = declared.named_service(tool, args)
        self.service, self.service_is_guessed = named or declared.guessed_service(tool), not named
        if isinstance(args, Mapping):
            args = {name: value for name, value in args.items() if name not in declared.cosmetic_args}
        self.parts = list(islice(_walk({} if args is None else args), MAX_PARTS))
        if len(self.parts) == MAX_PARTS:
            self.parts.append(Part("rest", uuid.uuid4().hex, "id"))
        self._owner = digest(*(f"{name}={getattr(scope, name)}" for name in sorted(declared.depends_on)))
        self.caller = digest(scope.person, scope.place)
        self.turn = digest(scope.turn, scope.place) if scope.turn else ""
        self.work = self.turn or self.caller  # where changes and repairs are looked for
        self.service_key = digest("service", self._owner, self.service)

    def _key(self, purpose: str, texts: Iterable[str]) -> str:
        return digest(purpose, self._owner, self.tool, self.declared.mcp_server or "", *texts)

    @cached_property
    def tool_key(self) -> str:
        return self._key("tool", ())

    @cached_property
    def key(self) -> str:
        return self._key(
            "same", (f"{part.type}{part.unprinted}:{normal_url(part.text)}" for part in self.parts)
        )

    @cached_property
    def near_key(self) -> str:
        return self._key("near", map(_loosely, self.parts))

    @cached_property
    def words(self) -> dict[int, str]:
        """The values that are plain words, by position. A search has none: rewording is how it is fixed."""
        if _SEARCH.search(self.tool):
            return {}
        plain = ((place, part.text) for place, part in enumerate(self.parts) if self._is_plain(part))
        return dict(islice(plain, MAX_WORD_ARGUMENTS))

    @cached_property
    def shape_key(self) -> str:
        """Shared by the calls of one audience that differ in plain words only."""
        rest = ("" if place in self.words else _loosely(part) for place, part in enumerate(self.parts))
        return self._key("shape", [audience(self.scope), str(list(self.words)), *rest])

    @cached_property
    def values(self) -> list[str]:
        """What an error may echo."""
        return [part.text[:READ_LENGTH] for part in self.parts[:400] if part.type in ("str", "int", "float")]

    @cached_property
    def shown(self) -> str:
        pieces = []
        for part in self.parts[:100]:
            if part.type in ("{", "}", "[", "]"):
                pieces.append(part.type if part.type in "{[" else f"{part.type}, ")
                continue
            text = MARK if part.secret else self.clean(part.text)
            if part.type == "name":
                pieces.append(f"{text}=")
            else:
                pieces.append(f"{json.dumps(text, ensure_ascii=False) if part.type == 'str' else text}, ")
        inside = "".join(pieces).replace(", }", "}").replace(", ]", "]").removesuffix(", ")
        if self.parts[0].type == "{":
            inside = inside[1:].removesuffix("}")
        return f"{self.tool}({_clip(inside)})"

    def redact(self, text: str) -> str:
        """Without secrets, this call's own included: errors like to repeat them."""
        return redact(text, self._secrets).encode(errors="replace").decode()

    def clean(self, text: str) -> str:
        """Fit to be stored: redacted, short and on one line."""
        return _clip(" ".join(self.redact(text[:READ_LENGTH]).split()))

    @cached_property
    def _secrets(self) -> list[str]:
        found = list(self._known)
        for part in self.parts[:400]:
            if part.secret:
                found += [part.text, part.text.rpartition(" ")[2]]  # with and without "Bearer"
            for name, value, password in _SECRET_IN_VALUE.findall(part.text[:READ_LENGTH]):
                found.append(value if names_secret(name) else password)
        return found

    def _is_plain(self, part: Part) -> bool:
        text = part.text
        return (
            part.type == "str"
            and len(text) <= MAX_WORDS_LENGTH
            and any(char.isalpha() for char in text)
            and all(
                unicodedata.category(char)[0] in "LMZ" or char in ".,'’-&?!()，。、？！・" for char in text
            )
            and not (part.secret or _ID_NAME.search(part.under) or _ID_SHAPE.search(text))
            and not _QUERY_NAME.search(part.under)
            and self.redact(text) == text
        )


def _walk(args: object) -> Iterator[Part]:
    """The arguments in a fixed order. Without recursion, so that no depth is too great."""
    stack: list[tuple[object, str, bool]] = [(args, "", False)]
    inside: dict[int, object] = {}  # the open containers, innermost last
    while stack:
        value, under, secret = stack.pop()
        if isinstance(value, Part):
            if value.type != "name":
                inside.popitem()
            yield value
        elif id(value) in inside:
            yield Part("cycle", "…")
        elif isinstance(value, Mapping):
            inside[id(value)] = value
            yield Part("{")
            stack.append((Part("}"), "", False))
            named = sorted(((text_of(name), item) for name, item in value.items()), key=lambda pair: pair[0])
            for name, item in reversed(named):
                tail = name[-40:]
                stack += [(item, tail, secret or names_secret(tail)), (Part("name", name), "", False)]
        elif isinstance(value, list | tuple | set | frozenset):
            inside[id(value)] = value
            yield Part("[")
            stack.append((Part("]"), "", False))
            items = value if isinstance(value, list | tuple) else sorted(value, key=text_of)
            if len(items) == 2 and isinstance(items[0], str) and names_secret(items[0][-40:]):
                stack += [(items[1], under, True), (items[0], under, secret)]  # a header, as a pair
            else:
                stack += [(item, under, secret) for item in reversed(items)]
        else:
            text = text_of(value)
            yield Part(type(value).__name__, text, under, secret, _unprinted(value, text))


def _unprinted(value: object, text: str) -> str:
    """A `SecretStr` prints as stars and a large array with dots, whatever they hold."""
    if isinstance(value, str | bytes) or not ("..." in text or "****" in text):
        return ""
    try:
        return sha256(pickle.dumps(value)).hexdigest()
    except Exception:  # it cannot be compared, so it is never taken for another
        return uuid.uuid4().hex


def _loosely(part: Part) -> str:
    if part.secret or part.unprinted or part.type == "name":
        return part.unprinted or part.text
    text = "".join(normal_url(part.text.strip(), keep_slash=False).split()).casefold().rstrip("/")
    whole, _, fraction = text.partition(".")
    is_whole_number = whole.lstrip("-").isdigit() and not fraction.strip("0")
    return part.type if part.type in ("{", "}", "[", "]") else f"={whole if is_whole_number else text}"


def _clip(text: str) -> str:
    return text if len(text) <= SHOWN_LENGTH else f"{text[:SHOWN_LENGTH]}…"
