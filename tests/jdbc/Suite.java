import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.regex.Pattern;

/** Runs every case with every driver over every transport. {@code run} starts it. */
final class Suite {
  /** Drivers wait forever for an answer that never comes. This is no target for speed. */
  private static final long HANG_MINUTES = 10;

  private final Path work;
  private final Pattern only;
  private int passed;
  private int failed;

  private Suite(Path work, Pattern only) {
    this.work = work;
    this.only = only;
  }

  public static void main(String[] args) throws Exception {
    var suite = new Suite(Path.of(args[0]), Pattern.compile(args[1]));
    for (String jar : List.of(args).subList(2, args.length)) {
      for (Transport transport : Transport.values()) {
        suite.run(Path.of(jar), transport);
      }
    }
    System.out.printf("%d passed, %d failed%n", suite.passed, suite.failed);
    System.exit(suite.passed > 0 && suite.failed == 0 ? 0 : 1);
  }

  private void run(Path jar, Transport transport) throws Exception {
    var driver = JdbcDriver.load(jar, transport);
    if (driver.family() == Family.FLIGHT && transport == Transport.TLS_12) {
      // It has no setting for the version, and picks 1.3.
      return;
    }
    var cases = new Cases(driver.family(), transport);
    ConnectionCases.addTo(cases);
    TypeCases.addTo(cases, Files.readAllLines(work.resolve(driver.family() + ".tsv")));
    MetadataCases.addTo(cases);
    StatementCases.addTo(cases);
    ParameterCases.addTo(cases);
    StreamCases.addTo(cases);
    ToolCases.addTo(cases);

    String prefix = jar.getFileName() + " " + transport.label + " ";
    cases.byName.keySet().removeIf(name -> !only.matcher(prefix + name).find());
    if (cases.byName.isEmpty()) {
      return;
    }
    try (var server = Server.start(work, transport)) {
      for (var entry : cases.byName.entrySet()) {
        run(prefix + entry.getKey(), entry.getValue(), driver, server);
      }
    }
  }

  private void run(String name, Cases.Body body, JdbcDriver driver, Server server)
      throws InterruptedException {
    var task =
        new FutureTask<Void>(
            () -> {
              try (var db = new Session(driver, server)) {
                body.run(db);
              }
              return null;
            });
    long start = System.nanoTime();
    new Thread(task, name).start();
    try {
      task.get(HANG_MINUTES, TimeUnit.MINUTES);
      passed++;
      System.out.printf("ok    %s (%d ms)%n", name, (System.nanoTime() - start) / 1_000_000);
    } catch (ExecutionException failure) {
      fail(name, failure.getCause());
    } catch (TimeoutException hang) {
      task.cancel(true);
      fail(name, hang);
    }
  }

  private void fail(String name, Throwable cause) {
    failed++;
    System.out.printf("FAIL  %s%n%s", name, cause.toString().indent(6));
    for (Throwable deeper = cause.getCause(); deeper != null; deeper = deeper.getCause()) {
      if (!cause.toString().contains(String.valueOf(deeper.getMessage()))) {
        System.out.print(("from " + deeper).indent(6));
      }
    }
    for (var frame : cause.getStackTrace()) {
      if (frame.getClassName().endsWith("Cases")) {
        System.out.printf("      at %s:%d%n", frame.getFileName(), frame.getLineNumber());
      }
    }
  }
}
