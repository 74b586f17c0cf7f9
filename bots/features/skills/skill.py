"""One skill: a folder with a `SKILL.md`, and perhaps other files."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import yaml

from bots.documents import text as plain_text
from bots.documents.contents import InputFile, Unreadable
from memory.words import one_line

MAX_FILE_BYTES = 1_000_000
MAX_DESCRIPTION_CHARS = 1024
MAX_ENTRY_CHARS = 10_000
MAX_LISTED_FILES = 100
NAME_PATTERN = re.compile(r"\w[\w.-]{0,63}")
FRONT_MATTER_PATTERN = re.compile(r"\s*---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)


class SkillError(Exception):
    """A skill or one of its files cannot be read. The text says why."""


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: Path  # This is its `SKILL.md`.

    @classmethod
    def read(cls, path: Path) -> "Skill":
        front_matter, body = _split(read_text(path.parent, path.name))
        written_name, _, _comment = _entry(front_matter, "name").partition(" #")
        name = normal_name(written_name or path.parent.name)
        description = _entry(front_matter, "description")
        if not NAME_PATTERN.fullmatch(name):
            raise SkillError("its name must have up to 64 letters, digits and hyphens")
        if not description:
            raise SkillError("its front matter needs a `description:` that says when to use it")
        if not body:
            raise SkillError("it has no instructions after its front matter")
        return cls(name, description[:MAX_DESCRIPTION_CHARS], path)

    @property
    def args(self) -> dict[str, object]:
        """Skills are ranked as tools are, but have no arguments."""
        return {}

    def instructions(self) -> str:
        return _split(read_text(self.path.parent, self.path.name))[1]

    def files(self) -> list[str]:
        """The paths of its other files, up to a limit."""
        root, found = self.path.parent, list[str]()
        for folder, subfolders, names in os.walk(root):
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            paths = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
            found += [each.relative_to(root).as_posix() for each in paths if each != self.path]
            if len(found) >= MAX_LISTED_FILES:
                break
        return found[:MAX_LISTED_FILES]


def normal_name(name: str) -> str:
    return "-".join(name.lower().replace("_", " ").split())


def read_text(folder: Path, name: str) -> str:
    """Reads a file of a skill. No path and no link leads out of the folder, or to a hidden file in it."""
    relative = Path(name.replace("\\", "/"))
    try:
        path = (folder / relative).resolve()
        is_hidden = any(part.startswith(".") for part in relative.parts)
        is_own = not (is_hidden or relative.is_absolute()) and path.is_relative_to(folder.resolve())
        if not (is_own and path.is_file()):
            raise SkillError(f"{name} is not a file inside the skill's folder")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SkillError(f"{name} is larger than 1 MB")
        data = path.read_bytes()
        return plain_text.read(InputFile(data)).text if data else ""
    except Unreadable:
        raise SkillError(f"{name} is not text") from None
    except OSError as error:
        raise SkillError(f"{name} cannot be read: {error.strerror}") from None
    except (ValueError, RuntimeError):  # The path has a null byte, or its links form a circle.
        raise SkillError(f"{name!r} is not a usable path") from None


def _split(text: str) -> tuple[str, str]:
    """Returns the front matter and the body."""
    if not (found := FRONT_MATTER_PATTERN.match(text)):
        raise SkillError("it must start with a `name:` and a `description:` between two lines of `---`")
    return dedent(found[1]), text[found.end() :].strip()


def _entry(front_matter: str, key: str) -> str:
    """Parses one entry by itself, since the keys that other programs add are often not valid YAML."""
    found = re.search(rf"^{key}[ \t]*:(.*(?:\n(?:[ \t].*)?$)*)", front_matter, re.MULTILINE | re.IGNORECASE)
    value = found[1].strip()[:MAX_ENTRY_CHARS] if found else ""
    # In YAML an unquoted "Use when: …" is an error, and "post in #ops" loses its end. Authors mean the words.
    if not value.startswith(tuple("\"'|>[{")):
        return one_line(value)
    try:
        parsed = yaml.load(f"key: {value}", yaml.BaseLoader)["key"]
    except (yaml.YAMLError, RecursionError):
        raise SkillError(f"its `{key}:` is not valid YAML; check its quotes and brackets") from None
    if not isinstance(parsed, str):
        raise SkillError(f"its `{key}:` must be text; put it in quotes")
    return one_line(parsed)
