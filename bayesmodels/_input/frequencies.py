"""A pandas frequency in full, with the holidays and hours that its short name leaves out."""

import json
from datetime import time, timedelta

import numpy as np
import pandas as pd
from dateutil.relativedelta import weekday
from pandas.tseries.offsets import BaseOffset

_KINDS = {
    kind.__name__: kind
    for kind in vars(pd.offsets).values()
    if isinstance(kind, type) and issubclass(kind, BaseOffset)
}


def write_frequency(frequency: BaseOffset) -> str | None:
    """Its class and arguments as JSON; None for a class that is not pandas' own."""
    if type(frequency) not in _KINDS.values():
        return None
    arguments = dict(frequency.kwds)
    if (calendar := arguments.pop("calendar", None)) is not None:
        arguments["weekmask"] = "".join(str(int(day)) for day in calendar.weekmask)
        arguments["holidays"] = np.datetime_as_string(calendar.holidays).tolist()
    head = {"kind": type(frequency).__name__, "n": frequency.n, "normalize": frequency.normalize}
    return json.dumps(head | arguments, default=_as_json, separators=(",", ":"))


def read_frequency(text: str) -> BaseOffset:
    """The frequency that `write_frequency` was given."""
    arguments = json.loads(text)
    if "offset" in arguments:
        arguments["offset"] = timedelta(seconds=arguments["offset"])
    if isinstance(arguments.get("weekday"), list):
        arguments["weekday"] = weekday(*arguments["weekday"])
    return _KINDS[arguments.pop("kind")](**arguments)


def regular_dates(
    first: pd.Timestamp, count: int, step: BaseOffset | pd.Timedelta
) -> pd.DatetimeIndex:
    """`count` dates from `first` on, which have `step` as their frequency."""
    dates = pd.date_range(first, periods=count, freq=step, unit=first.unit)
    if len(dates) == count:
        return dates
    # pandas 3.1 gives too few for a step of months and days.
    longer = pd.date_range(first, periods=2 * count + 1, freq=step, unit=first.unit)
    return longer[:count]


def _as_json(value: object) -> object:
    if isinstance(value, time):
        return value.strftime("%H:%M")
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, weekday):
        return [value.weekday, value.n]
    return np.asarray(value).item()
