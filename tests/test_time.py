"""Times are read however they are held, checked, and continued by their own calendar."""

import datetime as dt
import time
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from dateutil import tz
from dateutil.relativedelta import MO
from pandas import offsets

import bayesmodels as bm
from bayesmodels._input.labels import decode, encode

N = 8
Y = np.random.default_rng(0).normal(size=200)
LEVEL = bm.LocalLevel(level_sd=1, noise_sd=1)
STEPS = np.arange(N)
HOLE = STEPS + (STEPS > 4)


def series(index):
    return pd.Series(Y[: len(index)], index)


def ahead(index, steps=2, **data):
    return LEVEL.forecast(series(index), steps, **data).indexes["time"].tolist()


def block(y):
    return bm.bootstrap.block(np.mean, y, draws=3, random_seed=0)


def days(k):
    return pd.Timestamp("2024-01-27") + pd.to_timedelta(k, "D")


def months(k):
    return pd.date_range("2019-09-01", periods=20, freq="MS")[k]


def quarters(k):
    return pd.period_range("2019Q3", periods=20, freq="Q")[k]


def mondays(k):
    return pd.Timestamp("2020-12-07") + pd.to_timedelta(7 * k, "D")  # 2020 has a week 53


def hours(k):
    return pd.Timestamp("2024-01-31 10:30") + pd.to_timedelta(k, "h")


def years(k):
    return pd.Index(2001 + k)


def fractions(k):
    return pd.Index(2001 + k / 4)


def durations(k):
    return pd.to_timedelta(k, "h")


def intervals(k):
    return pd.IntervalIndex.from_arrays(10 * k, 10 * k + 10)


def objects(values):
    return pd.Index(list(values), dtype=object)


def written(form):
    return lambda times: times.strftime(form)


# Each is the times at given steps, and a way to hold them.
TIMES = {
    **{
        form: (days, written(form))
        for form in [
            *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y.%m.%d", "%d %B %Y", "%B %d, %Y"),
            *("%d-%b-%Y", "%d%b%Y", "%a, %d %b %Y"),
        ]
    },
    **{form: (months, written(form)) for form in ["%b %Y", "%YM%m", "%Y/%m", "%m/%Y", "%Y %B"]},
    **{form: (quarters, written(form)) for form in ["Q%q %Y", "%Y Q%q", "%Y-Q%q"]},
    "ISO weeks": (mondays, written("%G-W%V")),
    "weekly periods as text": (mondays, lambda t: t.to_period("W").astype(str)),
    "twelve hours": (hours, written("%m/%d/%Y %I:%M %p")),
    "offsets": (lambda k: hours(k).tz_localize("UTC+01:00"), written("%d %b %Y %H:%M %z")),
    "dates": (days, lambda t: objects(t.date)),
    "datetime64": (days, lambda t: objects(t.to_numpy())),
    "periods": (quarters, objects),
    "timedeltas": (durations, lambda t: objects(t.to_pytimedelta())),
    "Arrow dates": (days, lambda t: pd.Index(t.date, dtype="date32[pyarrow]")),
    "nullable years": (years, lambda t: t.astype("Int64").rename("year")),
    "Arrow years": (years, lambda t: t.astype("int64[pyarrow]").rename("year")),
    "unsigned years": (years, lambda t: t.astype("uint16").rename("year")),
    "categorical years": (years, lambda t: pd.CategoricalIndex(t, name="year")),
}
TIMES_OR_NAMES = {
    "unnamed years": (years, lambda t: t),
    "unnamed nullable years": (years, lambda t: t.astype("Int64")),
    "unnamed fractions": (fractions, lambda t: t),
    "years as objects": (years, lambda t: objects(t).rename("year")),
    "years as text": (years, lambda t: t.astype(str)),
    "years as numbers and text": (years, lambda t: objects([*t[:3], *t[3:].astype(str)])),
    "seasons": (years, lambda t: pd.Index([f"{x}-{(x + 1) % 100:02}" for x in t])),
    "fractions as text": (fractions, lambda t: t.astype(str)),
    "decimals": (fractions, lambda t: objects(map(Decimal, t))),
    "compact days": (days, written("%Y%m%d")),
    "compact months": (months, written("%Y%m")),
    "marked years": (years, lambda t: pd.Index([f"{x}{'*' * (x % 2)}" for x in t])),
    "years of a data bank": (years, lambda t: pd.Index([f"{x} [YR{x}]" for x in t])),
    "months in Chinese": (months, written("%Y年%m月")),
    "months in a file's name": (months, written("%Y_%m")),
    "bytes": (days, lambda t: objects(x.encode() for x in t.astype(str))),
    "ISO week days": (mondays, written("%G-W%V-%u")),
    "1Q2020": (quarters, written("%qQ%Y")),
    "durations as text": (durations, lambda t: t.astype(str)),
    "intervals": (intervals, lambda t: t),
    "intervals as objects": (intervals, objects),
}


