import java.io.IOException;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Timestamp;
import java.sql.Types;
import java.time.LocalDateTime;
import java.util.List;
import java.util.TimeZone;

/** Every type that a file or an expression can produce arrives exactly, or fails by name. */
final class TypeCases {
  /** A column of {@code lake.all_types}, as {@code fixtures.py} describes it. */
  private record Column(String name, String type, List<String> cells) {
    static Column parse(String line) {
      var fields = List.of(line.split("\t", -1));
      return new Column(fields.get(0), fields.get(1), fields.subList(2, fields.size()));
    }

    String select() {
      return "SELECT \"" + name + "\" FROM lake.all_types ORDER BY n";
    }
  }

  private TypeCases() {}

  static void addTo(Cases cases, List<String> descriptions) {
    var columns = descriptions.stream().map(Column::parse).toList();
    for (Column column : columns) {
      cases.add(
          "types/" + column.name,
          db -> {
            Check.equal(column.cells, db.rows(column.select()));
            metadataAgrees(db, column);
          });
    }
    cases.add("types/all at once, over many batches", db -> manyBatches(db, columns));
    cases.add("types/all at once, with no rows", db -> noRows(db, columns));
    if (!cases.transport.isTls()) {
      for (var format : Relay.Format.values()) {
        cases.add(Family.DREMIO, "types/in " + format, db -> olderFormat(db, format, columns));
      }
    }
    for (String unfit : List.of("year_10000", "year_0", "digits_50")) {
      cases.add(
          "types/" + unfit + " fails by name",
          db -> db.expectFailure("SELECT " + unfit + " FROM lake.unfit", unfit));
    }
    cases.query(
        "types/INT96 timestamps",
        "SELECT t FROM lake.int96 ORDER BY t",
        "0001-01-01T00:00",
        "9999-12-31T23:59:59.999");
    cases.query(
        "types/interval literals",
        """
        SELECT INTERVAL '1-2' YEAR TO MONTH, INTERVAL '-14' MONTH, CAST(NULL AS INTERVAL YEAR),
          INTERVAL '1 02:03:04.005' DAY TO SECOND, DATE '2024-03-01' - DATE '2024-03-10'
        """,
        "P1Y2M|P-1Y-2M|NULL|PT26H3M4.005S|PT-216H");
    cases.add("types/expressions have Dremio's types", TypeCases::expressionTypes);
    cases.add("types/decimals through every numeric getter", TypeCases::decimalGetters);
    cases.add("types/an empty result with a bare NULL", TypeCases::bareNull);
    cases.add("types/text and labels beyond ASCII", TypeCases::unicode);
    cases.add("types/a 5 MB string", TypeCases::longString);
    cases.add("types/2,000 columns", TypeCases::wideTable);
    for (String zone : List.of("America/New_York", "Asia/Tokyo")) {
      cases.add("types/wall clocks in " + zone, db -> inZone(zone, db, TypeCases::wallClocks));
    }
  }

  /** Runs {@code body} as a client in {@code zone}. */
  static void inZone(String zone, Session db, Cases.Body body) throws Exception {
    TimeZone before = TimeZone.getDefault();
    TimeZone.setDefault(TimeZone.getTimeZone(zone));
    try {
      body.run(db);
    } finally {
      TimeZone.setDefault(before);
    }
  }

  private static void metadataAgrees(Session db, Column column) throws SQLException {
    var prepared = db.prepare(column.select()).getMetaData();
    var result = db.query(column.select()).getMetaData();
    ResultSet listed =
        db.connection.getMetaData().getColumns(null, "lake", "all_types", column.name);
    Check.that(listed.next(), "getColumns does not list it");
    Check.equal(typeInResult(db, column), prepared.getColumnTypeName(1));
    Check.equal(typeInResult(db, column), result.getColumnTypeName(1));
    Check.equal(result.getColumnType(1), prepared.getColumnType(1));
    // As in Dremio, the catalog's word for a struct is ROW.
    Check.equal(column.type.replace("STRUCT", "ROW"), listed.getString("TYPE_NAME"));
    // The drivers turn the name ARRAY into Types.ARRAY there, and into Types.OTHER in a result.
    int code = column.type.equals("ARRAY") ? Types.ARRAY : result.getColumnType(1);
    Check.equal(code, listed.getInt("DATA_TYPE"));
    if (result.getColumnType(1) == Types.DECIMAL) {
      var digits = List.of(listed.getInt("COLUMN_SIZE"), listed.getInt("DECIMAL_DIGITS"));
      Check.equal(digits, List.of(prepared.getPrecision(1), prepared.getScale(1)));
      Check.equal(digits, List.of(result.getPrecision(1), result.getScale(1)));
    }
  }

  /** The Flight driver names a result's types itself. */
  private static String typeInResult(Session db, Column column) {
    if (db.driver.family() != Family.FLIGHT) {
      return column.type;
    }
    return switch (column.type) {
      case "CHARACTER VARYING" -> "VARCHAR";
      case "BINARY VARYING" -> "VARBINARY";
      case "INTERVAL DAY TO SECOND", "STRUCT", "MAP" -> "JAVA_OBJECT";
      default -> column.type;
    };
  }

