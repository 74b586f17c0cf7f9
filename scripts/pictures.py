"""Makes the pictures in docs/images from the bot's real output. It needs Chromium and the test tools.

    make pictures [ARGS="terminal chart report"]

`terminal` runs the built-in model, which is a large download the first time.
"""

import asyncio
import html
import io
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from bots import clock
from bots.features.report.figures import Figures
from bots.features.report.page import html_page
from bots.figures import Ratings, Spending, Spent
from bots.settings import NAMES
from tests.doubles.bot import COMMAND, Bot
from tests.doubles.model import ModelDouble, call
from tests.doubles.server import eventually
from tests.doubles.slack import SlackDouble
from tests.end_to_end.world import using

ROOT = Path(__file__).parents[1]
IMAGES = ROOT / "docs" / "images"
BROWSERS = ("chromium", "chromium-browser", "google-chrome")

QUESTION = "The payments queue is stuck. What should I do?"
TERMINAL_STYLE = """
body { margin: 0; background: #14171c; color: #e6e9ef }
pre { margin: 20px 24px; font: 15px/1.5 monospace; white-space: pre-wrap }
b { color: #7fd1a7; font-weight: normal }
"""

TICKETS_BY_TEAM = {"Payments": (42, 9), "Access": (61, 4), "Deploys": (27, 12), "Laptops": (35, 6)}
CHART_CODE = """
import csv
from collections import Counter
counts = Counter((row["team"], row["state"]) for row in csv.DictReader(open("/data/tickets.csv")))
teams = sorted({team for team, _ in counts})
series = {state: [counts[team, state] for team in teams] for state in ("closed", "open")}
chart("bar", teams, series, title="Tickets by team", y_label="Tickets")
"""


def terminal(scratch: Path) -> bytes:
    """The built-in model answers a question about the sample handbook."""
    env = os.environ | {"BOT_DOCS": str(ROOT / "examples" / "handbook"), "BOT_DATA_DIR": str(scratch)}
    answer = subprocess.check_output([COMMAND], input=QUESTION, text=True, cwd=scratch, env=env)
    typed = f'$ export BOT_DOCS=examples/handbook\n$ echo "{QUESTION}" | make run'
    page = f"<style>{TERMINAL_STYLE}</style><pre><b>{html.escape(typed)}</b>\n\n{html.escape(answer)}</pre>"
    return screenshot(page, scratch, width=820, height=225)


def chart(scratch: Path) -> bytes:
    """The bot charts a sample CSV file. A scripted model supplies the code."""
    rows = [
        f"{team},{state}"
        for team, counts in TICKETS_BY_TEAM.items()
        for state, count in zip(("closed", "open"), counts, strict=True)
        for _ in range(count)
    ]
    files = {"tickets.csv": "\n".join(["team,state", *rows]).encode()}

    async def ask() -> bytes:
        script = using(call("run_python", code=CHART_CODE))
        async with SlackDouble() as slack, ModelDouble(script) as model, Bot(scratch, slack, model):
            person, channel = await slack.add_user("Ada"), await slack.add_channel("support")
            sent = await slack.say(person, channel, "Chart the tickets by team", mention=True, files=files)
            posted = await eventually(
                lambda: [file for each in slack.shown(sent.room) for file in each.files.values()], "a chart"
            )
            return posted[0]

    return asyncio.run(ask())


def report(scratch: Path) -> bytes:
    """The top of the report's page, for a month of made-up figures."""
    chance, now = random.Random(1), clock.now()
    times = [now - back * clock.DAY for back in range(29, -1, -1)]
    asked = {clock.day_of(at): chance.randint(15, 45) for at in times}

    def share_of_asked(low: float, high: float) -> dict[str, int]:
        return {day: round(count * chance.uniform(low, high)) for day, count in asked.items()}

    by_day = {"missed": share_of_asked(0.1, 0.3), "up": share_of_asked(0.1, 0.4)}
    by_day["down"] = share_of_asked(0, 0.08)
    by_day["without_person"] = {day: count - by_day["missed"][day] for day, count in asked.items()}
    counts = {kind: sum(each.values()) for kind, each in by_day.items()}
    counts |= {"answers": sum(asked.values()), "handed_over": counts["missed"] - counts["down"]}
    spent = {day: Spent(count * chance.uniform(0.015, 0.025), count) for day, count in asked.items()}
    total = sum(spent.values(), Spent())
    month_cost = sum(each.cost for day, each in spent.items() if day[:7] == clock.day_of(now)[:7])
    spending, ratings = Spending(month_cost, total, {}, {}, {}, spent), Ratings(counts, [], by_day)
    figures = Figures(times[0], spending, ratings, {}, {})
    return screenshot(html_page(figures, {}, budget=50), scratch, width=820, height=568)


def screenshot(page: str, scratch: Path, width: int, height: int) -> bytes:
    if not (browser := next(filter(None, map(shutil.which, BROWSERS)), None)):
        sys.exit(f"Install Chromium: none of {', '.join(BROWSERS)} is on the PATH.")
    source, picture = scratch / "page.html", scratch / "page.png"
    source.write_text(page, encoding="utf-8")
    options = [
        "--headless",
        "--no-sandbox",  # Chromium needs this in a container. It opens only our own page.
        "--disable-background-networking",
        "--hide-scrollbars",
        "--force-device-scale-factor=1.5",
        f"--window-size={width},{height}",
        f"--user-data-dir={scratch / 'browser'}",
        f"--screenshot={picture}",
    ]
    subprocess.run([browser, *options, source.as_uri()], check=True, capture_output=True)
    return picture.read_bytes()


def main() -> None:
    pictures = {make.__name__: make for make in (terminal, chart, report)}
    wanted = sys.argv[1:] or list(pictures)
    if unknown := [name for name in wanted if name not in pictures]:
        sys.exit(f"There is no picture {unknown[0]}. Choose from {', '.join(pictures)}.")
    for name in NAMES:  # The developer's own tokens and model must not reach these runs.
        os.environ.pop(name, None)
    IMAGES.mkdir(exist_ok=True)
    for name in wanted:
        with TemporaryDirectory() as scratch:
            image = Image.open(io.BytesIO(pictures[name](Path(scratch))))
        image.convert("RGB").quantize(128).save(IMAGES / f"{name}.png", optimize=True)
        print(f"Wrote docs/images/{name}.png")


if __name__ == "__main__":
    main()
