"""The tool names that OpenAI accepts."""

import re

MAX_NAME_CHARS = 64
TOOL_NAME = re.compile(rf"[A-Za-z0-9_-]{{1,{MAX_NAME_CHARS}}}")


def valid_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name[:MAX_NAME_CHARS])
