"""Python's Flight clients, set up as docs/clients.md says. `run` starts this."""

import threading
import time
from datetime import date, datetime
from decimal import Decimal

import adbc_driver_flightsql.dbapi as adbc
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa
from gangway import PASSWORD, USER, issue_certificate, serve
from pyarrow import flight

ORDERS = pa.table(
    {
        "id": pa.array([1, 2, 3], pa.int32()),
        "customer": ["Ada", "O'Neil", None],
        "price": pa.array([Decimal("-0.05"), Decimal("19.99"), None], pa.decimal128(10, 2)),
        "placed": [date(1969, 12, 31), date(2024, 3, 10), None],
        "shipped": [datetime(2024, 1, 2, 8), datetime(2024, 3, 10, 12, 30, 45, 123000), None],
        "paid": [False, True, None],
    }
)
ENDLESS = "SELECT MAX(value) FROM TABLE(generate_series(1, 1000000000000))"
LIVE = "SELECT 1 FROM sys.jobs WHERE status = 'RUNNING' AND query LIKE 'SELECT MAX%'"
LOGIN = {"username": USER, "password": PASSWORD}


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    lake = tmp_path_factory.mktemp("lake")
    pq.write_table(ORDERS, lake / "orders.parquet")
    (lake / "events.json").write_text('{"tags": ["a", "b"], "at": {"x": 1}}\n')
    with serve({"lake": lake}) as server:
        yield server.flight_port


class Plain:
    """Flight with SQL text as the command, as Dremio's examples use it."""

    def __init__(self, address, *headers, **options):
        self.client = flight.connect(address, **options)
        token = self.client.authenticate_basic_token(USER, PASSWORD)
        self.options = flight.FlightCallOptions(headers=[token, *headers])

    def open(self, sql):
        info = self.client.get_flight_info(flight.FlightDescriptor.for_command(sql), self.options)
        reader = self.client.do_get(info.endpoints[0].ticket, self.options)
        assert reader.schema.equals(info.schema, check_metadata=True)
        return reader

    def rows(self, sql):
        return self.open(sql).read_all().to_pylist()

    def await_rows(self, sql, count):
        deadline = time.monotonic() + 60
        while len(self.rows(sql)) != count:
            assert time.monotonic() < deadline
            time.sleep(0.01)


@pytest.fixture
def plain(port):
    return Plain(f"grpc://127.0.0.1:{port}", (b"schema", b"lake"), (b"routing_queue", b"Low Cost"))


@pytest.fixture
def db(port):
    with adbc.connect(f"grpc://127.0.0.1:{port}", db_kwargs=LOGIN, autocommit=True) as connection:
        yield connection


def test_pyarrow_reads_every_value(plain):
    assert plain.rows("SELECT * FROM orders") == ORDERS.to_pylist()
    assert plain.rows("SELECT * FROM events") == [{"tags": ["a", "b"], "at": {"x": 1}}]


def test_pyarrow_gets_one_batch_of_an_empty_result(plain):
    assert [len(chunk.data) for chunk in plain.open("SELECT * FROM orders WHERE id < 0")] == [0]


def test_pyarrow_asks_for_a_schema_without_running_anything(plain):
    create = flight.FlightDescriptor.for_command("CREATE TABLE $scratch.never AS SELECT 1 AS n")
    assert "Records" in plain.client.get_schema(create, plain.options).schema.names
    with pytest.raises(pa.ArrowInvalid, match="never"):
        plain.rows("SELECT * FROM $scratch.never")


def test_pyarrow_is_told_why(plain):
    with pytest.raises(flight.FlightUnauthenticatedError):
        plain.client.authenticate_basic_token(USER, "wrong")
    with pytest.raises(pa.ArrowInvalid, match=r"größe.*line 1"):
        plain.rows('SELECT "größe" FROM orders')
    with pytest.raises(pa.ArrowInvalid, match="zero"):
        plain.rows("SELECT 1 / (500000 - value) FROM TABLE(generate_series(1, 500000))")


def test_pyarrow_cancels(plain):
    reader = plain.open(ENDLESS)
    plain.await_rows(LIVE, 1)
    reader.cancel()
    plain.await_rows(LIVE, 0)


def test_both_speak_tls(tmp_path):
    files = issue_certificate(tmp_path)
    trusted = files["tls__certificate"].read_text()
    with serve({}, **files) as server:
        address = f"grpc+tls://127.0.0.1:{server.flight_port}"
        assert Plain(address, tls_root_certs=trusted).rows("SELECT 1 AS n") == [{"n": 1}]
        options = LOGIN | {"adbc.flight.sql.client_option.tls_root_certs": trusted}
        with adbc.connect(address, db_kwargs=options, autocommit=True) as db:
            assert pl.read_database("SELECT DISTINCT tls FROM sys.connections", db).item()


