"""Time zones as names that mean the same on any machine, and back."""

import os
import re
import zoneinfo
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from pathlib import Path

from dateutil import tz

from bayesmodels._warnings import warn

_FIXED = re.compile(r"UTC([-+])(\d\d):(\d\d)(?::(\d\d))?")
_LAST_YEAR = 2036  # some libraries know of no change of clocks after 2037


def zone_name(zone: tzinfo, year: int) -> str:
    """The zone's name in the IANA database, such as Europe/Paris, or its offset, as UTC+01:00.

    A zone that does not know its name, as the machine's local zone does not, takes that of one
    whose clocks agree with it around `year`.
    """
    text = str(zone)
    if name := _database_name(text):
        return name
    local = text == "tzlocal()"
    if not local and (offset := zone.utcoffset(None)) is not None:
        return str(timezone(offset))
    start = datetime(min(max(year, 1981), _LAST_YEAR - 10) - 10, 1, 1, 12, tzinfo=UTC)
    days = [start + timedelta(days) for days in range(0, 20 * 365, 7)]
    offsets = [day.astimezone(zone).utcoffset() for day in days]
    hints = (os.environ.get("TZ", "").lstrip(":"), str(Path("/etc/localtime").resolve()))
    for name in [*filter(None, map(_database_name, hints)), *_names()]:
        candidate = zoneinfo.ZoneInfo(name)
        pairs = zip(days, offsets, strict=True)
        if all(day.astimezone(candidate).utcoffset() == offset for day, offset in pairs):
            return name
    name = str(timezone(offsets[len(offsets) // 2] or timedelta(0)))
    warn(
        f"the index's time zone is not in the IANA database, so it is stored as {name}, without "
        'its changes of clocks. Give it a named zone, as in y.tz_convert("Europe/Paris")'
    )
    return name


def read_zone(name: str) -> tzinfo | str:
    """What pandas takes for a `zone_name`, or for the text of a zone that an older fit holds."""
    if fixed := _FIXED.fullmatch(name):
        sign, hours, minutes, seconds = fixed.groups("0")
        offset = timedelta(hours=int(hours), minutes=int(minutes), seconds=int(seconds))
        return timezone(-offset if sign == "-" else offset)
    if older := re.fullmatch(r"tzoffset\(.*, (-?\d+)\)|pytz\.FixedOffset\((-?\d+)\)", name):
        return timezone(timedelta(seconds=int(older[1] or 0), minutes=int(older[2] or 0)))
    return "UTC" if name == "tzutc()" else _database_name(name) or name


def is_from_dateutil(zone: tzinfo | None) -> bool:
    """Whether this is one of dateutil's zones, which pandas holds to differ from all others."""
    return type(zone).__module__.startswith("dateutil")


def dateutil_zone(name: str) -> tzinfo | str:
    """dateutil's zone for a `zone_name`."""
    if isinstance(zone := read_zone(name), tzinfo):
        return tz.tzoffset(None, zone.utcoffset(None))
    return tz.UTC if zone == "UTC" else f"dateutil/{zone}"


@cache
def _names() -> dict[str, None]:
    return dict.fromkeys(sorted(zoneinfo.available_timezones() - {"localtime"}))


def _database_name(text: str) -> str | None:
    """The IANA name that a zone's text is, or that the path of its file ends in."""
    if text == "UTC":
        return text
    parts = re.split(r"[/\\]+", re.sub(r"^tzfile\('(.*)'\)$", r"\1", text))
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    return next((ending for ending in endings if ending in _names()), None)
