"""The languages that have a catalogue, and the names that people and platforms give them."""

import re

ENGLISH = "en"
# Each language has its name in English, and then its own name.
LANGUAGES = {
    ENGLISH: ("English", "English"),
    "de": ("German", "Deutsch"),
    "es": ("Spanish", "Español"),
    "fr": ("French", "Français"),
    "ja": ("Japanese", "日本語"),
    "pt-BR": ("Portuguese", "Português"),
    "zh": ("Chinese", "中文"),
}


def find_language(text: str) -> str:
    """Return the nearest language to a locale or name, such as `zh_CN.UTF-8` or `French`, or else ""."""
    words = re.split(r"[\s_.()-]+", text.strip().casefold())
    for code, names in LANGUAGES.items():
        if words[0] == code[:2] or any(name.casefold() in words for name in names):
            return code
    return ""


def require_language(text: str) -> str:
    """Return a language's code, or raise `ValueError`. An empty text means that none was chosen."""
    code = find_language(text)
    if text.strip() and not code:
        raise ValueError(f'there is no translation into "{text}". Choose one of {", ".join(LANGUAGES)}.')
    return code