@pytest.mark.parametrize("name", TIMES | TIMES_OR_NAMES)
def test_even_times_continue_without_a_warning(name):
    times, hold = (TIMES | TIMES_OR_NAMES)[name]
    assert ahead(hold(times(STEPS))) == times(N + np.arange(2)).tolist()


@pytest.mark.parametrize("job", [LEVEL.log_likelihood, block])
@pytest.mark.parametrize("name", TIMES)
def test_times_with_a_hole_or_backwards_are_refused(name, job):
    times, hold = TIMES[name]
    for steps, message in [(HOLE, "right after"), (STEPS[::-1], "run forwards")]:
        with pytest.raises(ValueError, match=message):
            job(series(hold(times(steps))))


@pytest.mark.parametrize("name", TIMES_OR_NAMES)
def test_labels_that_may_be_names_keep_their_reading_with_a_warning(name):
    times, hold = TIMES_OR_NAMES[name]
    for steps, message in [(HOLE, "skips from"), (STEPS[::-1], "has .* after")]:
        y = series(hold(times(steps)))
        with pytest.warns(UserWarning, match=rf"y's index {message}.*y\.to_numpy"):
            states = LEVEL.smooth(y)
        assert states["time"].values.tolist() == y.index.tolist()
        np.testing.assert_array_equal(states["state_mean"], LEVEL.smooth(Y[:N])["state_mean"])
        with pytest.warns(UserWarning, match=message):
            block(y)


@pytest.mark.parametrize("name", TIMES | TIMES_OR_NAMES)
def test_times_and_future_times_take_the_same_forms(name):
    times, hold = (TIMES | TIMES_OR_NAMES)[name]
    given = times(np.array([0, 1, 2, 5, 6, 7, 9, 17]))
    clean = given.right if isinstance(given, pd.IntervalIndex) else given
    got, expected = (
        LEVEL.forecast(Y[:6], times=t[:6], future_times=t[6:]) for t in (hold(given), clean)
    )
    xr.testing.assert_allclose(got, expected)


@pytest.mark.parametrize("hold", [pl.Series, xr.DataArray], ids=["polars", "xarray"])
def test_times_from_other_libraries(hold):
    expected = LEVEL.log_likelihood(Y[:N], times=HOLE)
    for times in (days(HOLE).date, days(HOLE).strftime("%d %b %Y"), (2001 + HOLE).astype(str)):
        assert LEVEL.log_likelihood(Y[:N], times=hold(list(times))) == pytest.approx(expected)


def test_a_coordinate_is_checked():
    with pytest.raises(ValueError, match="right after"):
        LEVEL.smooth(xr.DataArray(Y[:N], {"month": months(HOLE).strftime("%b %Y")}))


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["01/02/2024", "02/02/2024", "03/02/2024"], "whether the day comes first"),
        (["31/01/24", "01/02/24", "02/02/24"], "no year of four digits"),
        (["30/01/2024", "31/01/2024", "02/13/2024", "14/02/2024"], "'02/13/2024'"),
        (["29 Feb 2023", "1 Mar 2023"], "'29 Feb 2023'"),
    ],
)
def test_unreadable_dates_name_their_cause(labels, cause):
    with pytest.raises(ValueError, match=f"y's index.*{cause}"):
        LEVEL.smooth(series(labels))
    with pytest.raises(ValueError, match=f"times.*{cause}"):
        LEVEL.smooth(Y[: len(labels)], times=labels)
    LEVEL.smooth(series(labels), times=STEPS[: len(labels)])


@pytest.mark.parametrize("index", [pd.RangeIndex(N)[::-1], pd.Index([3, 0, 2, 1])])
def test_row_numbers_left_by_a_sort_get_a_warning(index):
    with pytest.warns(UserWarning, match="sort the rows"):
        LEVEL.smooth(series(index))
    LEVEL.smooth(series(index), times=np.arange(len(index)))


