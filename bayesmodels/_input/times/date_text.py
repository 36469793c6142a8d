"""Times written as text, or as numbers like 202401: which form a column has, and what it says.

A column is read as a whole, in one form. pandas does the parsing, once the form is known.
"""

import numpy as np
import pandas as pd

_YEAR = r"(?P<year>\d{4})"
_LIKELY_YEAR = r"(?P<year>(?:1[5-9]|2[0-5])\d\d)"  # where no punctuation says that it is a date
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"  # %b would follow the locale
_MONTH_NAME = rf"(?:{_MONTHS})[a-z]*"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_TIME = r"(?:(?:T|,? +)(?P<time>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?))?"
_ZONE = r"(?(time) ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)"

_ISO = r"\d{4}(?:-\d\d(?:-\d\d|$)|/\d\d?/\d\d?)"
_ISO_OFFSET = r"([T ]\d[\d:.]*) ?(?:Z|[-+]\d\d(?::?\d\d)?)$"
_YEAR_FIRST = (
    rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){_TIME}{_ZONE}",
    rf"{_YEAR}-(?P<month>\d\d)-(?P<day>\d\d)/\d{{4}}-\d\d-\d\d",  # how pandas writes a week
    rf"{_YEAR}(?:[-/]|[-/ :]?M)(?P<month>\d\d?)",
    rf"{_LIKELY_YEAR}_(?P<month>\d\d)(?:_(?P<day>\d\d))?",
    rf"{_YEAR}年(?P<month>\d\d?)月(?:(?P<day>\d\d?)日)?",
    rf"(?P<month>\d\d?)[-/]{_YEAR}",
    rf"(?P<month>\d\d)\.{_LIKELY_YEAR}",
    rf"{_LIKELY_YEAR}(?P<month>\d\d)(?:(?P<day>\d\d)(?:T?(?P<time>\d{{4}}|\d{{6}}))?)?{_ZONE}",
)
_YEAR_LAST = rf"{_WEEKDAY}(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]{_YEAR}{_TIME}{_ZONE}"
_NAMED_MONTH = (
    rf"{_WEEKDAY}(?:(?P<day>{_DAY})[-/. ]*)?(?P<month>{_MONTH_NAME})[-/., ]*{_YEAR}{_TIME}{_ZONE}",
    rf"{_WEEKDAY}(?P<month>{_MONTH_NAME})[-/. ]+(?P<day>{_DAY})[-/., ]+{_YEAR}{_TIME}{_ZONE}",
    rf"{_YEAR}[-/. ]*(?P<month>{_MONTH_NAME})(?:[-/. ]+(?P<day>{_DAY}))?{_TIME}{_ZONE}",
)
_QUARTERS = (
    rf"{_YEAR}[-/ :]?Q(?P<quarter>[1-4])",
    rf"Q(?P<quarter>[1-4])[-/ ]?{_YEAR}",
    rf"(?P<quarter>[1-4])Q[-/ ]?{_YEAR}",
)
_HALVES = (rf"{_YEAR}[-/ ]?[HS](?P<half>[12])", rf"[HS](?P<half>[12])[-/ ]{_YEAR}")
_ISO_WEEK = rf"{_YEAR}[-/ ]?W(?P<week>\d\d?)(?:-?(?P<day>[1-7]))?"
_SEASON = rf"{_YEAR}[-/](?P<end>\d\d|\d{{4}})"
_NUMBERS = (
    r"(?P<number>[-+]?\d{1,18}(?:\.\d*)?)",
    r"(?:FY|YR|Y)? ?(?P<number>\d{4})(?:\*+|年| \[YR\d{4}\])?",  # years, as tables mark them
)
_DURATION = r"(?P<duration>-?\d+ days?(?:,? \+?\d\d?:\d\d:[\d.]+)?|\d\d?:\d\d:\d\d(?:\.\d+)?)"
_INTERVAL = r"(?P<opens>[\[(])(?P<left>[^,]+), (?P<right>[^,]+)(?P<closes>[\])])"
_LIKE_A_DATE = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[-/.]\d{4}$|\d{4}[-/ ]?[mqw]\d\d?$|q[1-4][-/ ]\d{4}$"
    r"|\d{4}[-/](?:0\d|1[0-2])$|\d\d?:\d\d"
    rf"|(?:[a-z]+,? )?(?:\d{{1,4}}[-/. ]*{_MONTH_NAME}|{_MONTH_NAME}[-/., ]+\d)"
)


