import java.math.BigDecimal;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Time;
import java.sql.Timestamp;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalTime;
import java.time.Period;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;

/** Reads results as text that loses nothing, and is the same for all families. */
final class Cells {
  private Cells() {}

  static List<String> rows(ResultSet result) throws SQLException {
    return rows(result, labels(result.getMetaData()).toArray(String[]::new));
  }

  /** Each row as the cells of these columns, joined by {@code |}. */
  static List<String> rows(ResultSet result, String... labels) throws SQLException {
    var rows = new ArrayList<String>();
    while (result.next()) {
      var row = new StringJoiner("|");
      for (String label : labels) {
        row.add(text(result, result.findColumn(label)));
      }
      rows.add(row.toString());
    }
    return rows;
  }

  static List<String> labels(ResultSetMetaData columns) throws SQLException {
    var labels = new ArrayList<String>();
    for (int column = 1; column <= columns.getColumnCount(); column++) {
      labels.add(columns.getColumnLabel(column));
    }
    // The Flight driver lists the columns of a statement twice until it has a row.
    var half = labels.subList(0, labels.size() / 2);
    boolean isFlights = columns.getClass().getName().contains("arrow.driver");
    return isFlights && half.equals(labels.subList(half.size(), labels.size())) ? half : labels;
  }

  static String text(ResultSet result, int column) throws SQLException {
    Object value = result.getObject(column);
    Check.equal(value == null, result.wasNull());
    if (value == null) {
      return "NULL";
    } else if (value instanceof BigDecimal decimal) {
      return decimal.toPlainString();
    } else if (value instanceof byte[] bytes) {
      return HexFormat.of().formatHex(bytes);
    } else if (value instanceof Timestamp timestamp) {
      return timestamp.toLocalDateTime().toString();
    } else if (value instanceof Time time) {
      return LocalTime.ofInstant(Instant.ofEpochMilli(time.getTime()), ZoneOffset.UTC).toString();
    } else if (value instanceof Period period) {
      return period.normalized().toString();
    } else if (value instanceof List || value instanceof Map) {
      return result.getString(column).replaceAll("\\s", "");
    }
    return switch (result.getMetaData().getColumnTypeName(column)) {
      case "INTERVAL YEAR TO MONTH" -> months(value.toString());
      case "INTERVAL DAY TO SECOND" -> duration(value.toString());
      case "FLOAT" -> String.valueOf(((Number) value).floatValue());
      default -> value.toString();
    };
  }

  /** From Dremio's {@code +001-02} or Drill's {@code P1Y2M}. */
  private static String months(String text) {
    String iso = text.replaceAll("([+-])(\\d+)-(\\d+)", "$1P$2Y$3M").replace("PT0S", "P0M");
    return Period.parse(iso).normalized().toString();
  }

  /** From Dremio's {@code +001 02:03:04.005} or Drill's {@code P1DT7384.005S}. */
  private static String duration(String text) {
    String iso = text.replaceAll("([+-])(\\d+) (\\d+):(\\d+):(.+)", "$1P$2DT$3H$4M$5S");
    return Duration.parse(iso).toString();
  }
}
