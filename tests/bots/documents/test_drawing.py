import datetime
import sys

import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text

from bots.documents.chart import make_chart
from bots.documents.rendering import render
from bots.i18n import speaking

LONG = [
    "Customer success and onboarding, Europe and the Middle East",
    "研究开发部门（北京、上海、深圳）",
    "Ops",
]
DAYS = [datetime.date(2026, 1, 1) + datetime.timedelta(days) for days in range(90)]


@pytest.mark.parametrize(
    ("kind", "x", "series"),
    [
        ("bar", LONG, {"Plan": [10, -2, 3e6], "实际": [12, None, 3]}),
        ("line", DAYS, {"Visits": range(90)}),
        ("scatter", [0.5, 2, 1], {"Load": [1, 2, 3]}),
        ("pie", LONG, {"Share": [1, 0, 3]}),
    ],
)
def test_no_label_is_cut_off_or_covers_another(monkeypatch, kind, x, series):
    boxes, draw = {}, Text.draw

    def measure(text, renderer):
        if text.get_visible() and text.get_text():
            boxes[id(text)] = text.get_window_extent(renderer), text.get_figure(root=True).bbox
        return draw(text, renderer)

    monkeypatch.setattr(Text, "draw", measure)
    assert not render(make_chart(kind, x, series, "第一季度: " + "a long title " * 8)).lacks_glyphs
    texts = [box for box, _ in boxes.values()]
    assert len(texts) > 5 and all(box.count_overlaps(texts) == 1 for box in texts)
    assert all(whole.contains(*box.min) and whole.contains(*box.max) for box, whole in boxes.values())


def test_letters_that_no_font_has_are_reported():
    assert render(make_chart("bar", ["मुंबई"], {"n": [1]})).lacks_glyphs


def test_the_alt_text_of_many_values_gives_their_range():
    assert make_chart("line", DAYS, {"Visits": range(90)}).alt_text() == (
        "Line chart. Visits: 90 values from 2026-01-01 to 2026-03-31, "
        "lowest 0 at 2026-01-01, highest 89 at 2026-03-31."
    )


def test_the_font_is_read_without_running_the_code_of_its_package():
    assert not render(make_chart("bar", ["北京"], {"n": [1]})).lacks_glyphs
    assert "noto_cjk_sans_jp_regular" not in sys.modules


@pytest.fixture
def axes_of(monkeypatch):
    """Returns the axes as they would be saved."""

    def axes_of(*arguments, **options):
        figures = []
        monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
        render(make_chart(*arguments, **options))
        return figures[0].axes[0]

    return axes_of


@pytest.mark.parametrize(
    ("x", "first", "others"),
    [
        ([f"2019-03-{day:02}" for day in range(1, 32)], "1\nMar 2019", []),
        ([f"2019-{month:02}" for month in range(1, 13)], "Jan\n2019", []),
        ([f"2019-12-31 {hour:02}:00" for hour in range(24)], "00:00\n31 Dec\n2019", []),
        (["2019-11", "2019-12", "2020-01"], "Nov\n2019", ["Jan\n2020"]),
    ],
)
def test_a_time_axis_names_no_month_or_year_that_the_values_lack(axes_of, x, first, others):
    axis = axes_of("line", x, {"n": range(len(x))}).xaxis
    labels = [label.get_text() for label in axis.get_ticklabels()]
    assert [label for label in labels if "\n" in label] == [first, *others]
    assert not axis.get_major_formatter().get_offset()


def test_stacked_bars_grow_both_ways_from_zero_in_the_chosen_colours(axes_of):
    series = {"a": [1, None], "b": [2, -4], "c": [3, 5]}
    axes = axes_of("bar", ["x", "y"], series, stacked=True, colors={"b": "Dark Green", "c": "#00f"})
    _, second, third, *_ = axes.containers
    assert [bar.get_y() for bar in (*second, *third)] == [1, 0, 3, 0]
    assert [to_hex(bars[0].get_facecolor()) for bars in (second, third)] == ["#006400", "#0000ff"]
    assert [total.get_text() for total in axes.texts] == ["6", "5", "", "-4"]


def test_a_slice_keeps_its_colour_when_the_slices_are_sorted(axes_of):
    axes = axes_of("pie", ["small", "large"], {"n": [1, 2]}, colors=["red", "blue"])
    assert [to_hex(wedge.get_facecolor()) for wedge in axes.patches] == ["#0000ff", "#ff0000"]


def test_a_chosen_colour_is_not_given_to_another_series_too(axes_of):
    axes = axes_of("line", ["x"], {"a": [1], "b": [2]}, colors={"b": "#2F6DB5"})
    assert [to_hex(line.get_color()) for line in axes.lines] == ["#e8833a", "#2f6db5"]


@pytest.mark.parametrize(
    ("x", "order"),
    [
        (["1.9", "1.10", "1.11", "1.12"], [0, 1, 2, 3]),
        ([51, 52, 1, 2], [0, 1, 2, 3]),
        ([30, 10, 40, 20], [1, 3, 0, 2]),
        (["2026-10-25T02:30+02:00", "2026-10-25T02:10+01:00", "2026-10-25T00:00Z"], [2, 0, 1]),
    ],
)
def test_a_line_joins_its_points_in_their_true_order(axes_of, x, order):
    assert list(axes_of("line", x, {"n": range(len(x))}).lines[0].get_ydata()) == order


def test_months_without_hyphens_are_months():
    positions = make_chart("line", [202512, 202601], {"n": [1, 2]}).positions
    assert positions == [datetime.datetime(2025, 12, 1), datetime.datetime(2026, 1, 1)]


def test_a_chart_has_the_numbers_months_and_alt_text_of_its_readers_language(monkeypatch):
    drawn, draw = set(), Text.draw
    monkeypatch.setattr(
        Text, "draw", lambda text, renderer: drawn.add(text.get_text()) or draw(text, renderer)
    )
    chart = make_chart("line", ["2026-10", "2026-12"], {"Kosten": [1234.5, 2000]})
    assert not any(render(chart, language).lacks_glyphs for language in ("de", "fr"))
    assert {"2.000", "Dez"} <= drawn
    with speaking("de"):
        assert chart.alt_text() == "Liniendiagramm. Kosten: 2026-10 1.234,50; 2026-12 2.000."