def claims_dates(text: pd.Index) -> bool:
    """Whether most of the text is written as only dates are, unlike 2001 or 20240131."""
    like_dates = np.mean(text.str.match(_LIKE_A_DATE, case=False)) > 0.5
    return bool(like_dates) and _seasons(text) is None


def parse(text: pd.Index, by_calendar: bool) -> pd.Index | None:
    """The dates, periods, durations, numbers or intervals in text that has no missing entry.

    It is None unless exactly one reading fits every entry. With `by_calendar`, rows at one local
    time of day are whole days apart, whatever their offsets from UTC.
    """
    if (seasons := _seasons(text)) is not None:
        return seasons
    if (dates := _iso_dates(text, by_calendar)) is not None:
        return dates
    if (rewritten := _rewritten(text)) is not None:
        return _iso_dates(rewritten, by_calendar)
    if (parts := _fields(text, *_QUARTERS)) is not None:
        return pd.PeriodIndex((parts["year"] + "Q" + parts["quarter"]).to_numpy(), freq="Q")
    if (parts := _fields(text, *_NUMBERS)) is not None:
        return pd.Index(pd.to_numeric(parts["number"].to_numpy(object)))
    if _fields(text, _DURATION) is not None:
        durations = pd.to_timedelta(text, errors="coerce")
        return None if durations.hasnans else durations
    return _intervals(text, by_calendar)


def compact_dates(labels: pd.Index) -> pd.DatetimeIndex | None:
    """The dates, if every label is a whole number that spells one, as 202401 and 20240131 do."""
    if labels.dtype.kind not in "iuf" or labels.hasnans or not len(labels):
        return None
    numbers = labels.to_numpy()
    if not 150_001 <= numbers.min() <= numbers.max() <= 25_991_231 or (numbers % 1).any():
        return None
    if not np.isin(numbers % 100, np.arange(1, 32)).all():
        return None
    dates = parse(pd.Index(numbers.astype(np.int64).astype(str), dtype="string"), False)
    return dates if isinstance(dates, pd.DatetimeIndex) else None


def compact_form(labels: pd.Index) -> str:
    """The format, for `strftime`, of labels that `compact_dates` reads."""
    return {6: "%Y%m", 8: "%Y%m%d"}[len(str(int(labels[0])))]


