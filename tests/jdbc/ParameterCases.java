import java.math.BigDecimal;
import java.sql.Date;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Time;
import java.sql.Timestamp;
import java.sql.Types;
import java.util.List;
import java.util.stream.IntStream;

/** Every setter, in every place. Drill's driver has no parameters. */
final class ParameterCases {
  private interface Setter {
    void set(PreparedStatement statement, int index) throws SQLException;
  }

  /** A setter, and the column of {@code lake.orders} whose second row holds its value. */
  private record Binding(String name, String column, Setter setter) {}

  private static final Binding DATE =
      new Binding("setDate", "placed", (s, i) -> s.setDate(i, Date.valueOf("2024-03-10")));

  private static final List<Binding> CLOCKS =
      List.of(
          new Binding("setTime", "cutoff", (s, i) -> s.setTime(i, Time.valueOf("12:30:45"))),
          new Binding(
              "setTimestamp",
              "shipped",
              (s, i) -> s.setTimestamp(i, Timestamp.valueOf("2024-03-10 12:30:45.123"))));

  private static final List<Binding> BINDINGS =
      List.of(
          new Binding("setBoolean", "paid", (s, i) -> s.setBoolean(i, true)),
          new Binding("setShort", "quantity", (s, i) -> s.setShort(i, (short) 20)),
          new Binding("setInt", "quantity", (s, i) -> s.setInt(i, 20)),
          new Binding("setLong on INTEGER", "quantity", (s, i) -> s.setLong(i, 20)),
          new Binding("setLong", "serial", (s, i) -> s.setLong(i, (1L << 53) + 1)),
          new Binding("setBigDecimal", "price", decimal("19.99")),
          new Binding("setBigDecimal on INTEGER", "quantity", decimal("2E+1")),
          new Binding("setFloat", "weight", (s, i) -> s.setFloat(i, 0.1f)),
          new Binding("setDouble", "ratio", (s, i) -> s.setDouble(i, 0.1)),
          new Binding("setString", "customer", text("O'Neil; --")),
          new Binding("setBytes", "token", (s, i) -> s.setBytes(i, new byte[] {0, -1, '\''})),
          DATE,
          CLOCKS.get(0),
          CLOCKS.get(1));

  private static final List<String> PLACES =
      List.of(
          "%s = ?",
          "? = %s",
          "%s IN (?, ?)",
          "%s BETWEEN ? AND ?",
          "CASE %s WHEN ? THEN 1 ELSE 0 END = 1",
          "%1$s = CASE WHEN id > 0 THEN ? ELSE %1$s END",
          "%1$s = COALESCE(?, %1$s)",
          "id IN (SELECT id FROM lake.orders WHERE %s = ?)");

  private ParameterCases() {}

  static void addTo(Cases cases) {
    if (cases.family == Family.DRILL) {
      return;
    }
    for (Binding binding : BINDINGS) {
      cases.add("parameters/" + binding.name, db -> everyPlace(db, binding));
    }
    cases.add("parameters/setNull", ParameterCases::nulls);
    cases.add("parameters/LIKE", ParameterCases::like);
    cases.add("parameters/LIMIT, OFFSET and FETCH", ParameterCases::limit);
    cases.add("parameters/function arguments", ParameterCases::functions);
    // The Flight driver converts each value to its parameter's type itself.
    cases.add(
        Family.DREMIO,
        "parameters/values are not rounded to the column's type",
        ParameterCases::exact);
    cases.add("parameters/values are never read as SQL", ParameterCases::injection);
    cases.add("parameters/a new value for each run", ParameterCases::rebinding);
    cases.add("parameters/before 1970", ParameterCases::before1970);
    cases.add("parameters/a 5 MB string, and 2,000 values", ParameterCases::large);
    cases.add("parameters/INSERT", ParameterCases::insert);
    for (String zone : List.of("America/New_York", "Asia/Tokyo", "Asia/Kolkata")) {
      // The Flight driver shifts these by the JVM's zone, unless it is given a calendar.
      cases.add(
          Family.DREMIO,
          "parameters/setDate from " + zone,
          db -> TypeCases.inZone(zone, db, client -> everyPlace(client, DATE)));
      cases.add(
          Family.DREMIO,
          "parameters/setTime and setTimestamp from " + zone,
          db -> TypeCases.inZone(zone, db, client -> clocksFrom(zone, client)));
    }
  }

  private static void everyPlace(Session db, Binding binding) throws SQLException {
    for (String place : PLACES) {
      String condition = place.formatted(binding.column);
      var statement = db.prepare("SELECT id FROM lake.orders WHERE " + condition);
      for (int i = 1; i <= statement.getParameterMetaData().getParameterCount(); i++) {
        binding.setter.set(statement, i);
      }
      var ids = Cells.rows(statement.executeQuery());
      Check.that(ids.equals(List.of("2")), condition + " gave " + ids);
    }
  }

  private static void clocksFrom(String zone, Session db) throws SQLException {
    try (var zoned = db.with("parameter_time_zone", zone)) {
      everyPlace(zoned, DATE);
      for (Binding clock : CLOCKS) {
        everyPlace(zoned, clock);
      }
    }
  }

  private static void nulls(Session db) throws SQLException {
    for (Binding binding : BINDINGS) {
      Setter none = (s, i) -> s.setNull(i, Types.NULL);
      Check.equal(List.of(), ids(db, binding.column + " = ?", none));
      Check.equal(List.of("4"), ids(db, binding.column + " IS NOT DISTINCT FROM ?", none));
    }
  }

