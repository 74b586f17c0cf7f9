"""Makes a name that a person or the model chose safe to show and to upload."""

import re
from pathlib import PureWindowsPath

MAX_NAME_CHARS = 80


def safe_name(name: str) -> str:
    """Strips folders, control characters and markup. A long name keeps its end, which has the extension."""
    base = PureWindowsPath(name).name  # A Windows path splits at both kinds of slash.
    visible = "".join(char if char.isprintable() else " " for char in base)
    return re.sub(r'[<>:"|?*`\[\]]', "_", visible)[-MAX_NAME_CHARS:].strip(". ") or "file"
