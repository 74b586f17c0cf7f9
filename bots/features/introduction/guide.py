"""A short guide to the product, which the model looks up when it is asked about itself."""

from importlib.resources import files

from langchain.tools import BaseTool, tool

from bots.i18n import translatable
from bots.turns.feature import Core


def guide_tool(core: Core) -> BaseTool:
    @tool
    async def read_guide() -> str:
        """Read when asked about yourself, or to work differently."""
        guide = (files(__package__) / "guide.md").read_text(encoding="utf-8")
        commands = [f"- `{core.prefix} {each.name}`: {each.description}" for each in core.commands]
        return guide.format(name=core.settings.bot_name, prefix=core.prefix) + "\n".join(commands)

    read_guide.metadata = {
        "safe_to_repeat": True,
        "read_only": True,
        "offered": lambda context: not context.is_automatic,
        "progress": translatable("Reading my guide"),
    }
    return read_guide