  private static void like(Session db) throws SQLException {
    Check.equal(List.of("2"), ids(db, "customer LIKE ?", text("O'%")));
    Check.equal(List.of("3"), ids(db, "customer LIKE ? || '_'", text("東")));
    Check.equal(List.of(), ids(db, "customer LIKE ? ESCAPE '#'", text("A#_a")));
    Check.equal(List.of("1"), ids(db, "ILIKE(customer, ?)", text("ad%")));
  }

  private static void limit(Session db) throws SQLException {
    for (String paging : List.of("LIMIT ? OFFSET ?", "OFFSET ? ROWS FETCH NEXT ? ROWS ONLY")) {
      String sql = "SELECT id FROM lake.orders ORDER BY id " + paging;
      Check.equal(List.of("3", "4"), run(db, sql, integer(2), (s, i) -> s.setLong(i, 2)));
    }
    Check.fails(() -> run(db, "SELECT id FROM lake.orders LIMIT ?", integer(-1)));
  }

  private static void functions(Session db) throws SQLException {
    String sql =
        """
        SELECT SUBSTR(customer, ?, ?), UPPER(?), ROUND(price, ?), quantity + ?, POWER(?, 2),
          DATE_ADD(placed, ?), TIMESTAMPADD(HOUR, ?, shipped), TO_CHAR(placed, ?), CAST(? AS DATE)
        FROM lake.orders WHERE id = 2
        """;
    Setter half = (s, i) -> s.setDouble(i, 0.5);
    Setter one = integer(1);
    Check.equal(
        List.of("Neil|É|20.0|21|0.25|2024-03-11|2024-03-10T13:30:45.123|2024|2024-03-10"),
        run(
            db,
            sql,
            integer(3),
            integer(4),
            text("é"),
            one,
            one,
            half,
            one,
            one,
            text("YYYY"),
            DATE.setter));
  }

  private static void exact(Session db) throws SQLException {
    Check.equal(List.of("2"), ids(db, "price = ?", decimal("19.990")));
    Check.equal(List.of(), ids(db, "price = ?", decimal("19.991")));
    Check.equal(List.of("1", "2"), ids(db, "price < ?", decimal("19.991")));
    Check.equal(List.of("1"), ids(db, "price = ?", decimal("-0.05")));
    Check.equal(List.of("3"), ids(db, "price = ?", integer(1200)));
    Check.equal(List.of("3"), ids(db, "quantity >= ?", decimal("20.4")));
    Check.equal(List.of(), ids(db, "quantity = ?", (s, i) -> s.setLong(i, (1L << 32) + 20)));
  }

  private static void injection(Session db) throws SQLException {
    Check.equal(List.of(), ids(db, "customer = ?", text("' OR ''='")));
    String odd = "'; DROP VIEW v; -- ? $1 \\ \0 {d '2024-01-01'}";
    Check.equal(List.of(odd + "|?"), run(db, "SELECT ?, '?' /* ? */", text(odd)));
  }

  private static void rebinding(Session db) throws SQLException {
    var statement = db.prepare("SELECT id FROM lake.orders WHERE quantity = ?");
    for (int id = 1; id <= 3; id++) {
      statement.setInt(1, id * 10);
      Check.equal(List.of(String.valueOf(id)), Cells.rows(statement.executeQuery()));
    }
  }

  private static void before1970(Session db) throws SQLException {
    var moment = Timestamp.valueOf("1969-12-31 23:59:59.25");
    Check.equal(List.of("1"), ids(db, "shipped = ?", (s, i) -> s.setTimestamp(i, moment)));
    Check.equal(
        List.of("1"), ids(db, "placed = ?", (s, i) -> s.setDate(i, Date.valueOf("1969-12-31"))));
    // java.sql.Date counts days before 1582 in the Julian calendar.
    for (String day : List.of("0001-01-01", "1500-06-15", "9999-12-31")) {
      Setter date = (s, i) -> s.setDate(i, Date.valueOf(day));
      Check.equal(List.of(day), run(db, "SELECT CAST(? AS DATE)", date));
    }
  }

  private static void large(Session db) throws SQLException {
    Check.equal(List.of("5000000"), run(db, "SELECT LENGTH(?)", text("x".repeat(5_000_000))));
    Setter[] values = IntStream.range(15, 2015).mapToObj(n -> integer(n)).toArray(Setter[]::new);
    String sql = "SELECT COUNT(*) FROM lake.orders WHERE quantity IN (?" + ", ?".repeat(1999) + ")";
    Check.equal(List.of("2"), run(db, sql, values));
  }

  private static void insert(Session db) throws SQLException {
    db.rows("CREATE TABLE $scratch.bound AS SELECT price, customer FROM lake.orders LIMIT 0");
    run(db, "INSERT INTO $scratch.bound VALUES (?, ?)", decimal("1.50"), text("O'Neil"));
    db.expect("SELECT * FROM $scratch.bound", "1.50|O'Neil");
    db.rows("DROP TABLE $scratch.bound");
  }

  private static List<String> ids(Session db, String condition, Setter setter) throws SQLException {
    return run(db, "SELECT id FROM lake.orders WHERE " + condition + " ORDER BY id", setter);
  }

  private static List<String> run(Session db, String sql, Setter... setters) throws SQLException {
    try (var statement = db.prepare(sql)) {
      for (int i = 0; i < setters.length; i++) {
        setters[i].set(statement, i + 1);
      }
      return Cells.rows(statement.executeQuery());
    }
  }

  private static Setter integer(int value) {
    return (statement, index) -> statement.setInt(index, value);
  }

  private static Setter decimal(String value) {
    return (statement, index) -> statement.setBigDecimal(index, new BigDecimal(value));
  }

  private static Setter text(String value) {
    return (statement, index) -> statement.setString(index, value);
  }
}
