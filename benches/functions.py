"""Times each scalar and aggregate function on a million rows.

Usage: python3 benches/functions.py target/release/gangway [WORD]

Prints the server's CPU time for each call that holds WORD, less that of reading
the same columns. Fails if a call is over its target. Needs Linux.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

RUNS = 5

TABLE = """
CREATE TABLE $scratch.t AS
SELECT i, n, f, m, ts, CAST(ts AS DATE) AS d, s, TO_CHAR(ts, 'YYYY-MM-DD HH24:MI:SS') AS stamp,
  TO_CHAR(f, '#,##0.00') AS amount, HEX(s) AS hexed, BASE64(s) AS encoded,
  'https://example.org/a?k=' || i AS url, '{"a":' || i || ',"b":"x"}' AS document,
  ARRAY[n, n + 1, 7, n] AS a, MAP['x', n, 'y', 2] AS pairs
FROM (
  SELECT i, CAST(MOD(i, 20) AS INTEGER) + 1 AS n, i / 7e0 AS f,
    CAST(i / 7e0 AS DECIMAL(12, 3)) AS m,
    TO_TIMESTAMP(i * 1511) AS ts, 'Order ' || i || '-blue-widget' AS s
  FROM TABLE(generate_series(1, 1000000)) AS series(i)
) AS numbers
"""
COLUMN = re.compile(r"\b(?:[adfimns]|ts|stamp|amount|hexed|encoded|url|document|pairs)\b")

# Targets in milliseconds, with their calls.
SCALARS = {
    40: """
        ABS(i); ABS(m); SIGN(f); ROUND(f, 2); ROUND(m, 1); ROUND(i, -2); BROUND(f); TRUNCATE(f, 1)
        FLOOR(f); CEIL(m); MOD(i, 7); PMOD(i, 7); DIV(i, n); FACTORIAL(n); BITWISE_AND(i, n)
        BITWISE_OR(i, n); BITWISE_XOR(i, n); BITWISE_NOT(i); LSHIFT(i, n); RSHIFT(i, n)
        RSHIFTUNSIGNED(i, n); SQRT(f); CBRT(f); EXP(n); LN(f); LOG(n, f); LOG2(f); LOG10(f)
        POWER(f, n); SIN(f); COS(f); TAN(f); COT(f); ASIN(f); ACOS(f); ATAN(f); ATAN2(f, n)
        SINH(n); COSH(n); TANH(n); DEGREES(f); RADIANS(f); RANDOM(); GREATEST(i, n); LEAST(i, n)
        TYPEOF(i); ISNULL(i); YEAR(d); QUARTER(ts); MONTH(ts); WEEK(ts); DAY(ts); DAYOFWEEK(d)
        DAYOFYEAR(d); HOUR(ts); MINUTE(ts); SECOND(ts); EXTRACT(EPOCH FROM ts); DAYNAME(d)
        MONTHNAME(d); DATE_TRUNC('MONTH', d); DATE_TRUNC('HOUR', ts); DATE_ADD(d, n)
        DATE_SUB(ts, n); DATE_DIFF(ts, d); DATEDIFF(ts, d); TIMESTAMPADD(MONTH, n, ts)
        TIMESTAMPDIFF(MONTH, d, ts); MONTHS_BETWEEN(ts, d); LAST_DAY(d); NEXT_DAY(d, 'WE')
        DATETYPE(2024, 3, n); TIMETYPE(1, 2, n, n); TIMESTAMPTYPE(2024, 3, n, 1, 2, 3, n)
        TO_DATE(i); TO_TIME(i); TO_TIMESTAMP(f); CARDINALITY(a); a[1]; pairs['y']
    """,
    150: """
        UPPER(s); LOWER(s); INITCAP(s); REVERSE(s); BTRIM(s, 'Ot'); LTRIM(s); RTRIM(s); LENGTH(s)
        OCTET_LENGTH(s); BIT_LENGTH(s); LEFT(s, n); RIGHT(s, n); SUBSTR(s, 7, n); SUBSTR(s, -n)
        SUBSTRING_INDEX(s, '-', 2); SPLIT_PART(s, '-', 2); LOCATE('blue', s); STRPOS(s, '-')
        IS_SUBSTR(s, 'blue'); FIND_IN_SET(s, 'a,b'); ASCII(s); CHR(n); ISNUMERIC(amount)
        CONCAT(s, '/', s); CONCAT_WS('/', s, s); REPEAT(s, 2); SPACE(n); LPAD(s, 40, '*')
        RPAD(s, 40); REPLACE(s, 'blue', 'red'); TRANSLATE(s, 'ab', 'c'); ELT(n, s, s); QUOTE(s)
        OVERLAY(s PLACING 'x' FROM n); SOUNDEX(s); s LIKE '%blue%'; ILIKE(s, '%BLUE%')
        HEX(s); BIN(i); FROM_HEX(hexed); BASE64(s); UNBASE64(encoded); BINARY_STRING(s)
        STRING_BINARY(s); IS_UTF8(s); CRC32(s); CONVERT_FROM(s, 'UTF8'); CONVERT_TO(s, 'UTF8')
        CONVERT_REPLACEUTF8(s, '?'); CONVERT_TIMEZONE('Europe/Paris', ts); ISDATE(stamp)
        TO_CHAR(ts, 'YYYY-MM-DD HH24:MI:SS'); TO_TIMESTAMP(stamp, 'YYYY-MM-DD HH24:MI:SS')
        UNIX_TIMESTAMP(stamp); IS_DATE(stamp, 'YYYY-MM-DD'); ARRAY_CONTAINS(a, 7)
        ARRAY_POSITION(7, a); ARRAY_REMOVE(a, 7); ARRAY_REMOVE_AT(a, 1); ARRAY_COMPACT(a)
        ARRAY_SLICE(a, 1, 3); SUBLIST(a, 2, 2); ARRAY_INSERT(a, 1, n); ARRAY_APPEND(a, n)
        ARRAY_PREPEND(n, a); ARRAY_CAT(a, a); ARRAY_MIN(a); ARRAY_MAX(a); ARRAY_SUM(a)
        ARRAY_AVG(a); ARRAY_GENERATE_RANGE(0, n); MAP_CONSTRUCT('x', n)
    """,
    600: """
        s SIMILAR TO '%(red|blue)%'; REGEXP_LIKE(s, '[0-9]-b'); REGEXP_LIKE(s, 'widget$')
        REGEXP_EXTRACT(s, '([0-9]+)-', 1); REGEXP_REPLACE(s, '[0-9]+', '#'); SUBSTR(s, '[0-9]+')
        REGEXP_REPLACE(s, '([0-9]+)-', '<$1>'); REGEXP_SPLIT(s, '-', 'ALL', 9); MD5(s); SHA1(s)
        SHA256(s); SHA512(s); LEVENSHTEIN(s, 'widget'); PARSE_URL(url, 'QUERY', 'k')
        TO_CHAR(f, '#,##0.00'); TO_CHAR(m, '0.0'); TO_NUMBER(amount, '#,##0.00')
        FORMAT_NUMBER(f, 2); ARRAY_TO_STRING(a, ','); ARRAY_DISTINCT(a); ARRAY_FREQUENCY(a)
        SET_UNION(a, a); ARRAY_INTERSECTION(a, a); ARRAYS_OVERLAP(a, a); CONVERT_TO(a, 'JSON')
        TRY_CONVERT_FROM(document AS ROW(a INTEGER, b VARCHAR))
    """,
    2000: "REGEXP_LIKE(s, '([0-9])\\1')",
}
# Each in 20 groups.
AGGREGATES = {
    150: """
        AVG(i); AVG(m); AVG(f); STDDEV(f); STDDEV_POP(f); VARIANCE(f); VAR_POP(f); CORR(f, i)
        COVAR_POP(f, i); COVAR_SAMP(f, i); REGR_SXX(f, i); MEDIAN(f); APPROX_PERCENTILE(f, 0.9)
        PERCENTILE_CONT(0.9) WITHIN GROUP (ORDER BY f); NDV(i); NDV(s); NDV(f); NDV(m)
        PERCENTILE_DISC(0.9) WITHIN GROUP (ORDER BY f); ARRAY_AGG(i); LISTAGG(s, ',')
    """,
    2000: "LISTAGG(s, ',') WITHIN GROUP (ORDER BY f)",
}


class Server:
    def __init__(self, binary: str, folder: str) -> None:
        self.binary = binary
        self.environment = {**os.environ, "GANGWAY_USER": "ana", "GANGWAY_PASSWORD": "secret"}
        self.process = subprocess.Popen(
            [binary, "serve", "--port", "0", "--metrics-port", "0", "--state-dir", folder],
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        assert self.process.stdout
        self.port = re.findall(r"rpc=\S+:(\d+)", self.process.stdout.readline())[0]

    def run(self, script: str) -> None:
        shell = [self.binary, "sql", "--port", self.port, "--format", "csv", "-c", script]
        subprocess.run(shell, env=self.environment, stdout=subprocess.DEVNULL, check=True)

    def cpu_milliseconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) * 1000 / os.sysconf("SC_CLK_TCK")

    def cost(self, query: str) -> float:
        self.run(query)
        before = self.cpu_milliseconds()
        self.run(f"{query};" * RUNS)
        return (self.cpu_milliseconds() - before) / RUNS


def calls(targets: dict[int, str], word: str) -> list[tuple[str, int]]:
    pairs = [(call, most) for most, text in targets.items() for call in re.split("[;\n]", text)]
    return [(call.strip(), most) for call, most in pairs if call.strip() and word in call]


def reading(call: str) -> str:
    """Touches the columns that `call` reads, in a way that statistics cannot answer."""
    columns = COLUMN.findall(re.sub(r"'[^']*'|ROW\(.*\)", "", call))
    counts = [f"COUNT(ISNULL({column}))" for column in sorted(set(columns))]
    return ", ".join(counts) or "COUNT(*)"


def measure(server: Server, word: str) -> bool:
    server.run(TABLE)
    baselines: dict[str, float] = {}
    met = True
    for targets, shape in [
        (SCALARS, "SELECT COUNT({}) FROM $scratch.t"),
        (AGGREGATES, "SELECT COUNT(x) FROM (SELECT {} AS x FROM $scratch.t GROUP BY n) AS g"),
    ]:
        for call, most in calls(targets, word):
            baseline = f"SELECT {reading(call)} FROM $scratch.t"
            if baseline not in baselines:
                baselines[baseline] = server.cost(baseline)
            cost = max(server.cost(shape.format(call)) - baselines[baseline], 0)
            print(f"{cost:6.0f} ms  {call}{f'  OVER {most}' if cost > most else ''}", flush=True)
            met &= cost <= most
    return met


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        server = Server(sys.argv[1], folder)
        try:
            met = measure(server, "".join(sys.argv[2:]))
        finally:
            server.process.terminate()
            server.process.wait()
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
