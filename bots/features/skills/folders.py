"""Finds the skills in the folders of `BOT_SKILLS`. Every turn looks again, so a change needs no restart."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from bots.features.skills.skill import Skill, SkillError, normal_name
from bots.settings import SetupError

log = logging.getLogger(__name__)


@dataclass
class Catalogue:
    skills: dict[str, Skill] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def narrowed(self, names: Sequence[str] | None) -> dict[str, Skill]:
        """The skills of a channel whose `skills` are these names."""
        wanted = self.skills if names is None else {normal_name(name) for name in names}
        return {name: skill for name, skill in self.skills.items() if name in wanted}


class SkillFolders:
    def __init__(self, folders: Sequence[str]) -> None:
        self._folders = [Path(each).expanduser() for each in dict.fromkeys(folders)]
        # A file is parsed again only when its version changes. A string says why it is no skill.
        self._parsed: dict[Path, tuple[object, Skill | str]] = {}
        self._logged: list[str] = []
        self._scanning = threading.Lock()

    def require(self) -> None:
        for folder in self._folders:
            if not folder.is_dir():
                raise SetupError(f"BOT_SKILLS names {folder}, which is not a folder. Check the path.")
        self.scan()

    def scan(self) -> Catalogue:
        """Reads what has changed, and logs each new problem. This blocks."""
        with self._scanning:
            catalogue = Catalogue()
            for folder in self._folders:
                self._scan_folder(folder, catalogue)
            for problem in catalogue.problems:
                if problem not in self._logged:
                    log.warning("BOT_SKILLS: %s", problem)
            self._logged = catalogue.problems
        return Catalogue(dict(sorted(catalogue.skills.items())), catalogue.problems)

    def _scan_folder(self, folder: Path, catalogue: Catalogue) -> None:
        try:
            is_one_skill = _skill_file(folder) is not None
            inside = [each for each in sorted(folder.iterdir()) if each.is_dir() and each.name[0] != "."]
        except OSError as error:
            catalogue.problems.append(f"{folder} cannot be read: {error.strerror}.")
            return
        if not (is_one_skill or inside):
            advice = _deeper_skills(folder) or "Each is a folder in it, with a SKILL.md"
            catalogue.problems.append(f"{folder} has no skills. {advice}.")
        for each in [folder] if is_one_skill else inside:
            skill = self._load(each)
            if isinstance(skill, str):
                catalogue.problems.append(f"{each} is left out: {skill}.")
            elif (first := catalogue.skills.setdefault(skill.name, skill)).path != skill.path:
                catalogue.problems.append(f"{each} is left out: {first.path.parent} has the same name.")

    def _load(self, folder: Path) -> Skill | str:
        try:
            if not (path := _skill_file(folder)):
                return ". ".join(filter(None, ["it has no SKILL.md", _deeper_skills(folder)]))
            status = path.stat()
        except OSError as error:
            return f"it cannot be read: {error.strerror}"
        version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if path not in self._parsed or self._parsed[path][0] != version:
            try:
                self._parsed[path] = version, Skill.read(path)
            except SkillError as error:
                self._parsed[path] = version, str(error)
        return self._parsed[path][1]


def _skill_file(folder: Path) -> Path | None:
    if (usual := folder / "SKILL.md").exists():
        return usual
    return next((each for each in folder.iterdir() if each.name.lower() == "skill.md"), None)


def _deeper_skills(folder: Path) -> str:
    """A repository of skills often keeps them a level or two further down. This says where."""
    found = chain(folder.glob("*/SKILL.md"), folder.glob("*/*/SKILL.md"))
    parents = sorted({str(each.parent.parent) for each in found})
    return f"For the skills further down, add {','.join(parents)} to BOT_SKILLS" if parents else ""
