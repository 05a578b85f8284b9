import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicBoolean;

/** Long results, and each way in which one can end early. */
final class StreamCases {
  private static final long ENDLESS = 1_000_000_000_000L;

  /** More rows than the socket and a driver's queue of 100 batches can hold. */
  private static final long BEYOND_BUFFERS = 10_000_000;

  /** Gives no row for hours. */
  private static final String SLOW = "SELECT SUM(MOD(value, 7)) FROM " + series(ENDLESS);

  private static final String LIVE_SERIES =
      "SELECT status FROM sys.jobs WHERE query LIKE '%generate' || '_series%'"
          + " AND status NOT IN ('COMPLETED', 'CANCELED', 'FAILED')";

  private StreamCases() {}

  static void addTo(Cases cases) {
    // These hunt for races in the drivers, which need no second hunt over TLS.
    int share = cases.transport.isTls() ? 30 : 1;
    repeat(cases, 200 / share, "failures after the first batch", StreamCases::lateFailure);
    repeat(cases, 30 / share, "whole reads of 5 million rows", db -> readSeries(db, 5_000_000));
    repeat(cases, 500 / share, "rounds of big query, cancel, SELECT 1", StreamCases::cancelRound);
    cases.add("streams/a reader that stops for a while loses no row", StreamCases::stalledReader);
    cases.add("streams/cancel before the first row", StreamCases::cancelWhileWaiting);
    cases.add("streams/setQueryTimeout", StreamCases::timeout);
    cases.add("streams/closing a result cancels its query", StreamCases::closeResult);
    // The Flight driver keeps its socket for as long as a result is open.
    cases.addExcept(
        Family.FLIGHT,
        "streams/closing a connection cancels its queries",
        StreamCases::closeConnection);
    cases.add("streams/an admin's cancel is an error for the reader", StreamCases::cancelByAdmin);
    cases.add("streams/start paused, then resume", StreamCases::startPaused);
    cases.add("streams/pause and resume lose no row", StreamCases::pauseMidway);
    cases.add("streams/8 threads share a connection", StreamCases::sharedConnection);
    cases.add("streams/a shutdown is an error for the reader", StreamCases::shutdown);
  }

  private static void repeat(Cases cases, int rounds, String name, Cases.Body round) {
    cases.add(
        "streams/" + rounds + " " + name,
        db -> {
          for (int n = 0; n < rounds; n++) {
            round.run(db);
          }
        });
  }

  /** Dremio's driver takes a plain FAILED for the end of the rows, if it is waiting for more. */
  static void lateFailure(Session db) throws SQLException {
    String sql = "SELECT value, 1 / (200000 - value) FROM " + series(200_000);
    var firstBatchCame = new AtomicBoolean();
    // The failure may overtake the batch on its way to the reader. That round does not count.
    while (!firstBatchCame.get()) {
      try (var statement = db.statement()) {
        Check.Action read =
            () -> {
              var result = statement.executeQuery(sql);
              firstBatchCame.set(true);
              drain(result);
            };
        Check.fails(read, "zero");
      }
    }
  }

  private static void readSeries(Session db, long rows) throws SQLException {
    try (var statement = db.statement()) {
      expectSeries(statement.executeQuery(selectSeries(rows)), rows);
    }
  }

  private static void stalledReader(Session db) throws Exception {
    var result = db.query(selectSeries(BEYOND_BUFFERS));
    Thread.sleep(3000);
    try (var other = db.with(Map.of())) {
      other.expect("SELECT COUNT(*) FROM lake.orders", "4");
    }
    expectSeries(result, BEYOND_BUFFERS);
  }

  private static void cancelRound(Session db) throws SQLException {
    try (var statement = db.statement()) {
      Check.that(statement.executeQuery(selectSeries(ENDLESS)).next(), "no row came");
      statement.cancel();
    }
    db.expect("SELECT 1", "1");
  }

  private static void cancelWhileWaiting(Session db) throws Exception {
    var statement = db.statement();
    Check.Action run = () -> statement.execute(SLOW);
    boolean throwsOnCancel = db.driver.family() == Family.FLIGHT;
    var waiting = inBackground(throwsOnCancel ? () -> Check.fails(run, "Cancel") : run);
    db.await(LIVE_SERIES, "RUNNING");
    statement.cancel();
    db.await(LIVE_SERIES);
    waiting.get();
  }

