"""People's files read like clean ones, and what cannot be read is named by its line."""

import datetime
import json
from decimal import Decimal

import pytest
from expense_approval.reading import BadValue, UnreadableFile, read_file, read_report
from expense_approval.reading.files import MAX_BYTES
from expense_approval.report import Report
from hypothesis import given, settings
from hypothesis import strategies as st

HEADER = "id,employee,date,amount,description"
FIRST, SECOND = "R-1,E-1,2025-03-14,1234.50,Café", "R-2,E-2,2025-03-02,42.00,Taxi"
CLEAN = f"{HEADER}\n{FIRST}\n{SECOND}\n"
REPORTS = [
    Report("R-1", "E-1", datetime.date(2025, 3, 14), Decimal("1234.50"), description="Café"),
    Report("R-2", "E-2", datetime.date(2025, 3, 2), Decimal("42.00"), description="Taxi"),
]
OBJECTS = [report.as_text() for report in REPORTS]


@pytest.fixture
def read(tmp_path):
    def read(content, dates=None, **options):
        path = tmp_path / "reports"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        reports, problems = read_file(path, dates, **options)
        return [report for _, report in reports], problems

    return read


def with_field(**fields):
    return read_report({**OBJECTS[0], **fields})


SPELLINGS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("1234.50", "1.234,50"),
    "tabs": CLEAN.replace(",", "\t"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "header case and spacing": CLEAN.replace(HEADER, " Report ID ,EMPLOYEE, Expense_Date,Amount,Description"),
    "blank rows": f"\n{HEADER}\n\n{FIRST}\n  \n,,,,\n{SECOND}\n\n",
    "title rows": f'sep=,\nExpenses; March, "final\n\n{CLEAN}',
    "total row": f"{CLEAN}Total,,,1276.50,\n",
    "header repeated": f"{HEADER}\n{FIRST}\n{HEADER}\n{SECOND}",
    "separator after each row": f"{HEADER}\n{FIRST},\n{SECOND},\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "day first, proved by the 14th": CLEAN.replace("2025-03-14", "14/03/2025").replace(
        "2025-03-02", "02/03/2025"
    ),
    "month first, proved by the 14th": CLEAN.replace("2025-03-14", "3/14/25").replace("2025-03-02", "3/2/25"),
    "JSON list": json.dumps(OBJECTS),
    "JSON in an envelope": json.dumps({"exported": "today", "reports": OBJECTS}, indent=2),
    "JSON lines": "\n".join(map(json.dumps, OBJECTS)),
    "JSON numbers": json.dumps(OBJECTS).replace('"1234.50"', "1234.5000000000002").replace('"42.00"', "42"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_reads_like_the_clean_one(read, spelling):
    assert read(SPELLINGS[spelling]) == (REPORTS, [])


@pytest.mark.parametrize("encoding", ["cp1250", "utf-16", "utf-16-le", "utf-32"])
def test_another_encoding_is_read_when_it_is_named_and_never_guessed(read, encoding):
    content = CLEAN.replace("Café", "Łukasz").encode(encoding)
    with pytest.raises(UnreadableFile, match=r"not utf-8 text.*--encoding"):
        read(content)
    assert read(content, encoding=encoding)[0][0].description == "Łukasz"


@pytest.mark.parametrize("encoding", ["ansi-ish", "hex"])
def test_what_is_no_encoding_is_refused(read, encoding):
    with pytest.raises(UnreadableFile, match="names no text encoding"):
        read(CLEAN, encoding=encoding)


@pytest.mark.parametrize(
    ("text", "amount", "currency"),
    [
        ("1,234.50", "1234.50", ""),
        ("1.234,5", "1234.50", ""),
        ("1\u00a0234,50 €", "1234.50", "EUR"),
        ("CHF 1'234.50", "1234.50", "CHF"),
        ("$12", "12.00", "$"),
        ("£.5", "0.50", "GBP"),
        ("12,5 eur", "12.50", "EUR"),
        ("1.234.567", "1234567.00", ""),
        ("₹1,23,456.00", "123456.00", "INR"),
        ("6.24e3", "6240.00", ""),
    ],
)
def test_an_amount_is_exact(text, amount, currency):
    report = with_field(amount=text)
    assert (str(report.amount), report.currency) == (amount, currency)


@pytest.mark.parametrize(
    "text",
    [
        "0",
        "-5",
        "(5.00)",
        "NaN",
        "inf",
        "1e99",
        "5k",
        "1,23,4",
        "1.234.50",
        "12 34",
        "4.5678",
        "€",
        "€5 USD",
        True,
    ],
)
def test_what_is_no_amount_is_refused(text):
    with pytest.raises(BadValue, match="amount"):
        with_field(amount=text)


def test_a_sign_that_contradicts_the_currency_is_refused():
    assert with_field(amount="$5", currency="usd").currency == "USD"
    with pytest.raises(BadValue, match="in GBP and the currency is EUR"):
        with_field(amount="£5", currency="EUR")


@pytest.mark.parametrize(
    "text",
    [
        "2025/3/2",
        "20250302",
        "02.03.2025",
        "2 Mar 2025",
        "March 2nd, 2025",
        "02-Mar-25",
        "45718",
        "2025-03-02T09:30:00Z",
    ],
)
def test_a_date_has_many_spellings(text):
    assert with_field(date=text).date == datetime.date(2025, 3, 2)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("R-9,E-9,2025-03-14,1.234,Taxi", "amount '1.234' is ambiguous"),
        ('R-9,E-9,2025-03-14,"5,001",Taxi', "amount '5,001' is ambiguous"),
        ("R-9,E-9,02/03/2025,5,Taxi", "date '02/03/2025' is ambiguous"),
        ("R-9,E-9,2025-02-30,5,Taxi", "date '2025-02-30'"),
        ("R-9,,2025-03-14,5,Taxi", "no employee"),
        (",,,5,", "no id"),
        ("R-9,E-9,2025-03-14,1,234.50,", "this row has 6"),
        ("R-9,E-9,2025-03-14,62", "this row has 4"),
        ('R-9,E-9,2025-03-14,5,"Taxi', "quote"),
        ("R-9,E-9,2025-03-14,5," + "x" * 1001, "over 1000 characters"),
    ],
)
def test_a_bad_row_is_named_by_line_and_the_others_are_kept(read, row, message):
    reports, [problem] = read(f"Expenses\n{HEADER}\n{FIRST}\n{row}\n{SECOND}\n")
    assert reports == REPORTS
    assert problem.line == 4
    assert message in problem.message


