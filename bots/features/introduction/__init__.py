"""The bot introduces itself: in three lines when it is added to a channel, and by a guide when asked."""

from bots.features.introduction.greeting import Greeter
from bots.features.introduction.guide import guide_tool
from bots.features.introduction.reach import Reach, SearchedNames
from bots.turns.feature import Core, Feature


def feature(core: Core, searched_names: SearchedNames) -> Feature:
    greeter = Greeter(core)
    return Feature(
        records=[greeter.records()],
        tools=[guide_tool(core)],
        listener=greeter,
        prepare=Reach(core, searched_names).line,
    )
