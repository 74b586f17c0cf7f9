"""A large table summed, charted and saved: python -m benchmarks.data_files [ROWS]"""

import asyncio
import csv
import datetime
import io
import math
import os
import random
import subprocess
import sys
import time
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import xlsxwriter
from python_calamine import CalamineWorkbook

from benchmarks.rig import rig
from tests.doubles.model import call
from tests.doubles.server import eventually
from tests.end_to_end.world import using

HEADER = ["order", "day", "region", "product", "customer", "units", "price", "amount"]
REGIONS = ["North", "South", "East", "West", "Zürich"]
MAX_GROWTH_MB = 160  # With everything on, the bot may take 350 MB of a host's 512.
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


def tree_megabytes(pid):
    """The resident memory of a process and all its children."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = " ".join(each.read_text() for each in Path(f"/proc/{pid}/task").glob("*/children")).split()
        # Until it starts its own program, a new child only shares its parent's memory.
        own = Path(f"/proc/{pid}/cmdline").read_bytes()
        children = [each for each in children if Path(f"/proc/{each}/cmdline").read_bytes() != own]
    except OSError:  # It has just ended.
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20 + sum(map(tree_megabytes, children))


async def measure(label, name, data, code, *, people=1, max_seconds=math.inf, max_growth=math.inf):
    """Returns whether the targets were met, and the messages that the first person was shown."""
    async with rig() as each:
        await each.turn()
        users = [await each.slack.add_user(f"User {number}") for number in range(people)]
        before, cpu = tree_megabytes(each.bot.pid), cpu_seconds(each.bot.pid)
        each.model.script = using(call("run_python", code=code))

        async def ask(user):
            answer = await each.slack.ask(user, each.channel, "work on this", files={name: data})
            if "chart(" in code or "save_table(" in code:  # The file is uploaded after the text.
                await eventually(lambda: any(one.files for one in each.slack.shown(answer.room)), "the file")
            return each.slack.shown(answer.room)

        start, peak = time.perf_counter(), before
        answers = asyncio.gather(*map(ask, users))
        while not (await asyncio.wait([answers], timeout=0.02))[0]:
            peak = max(peak, tree_megabytes(each.bot.pid))
        seconds, cpu = time.perf_counter() - start, cpu_seconds(each.bot.pid) - cpu
    is_met = seconds <= max_seconds and peak - before <= max_growth
    print(
        f"{label:<28} {len(data) / 2**20:4.1f} MB: {seconds:5.2f} s, {cpu:5.2f} CPU-s; "
        f"all processes grew by {peak - before:3.0f} MB  {'met' if is_met else 'MISSED'}",
        flush=True,
    )
    return is_met, answers.result()[0]


def time_pandas(name, data):
    """Times the same sum in a new process, which is how a sandbox would have to run it."""
    if not find_spec("pandas"):
        print("Install the extra `benchmarks` to time pandas too.")
        return
    read = "read_csv(file)" if name.endswith("csv") else "read_excel(file, engine='calamine')"
    code = "import io, sys, pandas; file = io.BytesIO(sys.stdin.buffer.read()); "
    code += f"pandas.{read}.groupby('region')['amount'].sum()"
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], input=data, check=True)
    print(f"{'  pandas, with its import':<37} {time.perf_counter() - start:5.2f} s")


def main(count):
    rows, sums, met = list(orders(count)), Counter(), []
    for row in rows:
        sums[row[2]] += row[-1]
    table = as_csv(rows)

    def run(*arguments, **options):
        is_met, shown = asyncio.run(measure(*arguments, **options))
        met.append(is_met)
        files = {name: data for message in shown for name, data in message.files.items()}
        return " ".join(message.text for message in shown), files

    for name, data, target in [("orders.csv", table, 1.45), ("orders.xlsx", as_xlsx(rows), 3.4)]:
        text, _ = run(f"sum of {name}", name, data, SUM, max_seconds=target)
        assert all(f"{region}={total:.2f}" in text for region, total in sums.items()), text
        time_pandas(name, data)
    for label, people in [("sum and chart", 1), ("sum and chart, 3 at once", 3)]:
        _, files = run(label, "orders.csv", table, SUM + CHART, people=people, max_growth=MAX_GROWTH_MB)
        assert any(name.endswith(".png") for name in files)
    for name in ("all.xlsx", "all.csv"):
        _, files = run(f"save_table to {name}", "orders.csv", table, SAVE.format(name), max_seconds=10)
        if name.endswith("xlsx"):
            saved = CalamineWorkbook.from_filelike(io.BytesIO(files[name])).get_sheet_by_index(0).to_python()
            assert saved == [HEADER, *rows]
        else:
            assert files[name].count(b"\n") == count + 1
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main(int(sys.argv[1]) if sys.argv[1:] else 200_000) else 1)
