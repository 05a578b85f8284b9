import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.List;
import java.util.Map;

/** A connection. Cases quote names with {@code "}, which it turns into the driver's own quote. */
final class Session implements AutoCloseable {
  final JdbcDriver driver;
  final Server server;
  final Connection connection;

  Session(JdbcDriver driver, Server server) throws SQLException {
    this(driver, server, Map.of());
  }

  private Session(JdbcDriver driver, Server server, Map<String, String> properties)
      throws SQLException {
    this.driver = driver;
    this.server = server;
    this.connection = driver.connect(server, properties);
  }

  /** Opens another connection, with these properties. */
  Session with(Map<String, String> properties) throws SQLException {
    return new Session(driver, server, properties);
  }

  Session with(String key, String value) throws SQLException {
    return with(Map.of(key, value));
  }

  Statement statement() throws SQLException {
    return connection.createStatement();
  }

  PreparedStatement prepare(String sql) throws SQLException {
    return connection.prepareStatement(quoted(sql));
  }

  /** Its statement closes with the connection. */
  ResultSet query(String sql) throws SQLException {
    return statement().executeQuery(quoted(sql));
  }

  List<String> rows(String sql) throws SQLException {
    try (var statement = statement()) {
      return Cells.rows(statement.executeQuery(quoted(sql)));
    }
  }

  void expect(String sql, String... rows) throws SQLException {
    Check.equal(List.of(rows), rows(sql));
  }

  void expectFailure(String sql, String... words) {
    Check.fails(() -> rows(sql), words);
  }

  /** Repeats a query until it gives {@code rows}, and returns only then. */
  void await(String sql, String... rows) throws SQLException, InterruptedException {
    while (!rows(sql).equals(List.of(rows))) {
      Thread.sleep(10);
    }
  }

  private String quoted(String sql) {
    return sql.replace("\"", driver.family().quote);
  }

  @Override
  public void close() throws SQLException {
    try {
      connection.close();
    } catch (SQLException | IllegalStateException failure) {
      // The Flight driver never frees the vectors of parameters, nor of results left open.
      if (driver.family() != Family.FLIGHT
          || !(failure + " " + failure.getCause()).contains("Memory was leaked")) {
        throw failure;
      }
    }
  }
}
