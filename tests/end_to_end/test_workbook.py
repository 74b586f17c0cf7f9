import asyncio
import base64
import datetime
import io
import shutil
import subprocess

import openpyxl
import pytest

from bots.sessions.journal import ATTEMPTS
from tests.doubles.model import call
from tests.doubles.server import eventually
from tests.end_to_end.probes import store_of
from tests.end_to_end.world import using

FILES = {
    "orders.csv": b"day;customer;amount\n14.03.2026;007;1.234,50\n15.03.2026;012;7,25\n",
    "customers.csv": "id,name\n007,=1+1\n012,Zürich AG\n".encode(),
}
JOIN = """
import csv
names = {row['id']: row['name'] for row in csv.DictReader(open('/data/customers.csv'))}
orders = csv.DictReader(open('/data/orders.csv'))
save_table('joined.xlsx', [{**row, 'name': names[row['customer']]} for row in orders])
"""


async def joined_workbook(world, chat, ada, channel):
    world.model.script = using(call("run_python", code=JOIN))
    thread = (await chat.say(ada, channel, "join these", mention=True, files=FILES)).room
    return await eventually(
        lambda: next((s.files["joined.xlsx"] for s in chat.shown(thread) if "joined.xlsx" in s.files), None),
        "the workbook",
    )


async def test_two_files_are_joined_and_returned_as_a_workbook(world, chat, ada, channel):
    sheet = openpyxl.load_workbook(io.BytesIO(await joined_workbook(world, chat, ada, channel))).active
    assert list(sheet.values) == [
        ("day", "customer", "amount", "name"),
        (datetime.datetime(2026, 3, 14), "007", 1234.5, "=1+1"),
        (datetime.datetime(2026, 3, 15), "012", 7.25, "Zürich AG"),
    ]
    assert "2 rows" in world.model.requests[-1].tool_results[0]


async def test_the_finished_turn_stores_its_workbook_once(world, chat, ada, channel, monkeypatch):
    stored = []

    def read_attempts(shown):
        with store_of(world.bot) as store:
            stored.append("".join(store.read(ATTEMPTS.name).values()))

    monkeypatch.setattr(chat, "on_shown", read_attempts)
    workbook = await joined_workbook(world, chat, ada, channel)
    assert stored[-1].count(base64.b64encode(workbook).decode()) == 1


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
async def test_libreoffice_opens_the_workbook(world, chat, ada, channel, tmp_path):
    (tmp_path / "joined.xlsx").write_bytes(await joined_workbook(world, chat, ada, channel))
    as_shown = (
        "csv:Text - txt - csv (StarCalc):44,34,76,1,,1033,true"  # It is UTF-8, with each text in quotes.
    )
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", as_shown, "joined.xlsx"]
    await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "joined.csv").read_text().splitlines()[1:] == [
        '2026-03-14,"007",1234.50,"=1+1"',
        '2026-03-15,"012",7.25,"Zürich AG"',
    ]
