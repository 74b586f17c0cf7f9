import asyncio

import pytest

from bots.chat import PlatformRefused, PlatformUnavailable
from bots.slack.reading import SlackHistory
from tests.bots.test_privacy_of_search import running
from tests.doubles.model import ModelDouble
from tests.doubles.server import eventually
from tests.doubles.slack import SlackDouble

MANUAL = "".join(f"# Valve {number}\nTurn it.\n" for number in range(600)).encode()


@pytest.fixture
async def failures(monkeypatch):
    """The next downloads raise what a test puts in this queue."""
    waiting, download = asyncio.Queue(), SlackHistory.download

    async def fail_or_download(*arguments):
        if not waiting.empty():
            raise waiting.get_nowait()
        return await download(*arguments)

    monkeypatch.setattr(SlackHistory, "download", fail_or_download)
    monkeypatch.setattr("bots.features.search.shared_files.FIRST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr("bots.features.search.background.EMBED_AFTER_SECONDS", 3600)
    return waiting


async def share(chat):
    await chat.say(await chat.add_user("Ada"), await chat.add_channel("ops"), "Here", files={"m.md": MANUAL})


async def test_a_file_is_indexed_whole_after_its_download_has_failed(tmp_path, failures):
    for _ in range(3):
        failures.put_nowait(PlatformUnavailable("503"))
    async with SlackDouble() as chat, ModelDouble() as model, running(chat, model, tmp_path) as (_, index):
        await share(chat)
        await eventually(lambda: index.find(title="m.md › Valve 599"), "the file's last passage")
        assert failures.empty()


async def test_a_file_that_was_refused_is_read_at_the_next_start(tmp_path, failures, monkeypatch):
    for _ in range(10):
        failures.put_nowait(PlatformRefused("The scope files:read is missing."))
    async with SlackDouble() as chat, ModelDouble() as model:
        async with running(chat, model, tmp_path) as (_, index):
            await share(chat)
            await eventually(lambda: failures.qsize() < 10, "a download")
        while not failures.empty():
            failures.get_nowait()
        # The message is too old to be read again with the history.
        monkeypatch.setattr("bots.features.search.history_reader.OVERLAP_SECONDS", -3600)
        async with running(chat, model, tmp_path) as (_, index):
            await eventually(lambda: index.find(title="m.md › Valve 599"), "the file's last passage")