  private static void manyBatches(Session db, List<Column> columns) throws SQLException {
    var result = db.query("SELECT t.* FROM lake.all_types t, TABLE(generate_series(1, 751))");
    int rows = 0;
    for (; result.next(); rows++) {
      int n = result.getInt(1);
      for (int at = 0; at < columns.size(); at++) {
        Check.equal(columns.get(at).cells.get(n), Cells.text(result, at + 2));
        Check.equal(result.wasNull(), result.getString(at + 2) == null);
      }
    }
    Check.equal(751 * columns.get(0).cells.size(), rows);
  }

  private static void noRows(Session db, List<Column> columns) throws SQLException {
    var result = db.query("SELECT * FROM lake.all_types WHERE n < 0");
    Check.that(!result.next(), "a row came");
    for (int at = 0; at < columns.size(); at++) {
      Check.equal(
          typeInResult(db, columns.get(at)), result.getMetaData().getColumnTypeName(at + 2));
    }
  }

  private static void olderFormat(Session db, Relay.Format format, List<Column> columns)
      throws IOException, SQLException {
    try (var relay = new Relay(db.server, format);
        var older = new Session(db.driver, relay.server)) {
      // These formats have no MAP, and send a list of its entries.
      var known =
          columns.stream()
              .map(c -> new Column(c.name, c.type.replace("MAP", "ARRAY"), c.cells))
              .toList();
      noRows(older, known);
      manyBatches(older, known);
      // In DREMIO_0_9 this driver loads batches on its socket's thread, so the one that announces
      // a failure ends the connection. Only the relay can put it in that format.
      if (format == Relay.Format.DREMIO_1_4) {
        StreamCases.lateFailure(older);
      }
    }
  }

  private static void expressionTypes(Session db) throws SQLException {
    String sql =
        """
        SELECT 1, 3000000000, 2.50, 1e0, COUNT(*), AVG(price), SUM(price), RANK() OVER (ORDER BY 1),
          EXTRACT(DOW FROM MAX(placed)), DATE_TRUNC('MONTH', MAX(placed)), NOW(), CURRENT_TIME
        FROM lake.orders
        """;
    String types =
        "INTEGER BIGINT DECIMAL DOUBLE BIGINT DOUBLE DECIMAL BIGINT BIGINT DATE TIMESTAMP TIME";
    for (ResultSetMetaData columns :
        List.of(db.prepare(sql).getMetaData(), db.query(sql).getMetaData())) {
      int column = 0;
      for (String type : types.split(" ")) {
        Check.equal(type, columns.getColumnTypeName(++column));
      }
    }
  }

  private static void decimalGetters(Session db) throws SQLException {
    var result = db.query("SELECT price FROM lake.orders WHERE id = 2");
    result.next();
    Check.equal(19.99, result.getDouble(1));
    Check.equal(19.99f, result.getFloat(1));
    Check.equal(19L, result.getLong(1));
    Check.equal("19.99", result.getString(1));
  }

  private static void bareNull(Session db) throws SQLException {
    db.expect("SELECT NULL", "NULL");
    var result = db.query("SELECT NULL AS nothing, id FROM lake.orders WHERE id < 0");
    Check.equal(List.of("nothing", "id"), Cells.labels(result.getMetaData()));
    Check.equal(Types.INTEGER, result.getMetaData().getColumnType(1));
    Check.that(!result.next(), "a row came");
  }

  private static void unicode(Session db) throws SQLException {
    Check.equal(List.of("東京🙂"), Cells.rows(db.query("SELECT '東京🙂' AS \"größe\""), "größe"));
  }

  private static void longString(Session db) throws SQLException {
    var rows = db.rows("SELECT REPEAT('größ', 1000000) FROM lake.orders WHERE id < 3");
    String text = "größ".repeat(1_000_000);
    Check.that(rows.equals(List.of(text, text)), "the text changed on its way");
  }

  private static void wideTable(Session db) throws SQLException {
    String sql = "SELECT * FROM lake.wide WHERE c0 = 0";
    var result = db.query(sql);
    result.next();
    for (int n = 0; n < 2000; n++) {
      Check.equal(n, result.getInt("c" + n));
    }
    Check.equal(2000, db.prepare(sql).getMetaData().getColumnCount());
    var listed = db.connection.getMetaData().getColumns(null, "lake", "wide", null);
    Check.equal(Cells.labels(result.getMetaData()), Cells.rows(listed, "COLUMN_NAME"));
  }

  private static void wallClocks(Session db) throws SQLException {
    var result = db.query("SELECT placed, cutoff, shipped FROM lake.orders WHERE id = 2");
    result.next();
    Check.equal("2024-03-10", result.getDate(1).toString());
    // The other drivers take a TIME for an instant in UTC, and so show it in the JVM's zone.
    Object clock = db.driver.family() != Family.DREMIO ? Cells.text(result, 2) : result.getTime(2);
    Check.equal("12:30:45", clock.toString());
    // The Flight driver's getTimestamp adds the JVM's offset.
    Object moment =
        db.driver.family() == Family.FLIGHT
            ? Timestamp.valueOf(result.getObject(3, LocalDateTime.class))
            : result.getTimestamp(3);
    Check.equal("2024-03-10 12:30:45.123", moment.toString());
  }
}
