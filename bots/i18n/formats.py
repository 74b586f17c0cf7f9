"""Dates, numbers and lists, as the current language writes them.

Babel is imported on first use, since most turns need none of these.
"""

from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta

from bots.i18n import current_language


def format_day(at: float) -> str:
    """Write a timestamp's day, in UTC."""
    from babel.dates import format_date

    return format_date(datetime.fromtimestamp(at, UTC).date(), "medium", _locale())


def format_weekday(weekday: int) -> str:
    """Name a day of the week. Monday is 0."""
    from babel.dates import get_day_names

    return str(get_day_names(locale=_locale())[weekday])


def format_moment(moment: datetime) -> str:
    """Write the weekday, date and 24-hour time, in the moment's own zone. The zone is not named."""
    from babel.dates import format_skeleton

    day = format_skeleton("yMMMEd", moment, locale=_locale())
    return f"{day} {moment:%H:%M}"


def format_relative(seconds: float) -> str:
    """Write "in 10 minutes", or for a negative number "10 minutes ago"."""
    from babel.dates import format_timedelta

    # A threshold of 2 keeps 90 minutes from being rounded to 2 hours.
    return format_timedelta(timedelta(seconds=seconds), threshold=2, add_direction=True, locale=_locale())


def format_number(number: float) -> str:
    from babel.numbers import format_decimal

    return format_decimal(number, locale=_locale())


def with_local_separators(number: str) -> str:
    """Rewrite "1,234.5" with the current language's marks. In German, "1,234" is a little over one."""
    from babel.numbers import get_decimal_symbol, get_group_symbol

    return number.translate({ord(","): get_group_symbol(_locale()), ord("."): get_decimal_symbol(_locale())})


def format_month(day: date) -> str:
    """Write a month's short name."""
    from babel.dates import format_date

    return format_date(day, "LLL", _locale())


def format_percent(share: float) -> str:
    from babel import numbers

    return numbers.format_percent(share, locale=_locale())


def format_dollars(cost: float) -> str:
    """Write US dollars. An amount under ten cents gets up to four decimals."""
    from babel.numbers import format_currency

    amount = round(cost, 2 if cost >= 0.1 else 4)
    return format_currency(amount, "USD", locale=_locale(), decimal_quantization=False)


def format_list(items: Iterable[str]) -> str:
    """Join items as "a, b, and c"."""
    from babel import lists

    return lists.format_list(list(items), locale=_locale())


def _locale() -> str:
    return current_language().replace("-", "_")
