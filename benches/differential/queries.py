"""Seeded random queries whose text means the same to Gangway and to DuckDB.

The dialects' known differences are kept out by construction: integers are
divided only as doubles and never by zero, every sort says where nulls go, and
every LIMIT or numbering window orders by all that its result depends on.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

Kind = Literal["int", "decimal", "double", "text", "date", "bool"]

KINDS: tuple[Kind, ...] = ("int", "int", "int", "decimal", "double", "text", "date", "bool")
NUMBERS: tuple[Kind, ...] = ("int", "int", "decimal", "double")
TABLES = ("t1", "t2", "t3", "t4")
COLUMNS: dict[str, Kind] = {
    "id": "int",
    "a": "int",
    "b": "int",
    "m": "decimal",
    "f": "double",
    "s": "text",
    "d": "date",
    "p": "bool",
}
LITERALS: dict[Kind, tuple[str, ...]] = {
    "int": ("0", "1", "2", "3", "5", "(-1)"),
    "decimal": ("0.00", "1.50", "2.25", "(-0.75)"),
    "double": ("CAST(0 AS DOUBLE)", "CAST(1.5 AS DOUBLE)", "CAST(-2 AS DOUBLE)"),
    "text": ("''", "'a'", "'ab'", "'b'", "'a longer piece of text'"),
    "date": ("DATE '2024-02-28'", "DATE '2024-03-01'"),
    "bool": ("TRUE", "FALSE"),
}
TYPE_NAMES: dict[Kind, str] = {
    "int": "INTEGER",
    "decimal": "DECIMAL(9,2)",
    "double": "DOUBLE",
    "text": "VARCHAR",
    "date": "DATE",
    "bool": "BOOLEAN",
}
COMPARISONS = ("=", "=", "<>", "<", "<=", ">", ">=")
SET_OPERATIONS = ("UNION", "UNION ALL", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL")


@dataclass(frozen=True)
class Column:
    sql: str
    kind: Kind


@dataclass(frozen=True)
class Scope:
    """The columns in reach, and how many more levels of subquery may follow."""

    own: tuple[Column, ...]
    outer: tuple[Column, ...]
    depth: int

    def flat(self) -> Scope:
        return Scope(self.own, self.outer, 0)

    def local(self) -> Scope:
        return Scope(self.own, (), 0)


class Generator:
    def __init__(self, seed: str) -> None:
        self.random = random.Random(seed)
        self.aliases = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def one_of(self, *options: tuple[float, Callable[[], str]]) -> str:
        weights, makers = zip(*options, strict=True)
        make: Callable[[], str] = self.random.choices(makers, weights)[0]
        return make()

    def kinds(self, most: int) -> list[Kind]:
        return self.random.choices(KINDS, k=self.random.randint(1, most))

    def statement(self) -> str:
        return self.query(self.kinds(3), (), self.random.choice((1, 1, 2)))

    def query(self, kinds: Sequence[Kind], outer: tuple[Column, ...], depth: int) -> str:
        if self.chance(0.15):
            left, right = (self.select(kinds, outer, max(depth - 1, 0)) for _ in range(2))
            return f"({left}) {self.random.choice(SET_OPERATIONS)} ({right})"
        return self.select(kinds, outer, depth)

    def select(self, kinds: Sequence[Kind], outer: tuple[Column, ...], depth: int) -> str:
        source, columns = self.source(outer, depth)
        scope = Scope(columns, outer, depth)
        conditions = [self.predicate(scope, 2)] if self.chance(0.55) else []
        if outer and self.chance(0.7):
            conditions.append(self.link(columns, outer))
        tail = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        if self.chance(0.3):
            items, grouping = self.grouped(kinds, scope)
            tail += grouping
        else:
            items = [
                self.window(k, scope) if self.chance(0.12) else self.value(k, scope, 2)
                for k in kinds
            ]
        if self.chance(0.25):
            tail += f" ORDER BY {self.ordering([str(n + 1) for n in range(len(kinds))])}"
            limit, offset = (f" {word} {self.random.randint(1, 4)}" for word in ("LIMIT", "OFFSET"))
            tail += self.random.choice((limit, limit, limit + offset, offset))
        labelled = ", ".join(f"{item} AS c{n}" for n, item in enumerate(items))
        return f"SELECT {'DISTINCT ' if self.chance(0.12) else ''}{labelled} FROM {source}{tail}"

    def ordering(self, keys: Sequence[str]) -> str:
        directions = ("ASC NULLS FIRST", "ASC NULLS LAST", "DESC NULLS FIRST", "DESC NULLS LAST")
        return ", ".join(f"{key} {self.random.choice(directions)}" for key in keys)

    def table(self, outer: tuple[Column, ...], depth: int) -> tuple[str, tuple[Column, ...]]:
        self.aliases += 1
        alias = f"r{self.aliases}"
        if depth > 0 and self.chance(0.15):
            kinds: list[Kind] = ["int", *self.kinds(2)]
            columns = tuple(Column(f"{alias}.c{n}", kind) for n, kind in enumerate(kinds))
            return f"({self.query(kinds, outer, depth - 1)}) {alias}", columns
        name = self.random.choices(TABLES, (5, 5, 5, 0.5))[0]
        columns = tuple(Column(f"{alias}.{column}", kind) for column, kind in COLUMNS.items())
        return f"lake.{name} {alias}", columns

    def source(self, outer: tuple[Column, ...], depth: int) -> tuple[str, tuple[Column, ...]]:
        sql, columns = self.table(outer, depth)
        for _ in range(self.random.choices((0, 1, 2, 3), (12, 6, 2, 0 if outer else 1))[0]):
            other, more = self.table((), depth)
            conditions = [self.link(columns, more)]
            join = self.random.choice(("JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"))
            if self.chance(0.3):
                nesting = depth if join == "JOIN" and not outer else 0
                conditions.append(self.predicate(Scope(columns + more, (), nesting), 1))
            sql += f" {join} {other} ON {' AND '.join(conditions)}"
            columns += more
        return sql, columns

    def link(self, left: tuple[Column, ...], right: tuple[Column, ...]) -> str:
        pairs = [(a, b) for a in left for b in right if a.kind == b.kind] or [(left[0], left[0])]
        a, b = self.random.choice(pairs)
        operator = self.random.choices(("=", "IS NOT DISTINCT FROM", "<", "<>"), (8, 1, 1, 1))[0]
        return f"({a.sql} {operator} {b.sql})"

    def grouped(self, kinds: Sequence[Kind], scope: Scope) -> tuple[list[str], str]:
        keys = tuple(self.random.sample(scope.own, self.random.randint(0, 2)))
        after = Scope(keys, (), min(scope.depth, 1))
        items = [
            self.value(kind, after, 1) if keys and self.chance(0.4) else self.aggregate(kind, scope)
            for kind in kinds
        ]
        listed = ", ".join(key.sql for key in keys)
        if keys and not scope.outer and self.chance(0.15):
            listed = f"{self.random.choice(('ROLLUP', 'CUBE'))} ({listed})"
        tail = f" GROUP BY {listed}" if keys else ""
        if self.chance(0.25):
            operator = self.random.choice(COMPARISONS)
            tail += (
                f" HAVING {self.aggregate('int', scope)} {operator} {self.value('int', after, 1)}"
            )
        return items, tail

    def aggregate(self, kind: Kind, scope: Scope, distinct: bool = True) -> str:
        # An aggregate of outer columns alone would belong to the outer query.
        inner = scope.local() if scope.outer or self.chance(0.9) else scope
        prefix = "DISTINCT " if distinct and self.chance(0.2) else ""
        return self.one_of(
            (2, lambda: f"{self.random.choice(('MIN', 'MAX'))}({self.value(kind, inner, 1)})"),
            (2 * (kind in NUMBERS), lambda: f"SUM({prefix}{self.value(kind, inner, 1)})"),
            (2 * (kind == "int"), lambda: "COUNT(*)"),
            (
                2 * (kind == "int"),
                lambda: f"COUNT({prefix}{self.value(self.kinds(1)[0], inner, 0)})",
            ),
        )

    def window(self, kind: Kind, scope: Scope) -> str:
        local = scope.local()
        partition = f"PARTITION BY {self.random.choice(scope.own).sql} " if self.chance(0.6) else ""
        by_one = f"ORDER BY {self.ordering([self.random.choice(scope.own).sql])}"
        ids = [
            column.sql for column in scope.own if column.sql.endswith(".id") or ".c" in column.sql
        ]
        # Rows of a derived table can tie, and then a numbering could go either way.
        is_total = not any(".c" in key for key in ids)
        by_all = f"ORDER BY {self.ordering(ids)}"
        start = self.random.choice(("UNBOUNDED PRECEDING", "2 PRECEDING", "CURRENT ROW"))
        end = self.random.choice(("CURRENT ROW", "1 FOLLOWING", "UNBOUNDED FOLLOWING"))
        framed = f"OVER ({partition}{by_all} ROWS BETWEEN {start} AND {end})"
        total = self.aggregate(kind, local, distinct=False)
        value = self.value(kind, local, 1)
        return self.one_of(
            (2, lambda: f"{total} OVER ({partition})"),
            (2, lambda: f"{total} OVER ({partition}{by_one})"),
            (2 * is_total, lambda: f"{total} {framed}"),
            (
                is_total,
                lambda: f"{self.random.choice(('FIRST_VALUE', 'LAST_VALUE'))}({value}) {framed}",
            ),
            (
                is_total,
                lambda: (
                    f"{self.random.choice(('LAG', 'LEAD'))}({value}) OVER ({partition}{by_all})"
                ),
            ),
            (
                kind == "int",
                lambda: (
                    f"{self.random.choice(('RANK', 'DENSE_RANK'))}() OVER ({partition}{by_one})"
                ),
            ),
            (kind == "int" and is_total, lambda: f"ROW_NUMBER() OVER ({partition}{by_all})"),
        )

    def leaf(self, kind: Kind, scope: Scope) -> str:
        reach = scope.outer if scope.outer and self.chance(0.15) else scope.own
        columns = [column.sql for column in reach if column.kind == kind]
        if columns and self.chance(0.8):
            return self.random.choice(columns)
        if self.chance(0.1):
            return f"CAST(NULL AS {TYPE_NAMES[kind]})"
        return self.random.choice(LITERALS[kind])

    def subquery(self, kinds: Sequence[Kind], scope: Scope) -> str:
        outer = scope.own + scope.outer if self.chance(0.65) else ()
        return self.query(kinds, outer, scope.depth - 1)

    def scalar_subquery(self, kind: Kind, scope: Scope) -> str:
        outer = scope.own + scope.outer if self.chance(0.75) else ()
        source, columns = self.source(outer, scope.depth - 1)
        inner = Scope(columns, outer, scope.depth - 1)
        condition = self.link(columns, outer) if outer else self.predicate(inner, 1)
        if self.chance(0.25):
            value = self.value(kind, inner.flat(), 1)
            first = f"ORDER BY {self.ordering(['1'])} LIMIT 1"
            return f"(SELECT {value} FROM {source} WHERE {condition} {first})"
        having = " HAVING COUNT(*) <> 1" if self.chance(0.15) else ""
        return f"(SELECT {self.aggregate(kind, inner)} FROM {source} WHERE {condition}{having})"

    def value(self, kind: Kind, scope: Scope, size: int) -> str:
        if size == 0 or self.chance(0.45):
            return self.leaf(kind, scope)
        if kind == "bool":
            return self.predicate(scope, size - 1)

        def part(of: Kind = kind) -> str:
            return self.value(of, scope, size - 1)

        return self.one_of(
            (2 * (kind in NUMBERS), lambda: f"({part()} {self.random.choice('+-')} {part()})"),
            (kind in NUMBERS, lambda: f"({part()} * {self.leaf('int', scope)})"),
            (0.5 * (kind in NUMBERS), lambda: f"(- {part()})"),
            (0.5 * (kind in NUMBERS), lambda: f"CAST({part('int')} AS {TYPE_NAMES[kind]})"),
            (0.5 * (kind == "int"), lambda: f"({part()} % 3)"),
            (0.5 * (kind == "int"), lambda: f"CAST({part('decimal')} AS INTEGER)"),
            (kind == "double", lambda: f"({part()} / 4 + {part('decimal')})"),
            (kind == "text", lambda: f"({part()} || {part()})"),
            (
                kind == "text",
                lambda: f"CAST({part(self.random.choice(('int', 'date')))} AS VARCHAR)",
            ),
            (
                kind == "date",
                lambda: (
                    f"CAST({part()} + INTERVAL '1' {self.random.choice(('DAY', 'MONTH'))} AS DATE)"
                ),
            ),
            (1, lambda: f"COALESCE({part()}, {part()})"),
            (0.5, lambda: f"NULLIF({part()}, {part()})"),
            (
                1,
                lambda: (
                    f"CASE WHEN {self.predicate(scope, size - 1)} THEN {part()} ELSE {part()} END"
                ),
            ),
            (2 * (scope.depth > 0), lambda: self.scalar_subquery(kind, scope)),
        )

    def predicate(self, scope: Scope, size: int) -> str:
        kind = self.kinds(1)[0]
        other = self.random.choice(NUMBERS) if kind in NUMBERS and self.chance(0.3) else kind
        negation = "NOT " if self.chance(0.45) else ""
        operator = self.random.choice(COMPARISONS)
        nested = scope.depth > 0

        def value(of: Kind = kind) -> str:
            return self.value(of, scope, min(size, 1))

        def part() -> str:
            return self.predicate(scope, size - 1)

        def items() -> str:
            return ", ".join(self.leaf(kind, scope) for _ in range(self.random.randint(1, 5)))

        quantifier = self.random.choice(("ANY", "ALL"))
        sql = self.one_of(
            (4, lambda: f"{value()} {operator} {value(other)}"),
            (1, lambda: f"{value()} IS {negation}NULL"),
            (0.7, lambda: f"{value()} IS {negation}DISTINCT FROM {value(other)}"),
            (0.7, lambda: f"{value()} {negation}BETWEEN {value(other)} AND {value()}"),
            (1, lambda: f"{value()} {negation}IN ({items()})"),
            (3 * (size > 0), lambda: f"{part()} {self.random.choice(('AND', 'OR'))} {part()}"),
            (size > 0, lambda: f"NOT {part()}"),
            (
                0.5 * (size > 0),
                lambda: f"{part()} IS {negation}{self.random.choice(('TRUE', 'FALSE'))}",
            ),
            (2 * nested, lambda: f"{value()} {negation}IN ({self.subquery([other], scope)})"),
            (1.5 * nested, lambda: f"{negation}EXISTS ({self.subquery([kind], scope)})"),
            (
                nested,
                lambda: f"{value()} {operator} {quantifier} ({self.subquery([other], scope)})",
            ),
        )
        return f"({sql})"
