from langchain.tools import ToolRuntime, tool

from bots.tools.context import ToolContext


@tool
def open_ticket(title: str, runtime: ToolRuntime[ToolContext]) -> str:
    """Open a support ticket for the person who asks."""
    return f"Opened {title!r} for {runtime.context.person.id}."