def test_row_numbers_of_a_table_sorted_by_group_are_clean():
    groups = pd.Series(list("abbabaab")).sort_values(kind="stable")
    LEVEL.smooth(series(groups.index), groups=groups)
    with pytest.warns(UserWarning, match="skips from 2002 to 2004"):
        LEVEL.smooth(series([2001, 2001, 2002, 2002, 2003, 2004]), groups=list("ababab"))


@pytest.mark.parametrize("store", [lambda x: x.round(2), np.float32])
def test_rounded_months_are_even_and_still_show_a_hole(store):
    LEVEL.smooth(series(pd.Index(store(2001 + STEPS / 12), name="year")))
    with pytest.raises(ValueError, match="right after"):
        LEVEL.smooth(series(pd.Index(store(2001 + HOLE / 12), name="year")))


def test_a_hole_shorter_than_a_period_is_found():
    periods = pd.PeriodIndex(["2020-01", "2020-03", "2020-06"], freq="2M")
    with pytest.raises(ValueError, match="evenly spaced"):
        LEVEL.smooth(series(periods))


def test_times_are_checked_against_the_index():
    dates = days(HOLE)
    for index in (dates[::-1], dates[::-1].strftime("%d %b %Y"), dates[::-1].to_period("D")):
        with pytest.raises(ValueError, match="times must be in the order of y's own dates"):
            LEVEL.smooth(series(index), times=dates)
    for index, times in [
        (dates, days(STEPS)),
        (dates[::-1], HOLE),
        (years(HOLE)[::-1], years(HOLE)),
        (years(HOLE).rename("year"), years(STEPS)),
    ]:
        with pytest.warns(UserWarning, match=r"^times .*y\.to_numpy"):
            LEVEL.smooth(series(index), times=times)
    for index, times in [
        (dates, STEPS),  # trading days
        (dates, dates + pd.Timedelta(hours=9)),
        (dates, dates.tz_localize("Asia/Tokyo")),
        (dates.tz_localize("UTC"), dates.tz_localize("UTC").tz_convert("Asia/Tokyo")),
        (months(HOLE).to_period("M"), months(HOLE) + pd.Timedelta(days=14)),
        (pd.Index([7, 3, 9, 1, 4, 8, 2, 5], name="id"), HOLE / 10 + 100),
    ]:
        LEVEL.smooth(series(index), times=times)


HOLIDAYS = ["2024-03-26", "2024-04-03", "2024-04-04", "2024-12-02"]
FREQUENCIES = [
    offsets.CDay(holidays=HOLIDAYS),
    offsets.CDay(2, weekmask="Sun Mon Tue Wed Thu", holidays=HOLIDAYS),
    offsets.CDay(calendar=np.busdaycalendar("1101010", HOLIDAYS)),
    offsets.CBMonthBegin(holidays=HOLIDAYS),
    offsets.BusinessHour(start=["08:30", "13:00"], end=["10:30", "15:00"]),
    offsets.CustomBusinessHour(start="10:00", end="13:00", holidays=HOLIDAYS),
    offsets.BDay(3),
    offsets.SemiMonthEnd(day_of_month=10),
    offsets.WeekOfMonth(week=1, weekday=2),
    offsets.Week(2, weekday=3),
    offsets.QuarterEnd(2, startingMonth=2),
    offsets.FY5253(weekday=4, startingMonth=1),
    offsets.Easter(),
    offsets.Day(),
    offsets.Hour(24),
    offsets.Hour(17),
    pd.DateOffset(months=1, days=2),
    pd.DateOffset(months=1, day=30),
    pd.DateOffset(months=1, day=1, weekday=MO(2)),
    pd.DateOffset(hours=19),
]


def through_attributes(index):
    return decode(xr.DataArray(encode(index, "time")))


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("frequency", FREQUENCIES, ids=repr)
def test_an_index_goes_on_by_its_own_frequency(frequency, zone):
    index = pd.date_range("2024-03-25 10:00", periods=20, freq=frequency, tz=zone)[:14]
    for past in (index[:6], through_attributes(index[:6])):
        assert ahead(past, 8) == index[6:].tolist()
        assert ahead(past, 2, groups=list("aaabbb")) == [*index[3:5], *index[6:8]]
    assert ahead(index[:1], 3) == index[1:4].tolist()