def why_unreadable(text: pd.Index) -> str:
    """What stops `parse` from reading text that `claims_dates`, to follow the word "got"."""
    if len(readings := _day_month_readings(text)) == 2:
        example = text[int(np.argmax(readings[0] != readings[1]))]
        return f"the text {example!r}, and nothing in the column says whether the day comes first"
    if not text.str.contains(r"\d{4}").any():
        return f"the text {text[0]!r}, which has no year of four digits"
    if parse(text[:1], False) is None and not _day_month_readings(text[:1]):
        return f"the text {text[0]!r}"
    readable, unreadable = 1, len(text)  # bisect for the first entry that spoils the column
    while unreadable - readable > 1:
        head = text[: (readable + unreadable) // 2]
        if parse(head, False) is not None or _day_month_readings(head):
            readable = len(head)
        else:
            unreadable = len(head)
    return f"the text {text[unreadable - 1]!r}, which does not fit the form of the rows before it"


def _fields(text: pd.Index, *patterns: str) -> pd.DataFrame | None:
    """The named groups of the first pattern that matches every entry; absent ones are empty."""
    for pattern in patterns:
        whole = rf"(?i)^(?P<whole>{pattern})$"
        if all(pd.Series(part, dtype=object).str.match(whole).all() for part in (text[:1], text)):
            return pd.Series(text, dtype=object).str.extract(whole).astype("string").fillna("")
    return None


def _seasons(text: pd.Index) -> pd.Index | None:
    """The first years of labels such as 2010-11, 2011-12 and 2012-13, which are not months."""
    if (parts := _fields(text, _SEASON)) is None or text.nunique() == 1:
        return None
    years, ends = (parts[key].to_numpy(np.int64) for key in ("year", "end"))
    return pd.Index(years) if ((years + 1) % 100 == ends % 100).all() else None


def _iso_dates(text: pd.Index, by_calendar: bool) -> pd.Index | None:
    """ISO text in its one offset from UTC. A change of clocks leaves several, and no zone."""
    if not text.str.match(_ISO).all():
        return None
    instants = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if instants.hasnans:
        return None
    local = pd.to_datetime(text.str.replace(_ISO_OFFSET, r"\1", regex=True), format="ISO8601")
    if (local - instants.tz_localize(None)).nunique() > 1:
        return local if by_calendar and (local - local.normalize()).nunique() == 1 else instants
    zone = pd.Timestamp(text[0]).tz
    return local if zone is None else instants.tz_convert(zone)


def _as_iso(parts: pd.DataFrame, dates: pd.Series, form: str) -> pd.Index | None:
    """ISO text for `dates` in that form, with any time and zone in `parts`; None if one is bad."""
    stamps = pd.to_datetime(dates, format=form, errors="coerce")
    if "time" in parts and (parts["time"] != "").any():
        times = "2000-01-01T" + parts["time"].replace("", "00:00")
        stamps += pd.to_datetime(times, format="mixed", errors="coerce") - pd.Timestamp("2000")
    if stamps.hasnans:
        return None
    written = pd.Index(np.datetime_as_string(stamps.to_numpy()), dtype="string")
    if "zone" in parts:
        written += parts["zone"].str.replace(r"(?i)UTC|GMT|Z", "Z", regex=True).to_numpy()
    return written


def _day_month_readings(text: pd.Index) -> list[pd.Index]:
    """Of day first and month first, the readings that make every entry a date."""
    if (parts := _fields(text, _YEAR_LAST)) is None:
        return []
    dates = parts["year"] + "-" + parts["first"] + "-" + parts["second"]
    readings = (_as_iso(parts, dates, form) for form in ("%Y-%d-%m", "%Y-%m-%d"))
    return [reading for reading in readings if reading is not None]


def _rewritten(text: pd.Index) -> pd.Index | None:
    """ISO text for dates in another form, if exactly one reading fits."""
    if (parts := _fields(text, *_YEAR_FIRST, *_NAMED_MONTH)) is not None:
        numbers = {name: str(n) for n, name in enumerate(_MONTHS.split("|"), 1)}
        months = parts["month"].str[:3].str.lower().replace(numbers)
        days = parts.get("day", pd.Series("", parts.index))
        days = days.str.replace(r"\D", "", regex=True).replace("", "1")
        return _as_iso(parts, parts["year"] + "-" + months + "-" + days, "%Y-%m-%d")
    if (parts := _fields(text, *_HALVES)) is not None:
        return _as_iso(parts, parts["year"] + "-" + parts["half"].replace("2", "7"), "%Y-%m")
    if (parts := _fields(text, _ISO_WEEK)) is not None:
        dates = parts["year"] + "-" + parts["week"] + "-" + parts["day"].replace("", "1")
        return _as_iso(parts, dates, "%G-%V-%u")
    readings = _day_month_readings(text)
    return readings[0] if readings and readings[0].equals(readings[-1]) else None


def _intervals(text: pd.Index, by_calendar: bool) -> pd.Index | None:
    """Intervals as pandas writes them, such as (0, 1], which is how a fit holds them."""
    if (parts := _fields(text, _INTERVAL)) is None:
        return None
    brackets = (parts["opens"] + parts["closes"]).unique()
    ends = parse(pd.Index([*parts["left"], *parts["right"]], dtype="string"), by_calendar)
    if len(brackets) > 1 or brackets[0] == "()" or ends is None or ends.dtype.kind not in "ifmM":
        return None
    left, right = ends[: len(text)], ends[len(text) :]
    closed = {"(]": "right", "[)": "left", "[]": "both"}[brackets[0]]
    return pd.IntervalIndex.from_arrays(left, right, closed) if (left <= right).all() else None
