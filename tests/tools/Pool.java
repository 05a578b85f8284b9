import com.zaxxer.hikari.HikariConfig;
import com.zaxxer.hikari.HikariDataSource;
import java.sql.SQLException;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;

/** Has 16 threads count a table 400 times through a pool of 4, and prints the total. */
final class Pool {
  private Pool() {}

  public static void main(String[] args) throws Exception {
    var config = new HikariConfig();
    config.setJdbcUrl(args[0]);
    config.setUsername(args[1]);
    config.setPassword(args[2]);
    config.setMaximumPoolSize(4);
    long total = 0;
    var threads = Executors.newFixedThreadPool(16);
    try (var pool = new HikariDataSource(config)) {
      Callable<Long> count = () -> count(pool);
      for (var counted : threads.invokeAll(Collections.nCopies(400, count))) {
        total += counted.get();
      }
    } finally {
      threads.shutdown();
    }
    System.out.println(total);
  }

  private static long count(HikariDataSource pool) throws SQLException {
    try (var connection = pool.getConnection();
        var statement = connection.prepareStatement("SELECT COUNT(*) FROM lake.orders");
        var result = statement.executeQuery()) {
      result.next();
      return result.getLong(1);
    }
  }
}