def test_adbc_into_pandas_and_polars(db):
    with db.cursor() as cursor:
        cursor.execute("SELECT * FROM lake.orders")
        frame = cursor.fetch_df()
    assert list(frame.iloc[1]) == list(ORDERS.to_pylist()[1].values())
    frame = pl.read_database("SELECT id, customer, price, shipped FROM lake.orders", db)
    assert frame.to_dicts() == ORDERS.select(frame.columns).to_pylist()
    assert pl.read_database("SELECT id FROM lake.orders WHERE id < 0", db).shape == (0, 1)


@pytest.mark.parametrize("column", ORDERS.column_names)
def test_adbc_binds_each_type(db, column):
    with db.cursor() as cursor:
        for value, ids in [(ORDERS[column][1].as_py(), [(2,)]), (None, [])]:
            cursor.execute(f"SELECT id FROM lake.orders WHERE {column} = ?", (value,))
            assert cursor.fetchall() == ids


def test_adbc_writes_though_nobody_fetches(db):
    for sql in ["CREATE TABLE $scratch.t AS SELECT 1 AS n", "INSERT INTO $scratch.t VALUES (2)"]:
        with db.cursor() as cursor:
            cursor.execute(sql)
    with db.cursor() as cursor:
        cursor.executemany("INSERT INTO $scratch.t VALUES (?)", [(3,), (4,)])
        assert cursor.rowcount == 2
        cursor.execute("SELECT SUM(n) FROM $scratch.t")
        assert cursor.fetchall() == [(10,)]


def test_adbc_browses(db):
    assert db.adbc_get_table_types() == ["SYSTEM_TABLE", "TABLE", "VIEW"]
    assert db.adbc_get_info()["vendor_name"] == "Gangway (Dremio-compatible)"
    assert db.adbc_get_table_schema("orders", db_schema_filter="lake").names == ORDERS.column_names
    (catalog,) = db.adbc_get_objects(db_schema_filter="lake").read_all().to_pylist()
    (schema,) = catalog["catalog_db_schemas"]
    assert [table["table_name"] for table in schema["db_schema_tables"]] == ["events", "orders"]
    db.adbc_current_db_schema = "LAKE"
    assert (db.adbc_current_catalog, db.adbc_current_db_schema) == ("DREMIO", "lake")
    assert pl.read_database("SELECT COUNT(*) FROM orders", db).item() == 3


def test_adbc_cancels(db, plain):
    with db.cursor() as cursor:
        canceller = threading.Thread(
            target=lambda: (plain.await_rows(LIVE, 1), cursor.adbc_cancel())
        )
        canceller.start()
        with pytest.raises(Exception, match=r"(?i)cancel"):
            cursor.execute(ENDLESS)
            cursor.fetchall()
        canceller.join()
    plain.await_rows(LIVE, 0)


def test_flight_sql_lists_its_types(plain):
    name = b"type.googleapis.com/arrow.flight.protocol.sql.CommandGetXdbcTypeInfo"
    codes = {
        row["type_name"]: row["data_type"] for row in plain.rows(b"\n%c%s" % (len(name), name))
    }
    assert (codes["BIGINT"], codes["CHARACTER VARYING"], codes["TIMESTAMP"]) == (-5, 12, 93)


def test_sqlalchemy_reflects_and_queries(port):
    url = f"dremio+flight://{USER}:{PASSWORD}@127.0.0.1:{port}/lake?UseEncryption=false"
    engine = sa.create_engine(url)
    inspector = sa.inspect(engine)
    assert "lake" in inspector.get_schema_names()
    assert inspector.get_table_names("lake") == ["events", "orders"]
    orders = sa.Table("orders", sa.MetaData(), schema="lake", autoload_with=engine)
    types = ["INTEGER", "VARCHAR", "DECIMAL", "DATE", "TIMESTAMP", "BOOLEAN"]
    assert [(c.name, str(c.type)) for c in orders.c] == list(
        zip(ORDERS.column_names, types, strict=True)
    )
    with engine.connect() as connection:
        paid = sa.select(orders.c.id, orders.c.customer).where(sa.text("paid"))
        assert connection.execute(paid).all() == [(2, "O'Neil")]
        assert connection.execute(sa.text("SELECT id FROM orders WHERE id < 0")).all() == []