@pytest.mark.parametrize(
    "frequency",
    [
        pd.DateOffset(months=1, day=30),
        pd.DateOffset(months=1, day=29),
        "SMS",
        "SME",
        "WOM-3FRI",
        offsets.BusinessHour(start="09:30", end="12:30"),
    ],
    ids=str,
)
@pytest.mark.parametrize("n", [7, 12])
def test_a_frequency_is_found_from_the_dates(frequency, n):
    index = pd.date_range("2022-06-30 09:30", periods=n + 9, freq=frequency)[1:]
    past = pd.DatetimeIndex(index[:n].to_numpy())
    assert ahead(past, 8) == index[n:].tolist()
    with pytest.raises(ValueError, match="evenly spaced"):
        ahead(past.delete(4))


def test_short_groups_go_on_by_the_step_of_the_others():
    index = pd.bdate_range("2024-01-04", periods=5)  # from a Thursday
    past = index[[0, 1, 2, 0, 1, 1]]
    assert ahead(past, 1, groups=list("aaabbc")) == index[[3, 2, 2]].tolist()


ZONES = {
    "Europe/Paris": [ZoneInfo("Europe/Paris"), tz.gettz("Europe/Paris")],
    "UTC": [dt.UTC, tz.tzutc()],
    "UTC-03:30": [dt.timezone(dt.timedelta(hours=-3.5), "NST"), tz.tzoffset("NST", -12600)],
}


@pytest.mark.parametrize("name", ZONES)
def test_a_zone_is_stored_by_a_name_that_any_machine_knows(name):
    for zone in ZONES[name]:
        index = pd.date_range("2024-03-25", periods=10, tz=zone)
        assert encode(index, "time").attrs["time_zone"] == name
        for past in (index[:5], through_attributes(index[:5])):
            assert ahead(past, 5) == index[5:].tolist()


@pytest.mark.parametrize("setting", ["America/New_York", "EST5EDT4,M3.2.0,M11.1.0"])
def test_the_local_zone_keeps_its_clocks_on_another_machine(setting, monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", setting)
            time.tzset()
            stored = encode(pd.date_range("2024-03-05", periods=4, tz=tz.tzlocal()), "time")
    finally:
        time.tzset()
    expected = pd.date_range("2024-03-09", periods=4, tz="America/New_York")
    assert ahead(decode(xr.DataArray(stored)), 4) == expected.tolist()


@pytest.mark.parametrize(
    ("text", "hours"),
    [("tzutc()", 0), ("tzoffset(None, 7200)", 2), ("tzfile('/a/zoneinfo/Asia/Tokyo')", 9)],
)
def test_the_zones_of_older_fits_are_read(text, hours):
    stored = xr.DataArray(days(STEPS).to_numpy(), attrs={"time_zone": text})
    assert decode(stored)[0].utcoffset() == dt.timedelta(hours=hours)


@pytest.mark.parametrize(("times", "form"), [(months, "%Y%m"), (days, "%Y%m%d")])
def test_numbers_that_spell_dates_go_on_by_the_calendar(times, form):
    numbers = times(np.arange(20)).strftime(form).astype(int).rename("date")
    for n in (3, N):
        assert ahead(numbers[:n], 12) == numbers[n : n + 12].tolist()
    with pytest.raises(ValueError, match="evenly spaced"):
        ahead(numbers[HOLE])
    with pytest.warns(UserWarning, match=f'look like dates.*format="{form}"'):
        LEVEL.log_likelihood(Y[:N], times=numbers[:N])


@pytest.mark.parametrize("frequency", ["D", "MS"])
@pytest.mark.parametrize("calendar", ["noleap", "360_day", "standard"])
def test_a_climate_model_keeps_its_calendar(calendar, frequency):
    index = xr.date_range(
        "2024-02-25", periods=12, freq=frequency, calendar=calendar, use_cftime=True
    )
    for past in (index[:3], index[:N], through_attributes(index[:N])):
        assert ahead(past, 4) == index[len(past) : len(past) + 4].tolist()
    for steps in (HOLE, STEPS[::-1]):
        with pytest.warns(UserWarning, match="does not run forwards by an even step"):
            LEVEL.smooth(series(index[steps]))


@pytest.mark.parametrize(
    "labels",
    [
        ["FY98", "FY99", "FY00"],
        [dt.time(22), dt.time(23), dt.time(0)],
        pd.Index(1.7e9 + 0.1 * np.arange(20), name="seconds"),
    ],
)
def test_labels_that_start_again_or_round_are_no_fault(labels):
    assert LEVEL.log_likelihood(series(labels)) == LEVEL.log_likelihood(Y[: len(labels)])
