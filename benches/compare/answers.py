"""Compares an answer that came through JDBC, as text, with DuckDB's."""

import math
from collections.abc import Sequence
from decimal import Decimal
from itertools import repeat

Ours = Sequence[str | None]
Theirs = Sequence[object]

# Dremio's dialect rounds a quotient of decimals to 6 places or more. DuckDB gives a double.
TOLERANCE = 1e-6

# Queries that round such a quotient, with the step that they round to. In Q78, 23 / 40 is exactly
# 0.575 and goes up, while DuckDB's double lies just below and goes down.
ROUNDED_QUOTIENTS = {("tpcds", "Q78"): 0.01}


def same_cell(ours: str | None, theirs: object, slack: float) -> bool:
    if ours is None or theirs is None:
        return ours is theirs
    if isinstance(theirs, float):
        return math.isclose(float(ours), theirs, rel_tol=TOLERANCE, abs_tol=TOLERANCE + slack)
    if isinstance(theirs, int | Decimal):
        return Decimal(ours) == theirs
    return ours == str(theirs)


def same_row(ours: Ours, theirs: Theirs, slack: float) -> bool:
    return len(ours) == len(theirs) and all(map(same_cell, ours, theirs, repeat(slack)))


def difference(ours: Sequence[Ours], theirs: Sequence[Theirs], slack: float = 0) -> str | None:
    """Says where two results first differ. Order counts. Doubles may be off by `slack`."""
    if len(ours) != len(theirs):
        return f"{len(ours)} rows, where DuckDB has {len(theirs)}"
    for number, (our_row, their_row) in enumerate(zip(ours, theirs, strict=True), 1):
        if not same_row(our_row, their_row, slack):
            return f"row {number} is {our_row}, where DuckDB has {their_row}"
    return None
