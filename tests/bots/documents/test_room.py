import asyncio

import pytest

from bots.documents import room as module
from bots.documents.room import LARGE_INPUT_BYTES, Room

LARGE = LARGE_INPUT_BYTES + 1


@pytest.fixture
def room(monkeypatch):
    monkeypatch.setattr(module, "QUIET_SECONDS", 0.01)
    return Room()


async def test_a_large_download_delays_only_other_large_downloads(room):
    async def enter(place):
        async with place:
            pass

    async with room.for_download(LARGE):
        second = asyncio.create_task(enter(room.for_download(LARGE)))
        await asyncio.gather(enter(room.for_download(100)), enter(room.for_child(is_large=True)))
        assert not second.done()
    await second


@pytest.mark.parametrize(("size", "starts"), [(LARGE, 2), (100, 1)])
async def test_large_background_work_gives_way_to_a_person_and_starts_over(room, size, starts):
    running, started, finish = [], asyncio.Queue(), asyncio.Event()

    async def work():
        running.append(True)
        started.put_nowait(True)
        try:
            await finish.wait()
        finally:
            running.pop()
        return "indexed"

    background = asyncio.create_task(room.in_background(size, work))
    await started.get()
    async with room.for_child(is_large=True):
        await asyncio.sleep(0.05)
        assert bool(running) == (size != LARGE)
    finish.set()
    assert await background == "indexed"
    assert 1 + started.qsize() == starts


async def test_background_work_is_done_on_a_bot_that_is_never_quiet(room, monkeypatch):
    monkeypatch.setattr(module, "MAX_GIVE_WAY_SECONDS", 0.03)
    async with room.for_work(is_large=True):
        assert await room.in_background(LARGE, lambda: asyncio.sleep(0, "indexed")) == "indexed"


async def test_background_works_own_timeout_is_not_taken_for_giving_way(room):
    async def work():
        raise TimeoutError("the download stalled")

    with pytest.raises(TimeoutError, match="stalled"):
        await room.in_background(LARGE, work)
