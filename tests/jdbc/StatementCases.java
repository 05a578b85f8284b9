import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.SQLException;
import java.util.List;

/** Queries, commands, errors and prepared statements without parameters. */
final class StatementCases {
  private StatementCases() {}

  static void addTo(Cases cases) {
    cases.query("files/CSV", "SELECT * FROM lake.\"zip_codes.csv\"", "00501|Holtsville, NY");
    cases.query("files/JSON", "SELECT id, FLATTEN(tags) FROM lake.zipXcodes", "1|a", "1|b");
    cases.query(
        "files/a deep path, and its flattened form",
        """
        SELECT COUNT(*) FROM lake."eu.west".sales."q1.parquet"
        JOIN "LAKE.eu.west.sales".Q1 USING (id)
        """,
        "4");
    cases.add("files/a changed file is seen at once", StatementCases::changedFile);
    cases.add("statements/labels", StatementCases::labels);
    cases.add("statements/errors name their cause", StatementCases::errors);
    cases.add("statements/EXPLAIN", StatementCases::explain);
    cases.add("statements/a view is read with the quoting it was made in", StatementCases::view);
    cases.add("statements/a write is done when executeUpdate returns", StatementCases::writes);
    cases.add(Family.DRILL, "statements/update counts", StatementCases::updateCounts);
    cases.add(Family.FLIGHT, "statements/update counts and batches", StatementCases::batches);
    cases.add(Family.DRILL, "statements/setMaxRows", StatementCases::maxRows);
    cases.add(Family.DRILL, "statements/Joda's date formats", StatementCases::jodaFormats);
    cases.add("prepared/runs many times", StatementCases::preparedQuery);
    cases.add("prepared/commands run only when executed", StatementCases::preparedCommands);
    cases.add(
        "prepared/an error comes at once",
        db -> Check.fails(() -> db.prepare("SELECT pryce FROM lake.orders"), "pryce"));
    cases.add("prepared/as plain SQL", StatementCases::preparingDisabled);
  }

  private static void changedFile(Session db) throws Exception {
    Path file = db.server.work().resolve("vault/changing.csv");
    Files.writeString(file, "n\n1\n");
    var prepared = db.prepare("SELECT n FROM vault.changing");
    db.expect("SELECT n FROM vault.changing", "1");
    Files.writeString(file, "n\n2\n");
    db.expect("SELECT n FROM vault.changing", "2");
    Check.equal(List.of("2"), Cells.rows(prepared.executeQuery()));
    Files.delete(file);
    db.expectFailure("SELECT n FROM vault.changing", "changing");
  }

  /** Names that differ only in case would break Drill's driver from the second batch on. */
  private static void labels(Session db) throws SQLException {
    String sql = "SELECT value AS Key, value AS key, 1, 1 FROM TABLE(generate_series(1, 200000))";
    var labels = List.of("Key", "key0", "EXPR$2", "EXPR$3");
    Check.equal(labels, Cells.labels(db.prepare(sql).getMetaData()));
    var result = db.query(sql);
    Check.equal(labels, Cells.labels(result.getMetaData()));
    Check.equal(200_000, Cells.rows(result, "key0").size());
  }

  private static void errors(Session db) throws SQLException {
    db.expectFailure("SELECT 1,\n  FROM t", "PARSE ERROR", "line 2");
    db.expectFailure("SELECT pryce FROM lake.orders", "VALIDATION ERROR", "pryce", "price");
    db.expectFailure("SELECT * FROM lake.ordrs", "VALIDATION ERROR", "ordrs", "orders");
    db.expectFailure("SELECT serial + 1 FROM lake.orders", "verflow");
    db.expectFailure("SELECT * FROM lake.broken", "broken.parquet");
    db.expectFailure("SELECT * FROM lake.\"..\".vault.salaries");
    db.expectFailure("CREATE TABLE lake.copy AS SELECT 1 AS n", "lake");
    db.expect("SELECT 1", "1");
  }

  private static void explain(Session db) throws SQLException {
    var plan = Cells.rows(db.query("EXPLAIN PLAN FOR SELECT id FROM lake.orders"), "text");
    Check.that(plan.get(0).contains("orders"), plan);
  }

  private static void view(Session db) throws SQLException {
    db.rows("USE lake");
    db.rows("CREATE VIEW \"@ana\".cheap AS SELECT \"id\" FROM orders WHERE price < 0");
    try (var session = db.with("quoting", "BRACKET")) {
      var connection = session.connection;
      var result = connection.createStatement().executeQuery("SELECT * FROM [@ana].cheap");
      Check.equal(List.of("1"), Cells.rows(result));
      var listed = connection.getMetaData().getTables(null, "@ana", null, new String[] {"VIEW"});
      Check.equal(List.of("cheap"), Cells.rows(listed, "TABLE_NAME"));
    } finally {
      db.rows("DROP VIEW \"@ana\".cheap");
    }
  }

