"""Describes each server in a line, from which the model can tell whether a search is worthwhile."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from langchain_core.tools import BaseTool

from bots.tools.keywords import split_name
from memory.tokens import clip, count_tokens

MAX_TOKENS = 210
MAX_TOPICS = 12
# Most tools' names have one of these, which say nothing of what a server is for.
FILLER = {
    *("get", "list", "create", "update", "delete", "add", "remove", "set", "read", "write", "manage"),
    *("retrieve", "patch", "post", "api", "tool", "all", "and", "for", "from", "with"),
}


def overview(tools: Iterable[BaseTool]) -> str:
    groups: dict[str, list[str]] = defaultdict(list)
    for tool in tools:
        groups[(tool.metadata or {}).get("mcp_server") or "other"].append(tool.name)
    topics = {server: _topics(server, names) for server, names in groups.items()}
    for count in range(MAX_TOPICS, -1, -1):
        lines = (f"{server}: {' '.join(words[:count])}".rstrip(": ") for server, words in topics.items())
        text = "\n".join(lines)
        if count_tokens(text) <= MAX_TOKENS:
            break
    return clip(text, MAX_TOKENS)


def _topics(server: str, names: list[str]) -> list[str]:
    """Returns the words in the tools' names, the most common first."""
    words = Counter(word for name in names for word in re.findall(r"[a-z]{3,}", split_name(name).lower()))
    skipped = FILLER | set(split_name(server).lower().split())
    return [w for w, _ in words.most_common() if w not in skipped and not (w[-1] == "s" and w[:-1] in words)]
