import java.util.LinkedHashMap;
import java.util.Map;

/** The cases of one pass. Each runs on a connection of its own. */
final class Cases {
  interface Body {
    void run(Session db) throws Exception;
  }

  final Map<String, Body> byName = new LinkedHashMap<>();
  final Family family;
  final Transport transport;

  Cases(Family family, Transport transport) {
    this.family = family;
    this.transport = transport;
  }

  void add(String name, Body body) {
    if (byName.put(name, body) != null) {
      throw new IllegalArgumentException("Two cases are named " + name);
    }
  }

  /** Adds a case for something that only one family's driver can do. */
  void add(Family only, String name, Body body) {
    if (family == only) {
      add(name, body);
    }
  }

  /** Adds a case for something that one family's driver cannot do. */
  void addExcept(Family unable, String name, Body body) {
    if (family != unable) {
      add(name, body);
    }
  }

  /** Adds a query that must give {@code rows}, each with its cells joined by {@code |}. */
  void query(String name, String sql, String... rows) {
    add(name, db -> db.expect(sql, rows));
  }
}
