"""pandas' frames, series, indexes and scalars."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timezone
from typing import Any

from rotonda._base.optional import loaded
from rotonda._codec.columns import build_columns, build_zone, for_loading, split_columns, split_zone
from rotonda._codec.form import Form, Refusal
from rotonda._codec.standard import BUILDERS, FORMS

CODES = range(80, 96)
_INDEXES = ("Index", "CategoricalIndex", "DatetimeIndex", "IntervalIndex", "PeriodIndex", "TimedeltaIndex")


def pandas_form(cls: type) -> Form | None:
    name = cls.__qualname__
    is_own = cls in (loaded("pandas", name), loaded("pandas.api.typing", name))
    return FORMS.get(("pandas", name)) if is_own else None


def _add(
    code: int, *names: str, split: Callable[[Any], list[Any]], build: Callable[..., Any], frozen: bool = False
) -> None:
    FORMS.update(dict.fromkeys((("pandas", name) for name in names), Form(code, split, frozen)))
    BUILDERS[code] = lambda *parts: build(for_loading("pandas"), *parts)


def _split_labelled(value: Any, columns: Any, labels: Any) -> list[Any]:
    return [*split_columns(columns), value.index, labels, value.attrs, value.flags.allows_duplicate_labels]


def _build_frame(
    pandas: Any, data: bytes, descriptions: list[Any], index: Any, labels: Any, *rest: Any
) -> Any:
    columns = [pandas.Series(array, dtype=array.dtype) for array in build_columns(data, descriptions)]
    frame = pandas.DataFrame(dict(enumerate(columns)), index=pandas.RangeIndex(len(index)))
    frame.columns = labels
    return _finish(frame, index, *rest)


def _build_series(
    pandas: Any, data: bytes, descriptions: list[Any], index: Any, name: Any, *rest: Any
) -> Any:
    [array] = build_columns(data, descriptions)
    return _finish(pandas.Series(array, dtype=array.dtype, name=name), index, *rest)


def _finish(value: Any, index: Any, attrs: dict[Any, Any], allows_duplicate_labels: bool) -> Any:
    value.index, value.attrs = index, attrs
    value.flags.allows_duplicate_labels = allows_duplicate_labels
    return value


def _split_index(index: Any) -> list[Any]:
    frequency = index.freqstr if type(index).__name__ in ("DatetimeIndex", "TimedeltaIndex") else None
    try:
        is_exact = not frequency or _with_frequency(index, frequency).freq == index.freq
    except ValueError:
        is_exact = False
    if not is_exact:  # such as business days with holidays
        raise Refusal(f"a pandas index with the frequency {index.freq!r}", "Set its .freq to None.")
    return [*split_columns([index]), index.name, frequency]


def _build_index(pandas: Any, data: bytes, descriptions: list[Any], name: Any, frequency: str | None) -> Any:
    [array] = build_columns(data, descriptions)
    index = pandas.Index(array, dtype=array.dtype, name=name, tupleize_cols=False)
    return _with_frequency(index, frequency) if frequency else index


def _with_frequency(index: Any, frequency: str) -> Any:
    return type(index)(index, freq=frequency, copy=True)


def _split_levels(index: Any) -> list[Any]:
    codes = split_columns(map(loaded("pandas", "Series"), index.codes))
    return [*codes, list(index.levels), list(index.names), index.sortorder]


def _build_levels(
    pandas: Any, data: bytes, descriptions: list[Any], levels: list[Any], names: list[Any], sortorder: Any
) -> Any:
    return pandas.MultiIndex(levels, build_columns(data, descriptions), sortorder, names)


def _build_timestamp(pandas: Any, moment: Any, zone: Any, fold: int) -> Any:
    stamp = pandas.Timestamp(moment)
    if zone is not None:
        stamp = stamp.tz_localize(timezone.utc).tz_convert(build_zone(zone))
    return stamp if stamp.fold == fold else stamp.replace(fold=fold)


_add(
    80,
    "DataFrame",
    split=lambda frame: _split_labelled(frame, (column for _, column in frame.items()), frame.columns),
    build=_build_frame,
)
_add(81, "Series", split=lambda series: _split_labelled(series, [series], series.name), build=_build_series)
_add(82, *_INDEXES, split=_split_index, build=_build_index)
_add(83, "MultiIndex", split=_split_levels, build=_build_levels)
_add(
    84,
    "RangeIndex",
    split=lambda index: [index.start, index.stop, index.step, index.name],
    build=lambda pandas, start, stop, step, name: pandas.RangeIndex(start, stop, step, name=name),
)
_add(
    85,
    "Timestamp",
    split=lambda stamp: [stamp.to_datetime64(), split_zone(stamp.tz), stamp.fold],
    build=_build_timestamp,
    frozen=True,
)
_add(
    86,
    "Timedelta",
    split=lambda span: [span.to_timedelta64()],
    build=lambda pandas, span: pandas.Timedelta(span),
    frozen=True,
)
_add(
    87,
    "Period",
    split=lambda period: [period.ordinal, period.freqstr],
    build=lambda pandas, ordinal, frequency: pandas.Period(ordinal=ordinal, freq=frequency),
    frozen=True,
)
_add(
    88,
    "Interval",
    split=lambda interval: [interval.left, interval.right, interval.closed],
    build=lambda pandas, *parts: pandas.Interval(*parts),
    frozen=True,
)
_add(89, "NaTType", split=lambda _: [], build=lambda pandas: pandas.NaT, frozen=True)
_add(90, "NAType", split=lambda _: [], build=lambda pandas: pandas.NA, frozen=True)
