from pathlib import Path

import pytest

from bots.features.search.library import Library
from bots.settings import Settings
from bots.turns.feature import Core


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