  private static void timeout(Session db) throws Exception {
    try (var statement = db.statement()) {
      statement.setQueryTimeout(1);
      var failure = Check.fails(() -> statement.executeQuery(SLOW).next());
      // Dremio has a class of its own for this, and the Flight driver wraps it.
      Check.that(failure.toString().toLowerCase().contains("sqltimeoutexception"), failure);
    }
    db.await(LIVE_SERIES);
  }

  private static void closeResult(Session db) throws Exception {
    db.query(selectSeries(ENDLESS)).close();
    db.await(LIVE_SERIES);
  }

  private static void closeConnection(Session db) throws Exception {
    try (var other = db.with(Map.of())) {
      other.query(selectSeries(ENDLESS)).next();
    }
    db.await(LIVE_SERIES);
  }

  /** The drivers take CANCELED for a whole result. */
  private static void cancelByAdmin(Session db) throws Exception {
    try (var guest = db.with("user", Server.GUEST)) {
      var result = guest.query(selectSeries(ENDLESS));
      var reading = inBackground(() -> Check.fails(() -> drain(result), "ancel"));
      db.rows("CANCEL QUERY '" + liveJob(db) + "'");
      reading.get();
    }
  }

  private static void startPaused(Session db) throws Exception {
    try (var held = db.with(Map.of());
        var guest = db.with("user", Server.GUEST)) {
      held.rows("ALTER SESSION SET \"exec.query.start_paused\" = true");
      var reading = inBackground(() -> readSeries(held, 100_000));
      db.await(LIVE_SERIES, "PAUSED");
      guest.expectFailure("RESUME QUERY '" + liveJob(db) + "'");
      Check.that(!reading.isDone(), "the query did not wait");
      db.rows("RESUME QUERY '" + liveJob(db) + "'");
      reading.get();
    }
  }

  private static void pauseMidway(Session db) throws Exception {
    try (var reader = db.with(Map.of())) {
      var result = reader.query(selectSeries(BEYOND_BUFFERS));
      db.rows("PAUSE QUERY '" + liveJob(db) + "'");
      var reading = inBackground(() -> expectSeries(result, BEYOND_BUFFERS));
      db.await(LIVE_SERIES, "PAUSED");
      db.rows("RESUME QUERY '" + liveJob(db) + "'");
      reading.get();
    }
  }

  private static void sharedConnection(Session db) throws Exception {
    var readers = new ArrayList<Future<?>>();
    for (int thread = 1; thread <= 8; thread++) {
      long rows = thread * 50_000;
      readers.add(inBackground(() -> readSeries(db, rows)));
    }
    for (var reader : readers) {
      reader.get();
    }
  }

  private static void shutdown(Session db) throws Exception {
    try (var server = Server.start(db.server.work(), db.driver.transport());
        var doomed = new Session(db.driver, server)) {
      var result = doomed.query(selectSeries(ENDLESS));
      var reading = inBackground(() -> Check.fails(() -> drain(result), "shut"));
      Check.equal(0, server.stop());
      reading.get();
    }
  }

  private static String series(long rows) {
    return "TABLE(generate_series(1, " + rows + "))";
  }

  private static String selectSeries(long rows) {
    return "SELECT value, 'row' AS tag FROM " + series(rows);
  }

  private static void expectSeries(ResultSet result, long rows) throws SQLException {
    long count = 0;
    long sum = 0;
    for (; result.next(); count++) {
      sum += result.getLong(1);
      Check.that(result.getString(2).equals("row"), "a wrong tag came");
    }
    Check.equal(rows, count);
    Check.equal(rows * (rows + 1) / 2, sum);
  }

  private static void drain(ResultSet result) throws SQLException {
    while (result.next()) {
      result.getLong(1);
    }
  }

  private static String liveJob(Session db) throws SQLException {
    return db.rows(LIVE_SERIES.replaceFirst("status", "job_id")).get(0);
  }

  private static Future<?> inBackground(Check.Action action) {
    var task =
        new FutureTask<Void>(
            () -> {
              action.run();
              return null;
            });
    new Thread(task).start();
    return task;
  }
}