def test_two_stray_quotes_do_not_swallow_the_rows_between_them(read):
    reports, problems = read(
        f'{HEADER}\nR-8,E-8,2025-03-14,5,"Cable\n{FIRST}\nR-9,E-9,2025-03-14,5,Screen 24"\n'
    )
    assert [report.id for report in reports] == ["R-1", "R-9"]
    assert [problem.line for problem in problems] == [2]


def test_a_line_break_in_a_cell_keeps_later_line_numbers_right(read):
    [report], [problem] = read(f'{HEADER}\nR-1,E-1,2025-03-14,5,"Two\nlines"\nbad\n')
    assert (report.description, problem.line) == ("Two lines", 4)


def test_a_bad_json_object_is_named_by_its_line(read):
    bad = {**OBJECTS[0], "extra": {"a": '}"{'}, "amount": None}
    reports, problems = read("[\n" + ",\n".join(map(json.dumps, [OBJECTS[0], bad, OBJECTS[1]])) + "]")
    assert (reports, problems) == (REPORTS, [(3, "there is no amount")])


def test_dates_that_contradict_each_other_prove_no_order(read):
    rows = [f"R-{n},E-1,{date},5,Taxi" for n, date in enumerate(["14/03/2025", "03/14/2025", "02/03/2025"])]
    _, [problem] = read("\n".join([HEADER, *rows]))
    assert problem.line == 4


def test_the_order_of_dates_can_be_given(read):
    [report], _ = read(f"{HEADER}\nR-1,E-1,02/03/2025,5,Taxi", "month-first")
    assert report.date == datetime.date(2025, 2, 3)


def test_a_currency_in_the_header_is_kept(read):
    reports, _ = read(CLEAN.replace("amount", "Amount (€)"))
    assert [report.money for report in reports] == ["1,234.50 EUR", "42.00 EUR"]


UNREADABLE = {
    "empty": "",
    "no reports": HEADER,
    "no 'amount'": "id,employee,date,price\nR-1,E-1,2025-03-14,5",
    "'amount' is there twice": "id,employee,date,amount,Amount\nR-1,E-1,2025-03-14,5,6",
    "JSON at line 2": '[{"id":\n}]',
    "nested too deeply": "[" * 100_000,
    "save the sheet as CSV": b"PK\x03\x04",
    "limit of 2 MB": " " * (MAX_BYTES + 1),
}


@pytest.mark.parametrize("message", UNREADABLE)
def test_an_unreadable_file_says_why(read, message):
    with pytest.raises(UnreadableFile, match=message):
        read(UNREADABLE[message])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.decimals("0.01", "99999999.99", places=2), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_amount_with_cents_survives_any_grouping(amount, marks):
    assert with_field(amount=f"{amount:,.2f}".translate(str.maketrans(",.", marks))).amount == amount
