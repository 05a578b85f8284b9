import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Types;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.Stream;

/**
 * Makes and times JDBC calls for {@code engines.py}, so that no clock includes Python.
 *
 * <p>A request is a line: a verb, then one script for each connection that is to run at once. A
 * script is URL-encoded arguments joined by commas. The reply is {@code ok} and one word for each
 * row or timing, or {@code error} and a message.
 */
final class Client {
  /** Ample for a whole result to reach the driver, so that only its getters are left to time. */
  private static final long ARRIVAL_MILLIS = 1500;

  private final List<Connection> connections = new ArrayList<>();
  private final ExecutorService threads = Executors.newCachedThreadPool();
  private final String[] login;

  /** Keeps the JIT from dropping the getters. */
  private int checksum;

  private Client(String[] login) {
    this.login = login;
  }

  public static void main(String[] login) throws Exception {
    var client = new Client(login);
    var requests = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String request; (request = requests.readLine()) != null; ) {
      try {
        System.out.println("ok " + client.answer(List.of(request.split(" "))));
      } catch (Exception failure) {
        System.out.println("error " + URLEncoder.encode(failure.toString(), UTF_8));
      }
    }
    System.exit(0);
  }

  private String answer(List<String> words) throws Exception {
    String verb = words.get(0);
    var scripts = new ArrayList<Callable<String>>();
    for (String script : words.subList(1, words.size())) {
      if (connections.size() == scripts.size()) {
        connections.add(DriverManager.getConnection(login[0], login[1], login[2]));
      }
      Connection connection = connections.get(scripts.size());
      var arguments = Stream.of(script.split(",")).map(a -> URLDecoder.decode(a, UTF_8)).toList();
      scripts.add(
          () ->
              verb.equals("rows")
                  ? rows(connection, arguments.get(0))
                  : timings(connection, verb, arguments));
    }
    var reply = new StringJoiner(" ");
    for (var finished : threads.invokeAll(scripts)) {
      reply.add(finished.get());
    }
    return reply.toString();
  }

  /** Each cell comes after a comma, and a null is {@code !}. */
  private static String rows(Connection connection, String sql) throws SQLException {
    try (var statement = connection.createStatement()) {
      var result = statement.executeQuery(sql);
      int columns = result.getMetaData().getColumnCount();
      var reply = new StringBuilder();
      while (result.next()) {
        reply.append(' ');
        for (int column = 1; column <= columns; column++) {
          String cell = result.getString(column);
          reply.append(',').append(cell == null ? "!" : URLEncoder.encode(cell, UTF_8));
        }
      }
      return reply.toString();
    }
  }

  private String timings(Connection connection, String verb, List<String> arguments)
      throws SQLException, InterruptedException {
    var reply = new StringJoiner(" ");
    for (String argument : arguments) {
      reply.add(timing(connection, verb, argument));
    }
    return reply.toString();
  }

  /** Returns {@code rows,nanoseconds}. */
  private String timing(Connection connection, String verb, String argument)
      throws SQLException, InterruptedException {
    long start = System.nanoTime();
    long rows;
    try (var statement = connection.createStatement();
        var result =
            switch (verb) {
              case "query", "getters" -> statement.executeQuery(argument);
              case "tables" -> connection.getMetaData().getTables(null, argument, "%", null);
              case "columns" -> {
                String[] table = argument.split("/");
                yield connection.getMetaData().getColumns(null, table[0], table[1], "%");
              }
              default -> throw new IllegalArgumentException(verb);
            }) {
      if (verb.equals("getters")) {
        Thread.sleep(ARRIVAL_MILLIS);
        start = System.nanoTime();
      }
      rows = read(result);
    }
    long nanoseconds = System.nanoTime() - start;
    return rows + "," + nanoseconds;
  }

  /** Reads every cell through the getter of its type. */
  private long read(ResultSet result) throws SQLException {
    int[] types = new int[result.getMetaData().getColumnCount()];
    for (int at = 0; at < types.length; at++) {
      types[at] = result.getMetaData().getColumnType(at + 1);
    }
    long rows = 0;
    int sum = 0;
    for (; result.next(); rows++) {
      for (int column = 1; column <= types.length; column++) {
        sum +=
            switch (types[column - 1]) {
              case Types.INTEGER -> result.getInt(column);
              case Types.BIGINT -> (int) result.getLong(column);
              case Types.DOUBLE -> (int) result.getDouble(column);
              case Types.DECIMAL -> result.getBigDecimal(column) == null ? 0 : 1;
              case Types.DATE -> result.getDate(column) == null ? 0 : 1;
              default -> result.getString(column) == null ? 0 : 1;
            };
      }
    }
    checksum += sum;
    return rows;
  }
}
