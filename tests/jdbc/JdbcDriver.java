import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.Driver;
import java.sql.SQLException;
import java.util.Map;
import java.util.Properties;
import java.util.ServiceLoader;

/** A driver in a class loader of its own, set to offer one version of TLS or none. */
record JdbcDriver(Driver driver, Family family, Transport transport) {
  static JdbcDriver load(Path jar, Transport transport) throws IOException, SQLException {
    if (transport.isTls()) {
      System.setProperty("dremio.ssl.protocols", transport.protocol);
    }
    var loader = new URLClassLoader(new URL[] {jar.toRealPath().toUri().toURL()});
    Thread.currentThread().setContextClassLoader(loader);
    for (Driver driver : ServiceLoader.load(Driver.class, loader)) {
      for (Family family : Family.values()) {
        if (driver.acceptsURL(family.urlPrefix + "localhost")) {
          return new JdbcDriver(driver, family, transport);
        }
      }
    }
    throw new IOException(jar + " holds no driver of Dremio's, Drill's or Arrow's");
  }

  /** Logs in as the admin, unless {@code overrides} says otherwise. */
  Connection connect(Server server, Map<String, String> overrides) throws SQLException {
    var properties = new Properties();
    properties.putAll(Map.of("user", Server.ADMIN, "password", Server.PASSWORD));
    // The Flight driver starts TLS unless it is told not to.
    properties.put(tlsSwitch(), "false");
    // With its default of 1, a statement that waits for rows holds up its connection.
    properties.put("threadPoolSize", "16");
    if (transport.isTls()) {
      properties.putAll(tls(server.trustStore().toString()));
    }
    properties.putAll(overrides);
    int port = family == Family.FLIGHT ? server.flightPort() : server.port();
    return driver.connect(family.urlPrefix + "localhost:" + port, properties);
  }

  String tlsSwitch() {
    return switch (family) {
      case DREMIO -> "ssl";
      case DRILL -> "enableTLS";
      case FLIGHT -> "useEncryption";
    };
  }

  String trustStoreKey() {
    return family == Family.DRILL ? "trustStorePath" : "trustStore";
  }

  private Map<String, String> tls(String trustStore) {
    return Map.ofEntries(
        Map.entry(tlsSwitch(), "true"),
        Map.entry(trustStoreKey(), trustStore),
        Map.entry("useSystemTrustStore", "false"),
        Map.entry("trustStoreType", "PKCS12"),
        Map.entry("trustStorePassword", Server.STORE_PASSWORD),
        Map.entry("TLSProtocol", transport.protocol));
  }
}
