"""The columns of pandas' objects, as one Arrow IPC stream and a description of each column.

Arrow's own conversion to pandas is not used. It guesses at object columns, and on loading it acts on
metadata and extension types that the data names. Here a description selects from a closed list of dtypes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import timezone, tzinfo
from typing import Any

from rotonda._base.optional import loaded, require
from rotonda._codec.form import Refusal, Unloaded
from rotonda.errors import MissingExtraError, UnloadableValueError

_MASKED = (
    *(f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
    *("Float32", "Float64", "boolean"),
)
_IN_ARROW = "?bBhHiIlLqQefdmM"  # numpy's characters for the types that Arrow has too


def for_loading(package: str) -> Any:
    try:
        return require(package, "pandas", "Loading a stored pandas object")
    except MissingExtraError as error:
        raise UnloadableValueError(str(error)) from error


def split_columns(columns: Iterable[Any]) -> list[Any]:
    """The stream and the descriptions of these series or indexes, which have one length."""
    try:
        arrow: Any = require("pyarrow", "pandas", "It")
    except MissingExtraError as error:
        raise Refusal("a pandas object", str(error)) from None
    arrays: list[Any] = []
    descriptions = [_describe(column, arrays, arrow) for column in columns]
    table = arrow.table(arrays, names=[str(number) for number in range(len(arrays))]).combine_chunks()
    sink = arrow.BufferOutputStream()
    with arrow.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    data = sink.getvalue().to_pybytes()
    if _names_an_extension(data, arrow):
        raise Refusal("a pandas column of an Arrow extension type", "Cast it to its storage type.")
    return [data, descriptions]


def _describe(column: Any, arrays: list[Any], arrow: Any) -> list[Any]:
    """Adds the column's data to `arrays`, unless Arrow cannot hold it exactly and it is in the description."""
    description: list[Any]
    dtype, values = column.dtype, column.array
    kind = type(dtype).__name__ if type(dtype) is loaded("pandas", type(dtype).__name__) else None
    if isinstance(dtype, loaded("numpy", "dtype")):
        plain = column.to_numpy()
        if dtype.hasobject:
            return ["objects", plain.tolist()]
        if dtype.char not in _IN_ARROW or not dtype.isnative:
            return ["array", plain]
        data, description = plain, ["plain"]
    elif kind == "StringDtype":
        description = ["text", dtype.na_value is loaded("pandas", "NA")]
        if dtype.storage == "python":
            return [*description, values.tolist()]
        data = values
    elif kind == "IntervalDtype":
        return ["intervals", values.left, values.right, values.closed]
    elif kind == "CategoricalDtype":
        data, description = values.codes, ["categories", dtype.categories, dtype.ordered]
    elif kind == "DatetimeTZDtype":
        data, description = values.tz_convert(None).to_numpy(), ["times", split_zone(dtype.tz)]
    elif kind == "PeriodDtype":
        data, description = values.asi8, ["periods", values.freqstr]
    elif kind == "ArrowDtype":
        data, description = values, ["arrow"]
    elif kind and dtype.name in _MASKED:
        data = arrow.array(values.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0)), mask=values.isna())
        description = ["masked", dtype.name]
    else:
        named = "" if column.name is None else f" {column.name!r}"
        raise Refusal(f"the pandas column{named} of dtype {dtype}", "Convert it with .astype().")
    arrays.append(data if isinstance(data, arrow.Array) else arrow.array(data))
    return description


def build_columns(data: bytes, descriptions: list[Any]) -> list[Any]:
    """An array of numpy or pandas for each description."""
    arrow = for_loading("pyarrow")
    if _names_an_extension(data, arrow):
        raise ValueError("an Arrow stream names an extension type")
    table = arrow.ipc.open_stream(data).read_all()
    table.validate(full=True)  # Arrow trusts the offsets in a stream otherwise
    arrays = iter(table.columns)
    return [_build(arrays, *description) for description in descriptions]


def _build(arrays: Iterator[Any], kind: str, *details: Any) -> Any:
    pandas, numpy = for_loading("pandas"), for_loading("numpy")

    def plain() -> Any:
        return next(arrays).to_numpy().copy()  # which can be written to

    match kind, *details:
        case ["plain"]:
            return plain()
        case ["array", numpy.ndarray() as values]:
            return values
        case ["objects", list(values)]:
            return numpy.fromiter(values, object, len(values))
        case ["text", bool(has_na), *values]:
            dtype = pandas.StringDtype("python" if values else "pyarrow", pandas.NA if has_na else numpy.nan)
            return pandas.array(values[0], dtype) if values else dtype.__from_arrow__(next(arrays))
        case ["intervals", left, right, closed]:
            return pandas.arrays.IntervalArray.from_arrays(left, right, closed)
        case ["categories", categories, ordered]:
            return pandas.Categorical.from_codes(plain(), dtype=pandas.CategoricalDtype(categories, ordered))
        case ["times", zone]:
            return pandas.array(plain()).tz_localize(timezone.utc).tz_convert(build_zone(zone))
        case ["periods", str(frequency)]:
            return pandas.arrays.PeriodArray(plain(), dtype=pandas.PeriodDtype(frequency))
        case ["arrow"]:
            return pandas.arrays.ArrowExtensionArray(next(arrays))
        case ["masked", name] if name in _MASKED:
            dtype, array = pandas.api.types.pandas_dtype(name), next(arrays)
            filled = array.fill_null(dtype.type(0).item()).to_numpy().copy()
            return dtype.construct_array_type()(filled, array.is_null().to_numpy().copy())
    raise ValueError("a column is of no known kind")


def _names_an_extension(data: bytes, arrow: Any) -> bool:
    """Looks at the schema's bytes, since reading it would call whatever is registered under that name."""
    return b"ARROW:extension" in arrow.ipc.read_message(data).metadata.to_pybytes()


def split_zone(zone: tzinfo | None) -> tzinfo | str | None:
    """The zone itself, or its name if it is pytz's and pandas makes such a one from a name."""
    if zone is None or type(zone) in (timezone, loaded("zoneinfo", "ZoneInfo")):
        return zone
    name = getattr(zone, "zone", None)
    if type(name) is str and getattr(loaded("pandas", "DatetimeTZDtype")(tz=name).tz, "zone", None) == name:
        return name
    raise Refusal(
        f"a pandas time in the zone {zone!r}",
        "Convert it first, as with .tz_convert(ZoneInfo('Europe/Rome')).",
    )


def build_zone(zone: Any) -> Any:
    if type(zone) is Unloaded:
        raise UnloadableValueError(zone.reason)
    if type(zone) is str and zone.startswith("dateutil/"):  # pandas would open the file that follows
        raise ValueError("a time zone is of no known kind")
    return zone
