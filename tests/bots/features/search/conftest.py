from pathlib import Path

import pytest

from bots.features.search.commands import source_lines
from bots.features.search.library import Library
from bots.features.search.source_reader import SourceReader
from bots.features.search.sources.configured import configured_sources
from bots.settings import Settings
from bots.turns.admin_notices import NOTICES
from bots.turns.feature import Core
from tests.doubles.stub_platform import StubPlatform


@pytest.fixture
async def open_core(tmp_path):
    """Gives a core, with its `library`, for these settings and rules. The current folder is `tmp_path`."""
    opened = []

    def open_core(rules="", platforms=(), **settings):
        Path("twiceshy.toml").write_text(rules)
        core = Core(Settings(bot_data_dir=tmp_path / "data", **settings), platforms)
        core.library = Library(core)
        opened.append(core)
        return core

    yield open_core
    for core in opened:
        await core.library.close()
        core.store.close()


class Chat(StubPlatform):
    name = "slack"


class Indexed:
    """The first source of a core, with its reader."""

    def __init__(self, core):
        self.core, self.database = core, core.library.engine.database
        self.restart()

    def restart(self):
        self.source = configured_sources(self.core.settings, self.core.rules)[0]
        self.reader = SourceReader(self.source, self.core, self.core.library)

    async def refresh(self):
        """Returns each item's text after one more pass."""
        self.pause = await self.reader.update()
        return {item: " ".join(each.text for each in self.passages(item=item)) for item in self.items()}

    def passages(self, **equal):
        return self.database.find(self.source.source, **equal)

    def items(self):
        return self.database.versions(self.source.source).keys()

    def ids(self):
        return {each.id for each in self.passages()}

    def status(self):
        return "\n".join(source_lines(self.source, self.database.source(self.source.source))).replace(
            "\\", ""
        )

    def notices(self):
        notices = self.core.store.transact(lambda tx: tx.read(NOTICES)).values()
        return [each.sentence.format(**each.values) for each in notices]


@pytest.fixture
def indexed(open_core, monkeypatch):
    for kind in ("site", "issues"):
        monkeypatch.setattr(f"bots.features.search.sources.{kind}.PAUSE_SECONDS", 0)
    return lambda docs, rules="", **settings: Indexed(open_core(rules, [Chat()], bot_docs=docs, **settings))
