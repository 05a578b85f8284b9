import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.util.List;
import java.util.Map;

/** The handshake, its properties, TLS, and what each account may see. */
final class ConnectionCases {
  private ConnectionCases() {}

  static void addTo(Cases cases) {
    cases.add("connect/product name and version", ConnectionCases::identity);
    cases.add("connect/a wrong password or user is refused", ConnectionCases::wrongLogin);
    cases.add(
        "connect/impersonation is refused",
        db -> Check.fails(() -> db.with("impersonation_target", Server.GUEST), "impersonation"));
    cases.add("connect/isValid", db -> Check.that(db.connection.isValid(30), "not valid"));
    cases.add("connect/the schema property", ConnectionCases::schemaProperty);
    cases.add("connect/USE changes one connection", ConnectionCases::use);
    cases.add(Family.DRILL, "connect/setSchema and getSchema", ConnectionCases::setSchema);
    cases.add("connect/the quoting property", ConnectionCases::quoting);
    cases.add("access/a limited source is hidden from others", ConnectionCases::limitedSource);
    cases.add("access/users see only their own jobs", ConnectionCases::ownJobs);
    if (cases.transport.isTls()) {
      cases.add(
          "tls/a plain client is refused",
          db -> Check.fails(() -> db.with(db.driver.tlsSwitch(), "false")));
      cases.add("tls/a new certificate needs no restart", ConnectionCases::newCertificate);
    }
  }

  private static void identity(Session db) throws Exception {
    var meta = db.connection.getMetaData();
    Check.equal("Gangway (Dremio-compatible)", meta.getDatabaseProductName());
    String version = meta.getDatabaseProductVersion();
    Check.that(version.startsWith("25.2.0"), version);
    // The Flight driver gives its own numbers.
    if (db.driver.family() != Family.FLIGHT) {
      Check.equal(25, meta.getDatabaseMajorVersion());
      Check.equal(2, meta.getDatabaseMinorVersion());
    }
    db.expect("SELECT version FROM sys.version", version);
  }

  private static void wrongLogin(Session db) {
    String status = db.driver.family() == Family.FLIGHT ? "UNAUTHENTICATED" : "AUTH_FAILED";
    Check.fails(() -> db.with("password", "wrong"), status);
    Check.fails(() -> db.with("password", ""), status);
    Check.fails(() -> db.with("user", "nobody"), status);
  }

  private static void schemaProperty(Session db) throws Exception {
    try (var inLake = db.with("schema", "LAKE")) {
      inLake.expect("SELECT COUNT(*) FROM orders", "4");
    }
    // As getSchemas names it, although one folder has a dot in its name.
    try (var inSales = db.with("schema", "lake.eu.west.sales")) {
      inSales.expect("SELECT COUNT(*) FROM q1", "4");
    }
  }

  private static void use(Session db) throws Exception {
    db.expect("USE lake", "true|Default schema changed to [lake]");
    db.expect("SELECT CURRENT_SCHEMA, COUNT(*) FROM orders", "lake|4");
    db.expectFailure("USE nowhere", "nowhere");
    try (var other = db.with(Map.of())) {
      other.expectFailure("SELECT * FROM orders", "orders");
    }
  }

  private static void setSchema(Session db) throws Exception {
    Check.equal(null, db.connection.getSchema());
    db.connection.setSchema("lake");
    Check.equal("lake", db.connection.getSchema());
    db.expect("SELECT COUNT(*) FROM orders", "4");
    db.connection.setSchema("lake.eu.west.sales");
    db.expect("SELECT COUNT(*) FROM q1", "4");
    Check.fails(() -> db.connection.setSchema("nowhere"));
  }

  private static void quoting(Session db) throws Exception {
    Check.equal(db.driver.family().quote, db.connection.getMetaData().getIdentifierQuoteString());
    record Quoting(String key, String value, String name) {}
    for (var quoting :
        List.of(
            new Quoting("quoting", "BACK_TICK", "`a b`"),
            new Quoting("quoting", "double_quote", "\"a b\""),
            new Quoting("quoting", "BRACKET", "[a b]"),
            new Quoting("quoting_identifiers", "\"", "\"a b\""))) {
      try (var session = db.with(quoting.key, quoting.value)) {
        Connection quoted = session.connection;
        Check.equal(quoting.name.substring(0, 1), quoted.getMetaData().getIdentifierQuoteString());
        var result = quoted.createStatement().executeQuery("SELECT 1 AS " + quoting.name);
        Check.equal(List.of("a b"), Cells.labels(result.getMetaData()));
      }
    }
  }

  private static void limitedSource(Session db) throws Exception {
    db.expect("SELECT COUNT(*) FROM vault.salaries", "4");
    db.rows("CREATE VIEW shared.pay AS SELECT price FROM vault.salaries");
    try (var guest = db.with("user", Server.GUEST)) {
      guest.expect("SELECT COUNT(*) FROM lake.orders", "4");
      guest.expectFailure("SELECT * FROM vault.salaries");
      guest.expectFailure("SELECT * FROM shared.pay");
      Check.fails(() -> guest.prepare("SELECT * FROM vault.salaries"));
      String typo = Check.fails(() -> guest.rows("SELECT * FROM vault.salarys")).getMessage();
      Check.that(!typo.contains("salaries"), typo);

      var meta = guest.connection.getMetaData();
      Check.equal(List.of(), Cells.rows(meta.getSchemas(null, "vault")));
      Check.equal(List.of(), Cells.rows(meta.getTables(null, null, "salaries", null)));
      Check.equal(List.of(), Cells.rows(meta.getColumns(null, "vault", "salaries", null)));
      guest.expect("SELECT * FROM INFORMATION_SCHEMA.COLUMNS WHERE TABLE_SCHEMA = 'vault'");
    } finally {
      db.rows("DROP VIEW shared.pay");
    }
  }

  private static void ownJobs(Session db) throws Exception {
    db.rows("SELECT 'by the admin'");
    try (var guest = db.with("user", Server.GUEST)) {
      guest.expect("SELECT DISTINCT user_name FROM sys.jobs", Server.GUEST);
    }
    db.expect("SELECT DISTINCT user_name FROM sys.jobs ORDER BY 1", Server.ADMIN, Server.GUEST);
  }

  private static void newCertificate(Session db) throws Exception {
    Path old = Files.copy(db.server.trustStore(), db.server.home().resolve("old.p12"));
    Server.issueCertificate(db.server.home());
    try (var renewed = db.with(Map.of())) {
      renewed.expect("SELECT 1", "1");
    }
    Check.fails(() -> db.with(db.driver.trustStoreKey(), old.toString()));
    db.expect("SELECT 1", "1");
  }
}
