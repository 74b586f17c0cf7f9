"""Finds and reads twiceshy.toml. A mistake raises `SetupError`, which says where it is."""

import re
import tomllib
from pathlib import Path

from pydantic import ValidationError

from bots.rules.tables import RulesFile
from bots.settings import Settings, SetupError

DEFAULT_PATH = Path("twiceshy.toml")


def rules_path(settings: Settings) -> Path | None:
    return settings.bot_config or (DEFAULT_PATH if DEFAULT_PATH.exists() else None)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. Check BOT_CONFIG.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parse_rules(text: str, path: Path) -> RulesFile:
    try:
        return RulesFile.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        # The line is escaped, so that a no-break space or a curly quote from a web page shows.
        number = re.search(r"at line (\d+)", str(error))
        line = ": " + ascii(text.split("\n")[int(number[1]) - 1][:200]) if number else ""
        hint = ' A name with * needs quotes: [tools."grafana_*"]' if "[tools." in line and "*" in line else ""
        raise SetupError(f"{path} is not valid TOML: {error}{line}{hint}") from None
    except ValidationError as error:
        problems = [
            f"[{'.'.join(map(str, problem['loc'])).removesuffix('.[key]')}] "
            + problem["msg"].removeprefix("Value error, ").replace("a valid tuple", 'a list, such as ["a"]')
            for problem in error.errors()
        ]
        raise SetupError(f"Fix {path}:\n  " + "\n  ".join(problems).replace("[] ", "")) from None
