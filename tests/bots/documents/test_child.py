import asyncio
import os
import sys
import time

import pytest

from bots.documents import child, child_main, sound_files
from bots.documents.child import run_in_child
from bots.documents.contents import InputFile, ReaderBroken, Unreadable
from bots.documents.formats import convert
from bots.documents.reading import read
from bots.documents.room import MAX_CHILDREN
from tests.doubles.files import docx, pdf


async def test_neither_one_persons_files_nor_background_work_hold_every_parser():
    slow = [run_in_child(time.sleep, 60, person=who) for who in ("ada", None) for _ in range(MAX_CHILDREN)]
    tasks = [asyncio.create_task(each) for each in slow]
    try:
        assert (await read(b"<h1>Hi</h1>", name="a.html", person="ben")).text == "# Hi"
        assert not any(task.done() for task in tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def test_a_refusal_and_the_deadline_reach_the_caller(monkeypatch):
    with pytest.raises(Unreadable, match="damaged"):
        await read(b"words", name="a.docx")
    monkeypatch.setattr(child, "MAX_SECONDS", 0.05)
    with pytest.raises(Unreadable, match="too long"):
        await run_in_child(time.sleep, 60, person="ada")


@pytest.mark.skipif(sys.platform != "linux", reason="memory is capped on Linux only")
async def test_memory_is_capped():
    with pytest.raises(Unreadable, match="too complex"):
        await run_in_child(bytearray, child_main.MAX_MEMORY_BYTES, person="ada")


async def test_the_child_gets_no_credentials(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    assert await run_in_child(os.getenv, "OPENAI_API_KEY", person="ada") is None


async def test_a_library_that_cannot_be_loaded_is_named_and_logged(monkeypatch, tmp_path, caplog):
    (tmp_path / "pypdfium2.py").write_text("raise ImportError('libpdfium.so is missing', name='pypdfium2')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(ReaderBroken, match=r"my software .* is broken \(ImportError in pypdfium2\)"):
        await read(pdf("one"), name="a.pdf")
    assert "libpdfium.so is missing" in caplog.text


@pytest.mark.parametrize(
    ("function", "make"),
    [
        ("anydoc.to_markdown_bytes", lambda: docx("one")),
        (
            "bots.documents.sheets.CalamineWorkbook",
            lambda: sound_files.sound_file_like("office", b"xl/workbook"),
        ),
        ("pypdfium2.PdfDocument", lambda: pdf("one")),
        ("PIL.Image.open", lambda: sound_files.GIF),
        ("turbohtml.parse", lambda: b"<html>one, two and three"),
    ],
)
def test_a_file_is_called_damaged_only_if_its_reader_works(monkeypatch, function, make):
    def fail(*arguments, **options):
        raise OSError("undefined symbol")

    fail.from_filelike = fail
    data = make()
    if not data.startswith(b"<"):
        with pytest.raises(Unreadable, match="damaged"):
            convert(InputFile(data[:-20].replace(b"obj", b""), with_images=True))
    monkeypatch.setattr(function, fail)
    with pytest.raises(ReaderBroken) as raised:
        convert(InputFile(data, with_images=True))
    assert "undefined symbol" in raised.value.details


async def test_large_work_waits_for_room_and_small_work_passes_it(monkeypatch):
    started = []

    async def spawn(function, name, background):
        started.append(name)
        await asyncio.Event().wait()

    monkeypatch.setattr(child, "_spawn_and_call", spawn)
    names = ["large 1", "large 2", "small 1", "small 2"]
    tasks = [
        asyncio.create_task(run_in_child(str, each, person=each, is_large="large" in each)) for each in names
    ]
    await asyncio.sleep(0)
    assert started == ["large 1", "small 1"]
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
