import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.regex.Pattern;

/** The program named by SERVER_BIN, serving the fixtures from a state folder of its own. */
record Server(Process process, Path work, Path home, int port, int flightPort)
    implements AutoCloseable {
  static final String ADMIN = "ana";

  /** An account that is no admin and may not read the source {@code vault}. */
  static final String GUEST = "guest";

  static final String PASSWORD = "pässword; 1";

  static final String STORE_PASSWORD = "changeit";

  private static final Pattern READY =
      Pattern.compile("gangway ready rpc=\\S+:(\\d+) .* flight=\\S+:(\\d+)");

  static Server start(Path work, Transport transport) throws Exception {
    Path home = Files.createTempDirectory(work, "server");
    String settings =
        """
        port = 0
        metrics_port = 0
        shutdown_grace = "0s"
        log.level = "error"
        sources.lake.path = "../lake"
        sources.vault = { path = "../vault", users = ["%s"] }
        """
            .formatted(ADMIN);
    if (transport.isTls()) {
      issueCertificate(home);
      settings += "tls = { certificate = 'certificate.pem', key = 'key.pem' }";
    }
    Files.writeString(home.resolve("gangway.toml"), settings);
    var password = Files.writeString(home.resolve("password"), PASSWORD).toFile();
    finish(gangway(home, "user", "add", GUEST, "--state-dir", "state").redirectInput(password));

    var serve = gangway(home, "serve", "--config", "gangway.toml", "--state-dir", "state");
    serve.environment().put("GANGWAY_USER", ADMIN);
    serve.environment().put("GANGWAY_PASSWORD", PASSWORD);
    serve.environment().put("TZ", transport.serverZone);
    Process process = serve.redirectError(ProcessBuilder.Redirect.INHERIT).start();
    Runtime.getRuntime().addShutdownHook(new Thread(process::destroy));
    var ready = READY.matcher(String.valueOf(process.inputReader().readLine()));
    if (!ready.matches()) {
      throw new IOException("The server did not start");
    }
    return new Server(
        process, work, home, Integer.parseInt(ready.group(1)), Integer.parseInt(ready.group(2)));
  }

  /** Trusts the certificate that was issued last, and no other. */
  Path trustStore() {
    return home.resolve("trust.p12");
  }

  static void issueCertificate(Path home)
      throws IOException, GeneralSecurityException, InterruptedException {
    String command =
        "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost"
            + " -addext subjectAltName=DNS:localhost -keyout key.pem -out certificate.pem";
    finish(new ProcessBuilder(command.split(" ")).directory(home.toFile()));
    var store = KeyStore.getInstance("PKCS12");
    store.load(null, null);
    try (var pem = Files.newInputStream(home.resolve("certificate.pem"));
        var out = Files.newOutputStream(home.resolve("trust.p12"))) {
      var certificate = CertificateFactory.getInstance("X.509").generateCertificate(pem);
      store.setCertificateEntry("server", certificate);
      store.store(out, STORE_PASSWORD.toCharArray());
    }
  }

  /** Sends SIGTERM and returns the exit status. */
  int stop() {
    process.destroy();
    return process.onExit().join().exitValue();
  }

  @Override
  public void close() {
    stop();
  }

  private static ProcessBuilder gangway(Path home, String... arguments) {
    var builder = new ProcessBuilder(arguments).directory(home.toFile());
    builder.command().add(0, Path.of(System.getenv("SERVER_BIN")).toAbsolutePath().toString());
    builder.environment().keySet().removeIf(name -> name.startsWith("GANGWAY_"));
    return builder;
  }

  private static void finish(ProcessBuilder builder) throws IOException, InterruptedException {
    Process process = builder.redirectErrorStream(true).start();
    String output = new String(process.getInputStream().readAllBytes());
    if (process.waitFor() != 0) {
      throw new IOException(builder.command() + " failed: " + output);
    }
  }
}
