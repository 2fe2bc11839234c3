#!/usr/bin/env python3
"""Measures `plan` on a large workbook, whose texts are shared and nearly all differ, as in Excel's.

It uses the PostgreSQL of the PG* variables, with a database of its own. The workbook ends in a row
of totals, so `plan` ends well only if it has read every amount.
"""

import argparse
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import rig
from memory import measure

OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
COMMON = ["orderId", "customerId", "description", "Name", "currency", "amount", "USD", "Total"]


def relations(**targets: str) -> Iterator[str]:
    yield "<Relationships>"
    for kind, target in targets.items():
        yield f'<Relationship Id="{kind}" Type="{OFFICE}/{kind}" Target="{target}"/>'
    yield "</Relationships>"


def own_texts(n: int) -> list[str]:
    customer = f"{n * 0x9E3779B97F4A7C15 % 16**14:014x}"
    return [f"INV-2026-{n:07}", f"cus_{customer}", f"Team plan, account {n}", f"Firm {n} Limited"]


def strings(rows: int) -> Iterator[str]:
    yield "<sst>"
    for text in chain(COMMON, chain.from_iterable(map(own_texts, range(rows)))):
        yield f"<si><t>{text}</t></si>"
    yield "</sst>"


def row(number: int, texts: Iterable[int], cents: int = 0) -> str:
    places = zip("ABCDEF", texts, strict=False)
    cells = "".join(f'<c r="{name}{number}" t="s"><v>{text}</v></c>' for name, text in places)
    amount = f'<c r="F{number}"><v>{cents / 100:.17g}</v></c>' if cents else ""
    return f'<row r="{number}">{cells}{amount}</row>'


def sheet(rows: int) -> Iterator[str]:
    yield "<worksheet><sheetData>" + row(1, range(6))
    total = 0
    for n in range(rows):
        first, cents = len(COMMON) + 4 * n, 500 + n % 20_000
        total += cents
        yield row(n + 2, [*range(first, first + 4), COMMON.index("USD")], cents)
    yield row(rows + 2, [COMMON.index("Total")], total) + "</sheetData></worksheet>"


def write(path: Path, rows: int) -> None:
    parts: dict[str, Iterable[str]] = {
        "_rels/.rels": relations(officeDocument="book.xml"),
        "_rels/book.xml.rels": relations(worksheet="sheet.xml", sharedStrings="strings.xml"),
        "book.xml": ['<workbook><sheets><sheet name="Bills" id="worksheet"/></sheets></workbook>'],
        "strings.xml": strings(rows),
        "sheet.xml": sheet(rows),
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, pieces in parts.items():
            with archive.open(name, "w") as part:
                part.writelines(piece.encode() for piece in pieces)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder, rig.database() as ledger, rig.stub() as stub:
        path = Path(folder, "bills.xlsx")
        write(path, rows)
        places = ["--database", ledger, "--stripe-url", stub.url]
        name = f"plan: {rows:,} rows, {path.stat().st_size / 1e6:.0f} MB"
        measure(name, [rig.CHARGEONCE, "plan", path, *places])


if __name__ == "__main__":
    main()
