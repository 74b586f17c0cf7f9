"""The function that draws a chart in the child process. The bot's own process never imports Matplotlib."""

from bots.documents.chart import Chart, ChartImage
from bots.i18n import speaking
from bots.i18n.languages import ENGLISH


def render(chart: Chart, language: str = ENGLISH) -> ChartImage:
    from bots.documents.drawing import draw

    with speaking(language):
        return draw(chart)
