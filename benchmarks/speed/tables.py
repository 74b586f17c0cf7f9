"""A large table summed and saved, from the message that shares it to the answer."""

import asyncio
import datetime
import io
import os
import random
import subprocess
import sys
import time
from collections import Counter, namedtuple
from importlib.util import find_spec

from python_calamine import CalamineWorkbook

from benchmarks.rig import rig
from benchmarks.speed.jobs import as_csv, as_xlsx
from benchmarks.speed.report import report
from tests.doubles.model import call
from tests.doubles.server import eventually
from tests.end_to_end.world import using

HEADER = ["order", "day", "region", "product", "customer", "units", "price", "amount"]
REGIONS = ["North", "South", "East", "West", "Zürich"]
SUM = """
import csv
sums = {}
with open('/data/orders.csv') as file:
    for row in csv.DictReader(file):
        sums[row['region']] = sums.get(row['region'], 0) + float(row['amount'])
print(' '.join(f'{region}={sums[region]:.2f}' for region in sums))
"""
CHART = "chart('bar', sums.keys(), {'Amount': sums.values()}, 'Orders')"
SAVE = "import csv\nsave_table({!r}, csv.DictReader(open('/data/orders.csv')))"

Outcome = namedtuple("Outcome", "text files seconds cpu peak")


def orders(count):
    yield HEADER
    pick = random.Random(1)
    for number in range(count):
        day = datetime.date(2025, 1, 1) + datetime.timedelta(pick.randrange(700))
        units, price = pick.randint(1, 20), pick.randint(100, 20_000) / 100
        names = pick.choice(REGIONS), f"SKU-{pick.randrange(500)}", f"C{pick.randrange(20_000)}"
        yield [100_000 + number, day, *names, units, price, round(units * price, 2)]


async def work_on(bench, name, data, code, people=1):
    """Returns what the first person was shown, the seconds and CPU seconds, and the peak memory."""
    slack = bench.slack
    users = [await slack.add_user(f"User {number}") for number in range(people)]
    bench.model.script = using(call("run_python", code=code))

    async def ask(user):
        answer = await slack.ask(user, bench.channel, "work on this", files={name: data})
        if "chart(" in code or "save_table(" in code:  # The file is uploaded after the text.
            await eventually(lambda: any(each.files for each in slack.shown(answer.room)), "the file")
        return slack.shown(answer.room)

    start, cpu, peak = time.perf_counter(), bench.cpu_seconds(), 0
    answers = asyncio.gather(*map(ask, users))
    while not (await asyncio.wait([answers], timeout=0.02))[0]:
        peak = max(peak, bench.megabytes_with_children())
    shown = answers.result()[0]
    text = " ".join(message.text for message in shown)
    files = {name: data for message in shown for name, data in message.files.items()}
    return Outcome(text, files, time.perf_counter() - start, bench.cpu_seconds() - cpu, peak)


def time_pandas(name, data):
    """Times the same sum in a new process, which is how a sandbox would have to run it."""
    if not find_spec("pandas"):
        return "needs the extra `benchmarks`"
    read = "read_csv(file)" if name.endswith("csv") else "read_excel(file, engine='calamine')"
    code = "import io, sys, pandas; file = io.BytesIO(sys.stdin.buffer.read()); "
    code += f"pandas.{read}.groupby('region')['amount'].sum()"
    start, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, "-c", code], input=data, check=True)
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    return f"{time.perf_counter() - start:.2f} s ({cpu:.2f} s of CPU)"


def report_time(measure, outcome, limit):
    figure = f"{outcome.seconds:.2f} s ({outcome.cpu:.2f} s of CPU)"
    report(measure, figure, f"{limit} s", outcome.seconds <= limit)


async def tables(count=200_000):
    rows, sums = list(orders(int(count))), Counter()
    for row in rows[1:]:
        sums[row[2]] += row[-1]
    table, workbook = as_csv(rows), as_xlsx(rows)
    # The settings are the defaults. With search on, the embedding of one file would slow down the next.
    async with rig() as bench:
        await bench.turn()
        for kind, data, limit in [("csv", table, 1.45), ("xlsx", workbook, 3.4)]:
            outcome = await work_on(bench, f"orders.{kind}", data, SUM)
            assert all(f"{region}={total:.2f}" in outcome.text for region, total in sums.items()), (
                outcome.text
            )
            report_time(f"{int(count):,} rows of {kind.upper()}, summed", outcome, limit)
            report("the same by pandas, with its import", time_pandas(f"orders.{kind}", data))
        saved = {}
        for name in ("all.xlsx", "all.csv"):
            outcome = await work_on(bench, "orders.csv", table, SAVE.format(name))
            report_time(f"`save_table` of them all to {name}", outcome, 10)
            saved |= outcome.files
    sheet = CalamineWorkbook.from_filelike(io.BytesIO(saved["all.xlsx"])).get_sheet_by_index(0)
    assert sheet.to_python() == rows
    assert saved["all.csv"].count(b"\n") == len(rows)
