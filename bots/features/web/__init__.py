"""Reading web pages."""

from bots.features.web.fetch_url import fetch_url_tool
from bots.turns.feature import Core, Feature


def feature(core: Core) -> Feature:
    return Feature(tools=[fetch_url_tool(core.settings.bot_fetch_allow, core.settings.bot_tool_timeout)])