  /** The drivers return at the first batch, and may cancel when the statement closes. */
  private static void writes(Session db) throws SQLException {
    update(db, "CREATE TABLE $scratch.written AS SELECT * FROM lake.orders");
    for (int copies = 2; copies <= 10; copies++) {
      update(db, "INSERT INTO $scratch.written SELECT * FROM lake.orders");
      db.expect("SELECT COUNT(*) / 4 FROM $scratch.written", String.valueOf(copies));
    }
    Check.equal(
        db.rows("SELECT * FROM lake.orders ORDER BY id"),
        db.rows("SELECT DISTINCT * FROM $scratch.written ORDER BY id"));
    update(db, "DROP TABLE $scratch.written");
    db.expectFailure("SELECT * FROM $scratch.written", "written");
  }

  private static void updateCounts(Session db) throws SQLException {
    update(db, "ALTER SESSION SET `exec.query.return_result_set_for_ddl` = false");
    Check.equal(4, update(db, "CREATE TABLE $scratch.counted AS SELECT id FROM lake.orders"));
    Check.equal(2, update(db, "INSERT INTO $scratch.counted VALUES (5), (6)"));
    // A count would make the driver's PreparedStatement throw.
    var prepared = db.prepare("INSERT INTO $scratch.counted VALUES (7)");
    Check.equal(List.of("1"), Cells.rows(prepared.executeQuery()));
    db.expect("SELECT COUNT(*) FROM $scratch.counted", "7");
    Check.equal(0, update(db, "DROP TABLE $scratch.counted"));
  }

  private static void batches(Session db) throws SQLException {
    update(db, "CREATE TABLE $scratch.batched AS SELECT id FROM lake.orders");
    Check.equal(2, update(db, "INSERT INTO $scratch.batched VALUES (5), (6)"));
    var insert = db.prepare("INSERT INTO $scratch.batched VALUES (?)");
    for (int id = 7; id <= 9; id++) {
      insert.setInt(1, id);
      insert.addBatch();
    }
    insert.executeBatch();
    db.expect("SELECT COUNT(*), SUM(id) FROM $scratch.batched", "9|45");
    update(db, "DROP TABLE $scratch.batched");
  }

  private static void maxRows(Session db) throws SQLException {
    String sql = "SELECT id FROM lake.orders ORDER BY id DESC";
    // The driver sets the limit by SQL with back-ticks, whatever the quoting.
    try (var quoted = db.with("quoting_identifiers", "\"")) {
      for (Session session : List.of(db, quoted)) {
        var statement = session.statement();
        statement.setMaxRows(2);
        Check.equal(List.of("4", "3"), Cells.rows(statement.executeQuery(sql)));
        statement.setMaxRows(0);
        Check.equal(4, Cells.rows(statement.executeQuery(sql)).size());
      }
    }
  }

  private static void jodaFormats(Session db) throws SQLException {
    db.expect(
        "SELECT TO_CHAR(shipped, 'yyyy-MM-dd HH:mm:ss') FROM lake.orders WHERE id = 2",
        "2024-03-10 12:30:45");
  }

  private static void preparedQuery(Session db) throws SQLException {
    var prepared = db.prepare("SELECT customer FROM lake.orders WHERE id = 1");
    for (int run = 0; run < 5; run++) {
      Check.equal(List.of("Ada"), Cells.rows(prepared.executeQuery()));
    }
  }

  private static void preparedCommands(Session db) throws SQLException {
    var use = db.prepare("USE lake");
    Check.equal(List.of("ok", "summary"), Cells.labels(use.getMetaData()));
    db.expectFailure("SELECT * FROM orders", "orders");
    Check.equal(List.of("true"), Cells.rows(use.executeQuery(), "ok"));
    db.expect("SELECT COUNT(*) FROM orders", "4");
    for (String sql :
        List.of("SHOW TABLES", "SHOW SCHEMAS", "DESCRIBE orders", "EXPLAIN PLAN FOR SELECT 1")) {
      Check.equal(db.rows(sql), Cells.rows(db.prepare(sql).executeQuery()));
    }
  }

  private static void preparingDisabled(Session db) throws SQLException {
    try (var plain = db.with("server.preparedstatement.disabled", "true")) {
      Check.equal(List.of("1"), Cells.rows(plain.prepare("SELECT 1").executeQuery()));
    }
  }

  private static int update(Session db, String sql) throws SQLException {
    try (var statement = db.statement()) {
      return statement.executeUpdate(sql);
    }
  }
}
