"""Model-written Python, in a sandbox that has the conversation's files and can draw charts."""

import asyncio

from bots.features.python.data_folder import DataFiles, remove_abandoned
from bots.features.python.run_python import run_python_tool
from bots.features.python.sandbox import Sandbox
from bots.turns.feature import Core, Feature


def feature(core: Core, files: DataFiles) -> Feature:
    sandbox = Sandbox(longest=core.settings.bot_tool_timeout)
    return Feature(
        tools=[run_python_tool(sandbox, files)],
        ready=lambda: asyncio.to_thread(remove_abandoned),
        close=sandbox.close,
    )
