"""Model-written Python, in a sandbox."""

from bots.features.python.run_python import Sandbox
from bots.turns.feature import Core, Feature


def feature(core: Core) -> Feature:
    sandbox = Sandbox()
    return Feature(tools=[sandbox.tool], close=sandbox.close)
