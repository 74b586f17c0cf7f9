"""A sum by group over a large table, from the upload to the answer: python -m benchmarks.data_files [ROWS]"""

import asyncio
import csv
import datetime
import io
import os
import random
import re
import sys
import time
from collections import Counter
from pathlib import Path

import xlsxwriter

from benchmarks.rig import rig
from tests.doubles.model import call
from tests.end_to_end.world import using

HEADER = ["order", "day", "region", "product", "customer", "units", "price", "amount"]
REGIONS = ["North", "South", "East", "West", "Zürich"]
MAX_GROWTH_MB = 100
CODE = """
import csv
sums = {}
with open('/data/orders.csv') as file:
    for row in csv.DictReader(file):
        sums[row['region']] = sums.get(row['region'], 0) + float(row['amount'])
print(' '.join(f'{region}={sums[region]:.2f}' for region in sums))
"""


def orders(count):
    pick = random.Random(1)
    for number in range(count):
        day = datetime.date(2025, 1, 1) + datetime.timedelta(pick.randrange(700))
        units, price = pick.randint(1, 20), pick.randint(100, 20_000) / 100
        names = pick.choice(REGIONS), f"SKU-{pick.randrange(500)}", f"C{pick.randrange(20_000)}"
        yield [100_000 + number, day, *names, units, price, round(units * price, 2)]


def as_csv(rows):
    csv.writer(output := io.StringIO()).writerows([HEADER, *rows])
    return output.getvalue().encode()


def as_xlsx(rows):
    with xlsxwriter.Workbook(output := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([HEADER, *rows]):
            sheet.write_row(number, 0, row)
    return output.getvalue()


def cpu_seconds(pid):
    """Of a process and all its children, ended or not."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    children = " ".join(each.read_text() for each in Path(f"/proc/{pid}/task").glob("*/children"))
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children.split()))


async def measure(name, data, sums, target):
    async with rig() as each:
        await each.turn()
        process = Path(f"/proc/{each.bot.pid}")
        (process / "clear_refs").write_text("5")  # resets the peak
        before, cpu = each.megabytes(), cpu_seconds(each.bot.pid)
        each.model.script = using(call("run_python", code=CODE))
        start = time.perf_counter()
        answer = await each.slack.ask(each.user, each.channel, "sum by region", files={name: data})
        seconds = time.perf_counter() - start
        growth = int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) / 1024 - before
        cpu = cpu_seconds(each.bot.pid) - cpu
    assert all(f"{region}={total:.2f}" in answer.text for region, total in sums.items()), answer.text
    is_met = seconds <= target and growth < MAX_GROWTH_MB
    print(
        f"{name:<12} {len(data) / 2**20:4.1f} MB: {seconds:.2f} s (≤ {target}), "
        f"{cpu:.2f} CPU-s; the bot's peak grew by {growth:.0f} MB "
        f"(< {MAX_GROWTH_MB})  {'met' if is_met else 'MISSED'}",
        flush=True,
    )
    return is_met


if __name__ == "__main__":
    rows = list(orders(int(sys.argv[1]) if sys.argv[1:] else 200_000))
    sums = Counter()
    for row in rows:
        sums[row[2]] += row[-1]
    cases = [("orders.csv", as_csv, 3), ("orders.xlsx", as_xlsx, 8)]
    met = [asyncio.run(measure(name, save(rows), sums, target)) for name, save, target in cases]
    sys.exit(0 if all(met) else 1)
