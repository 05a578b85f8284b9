import java.lang.reflect.InvocationTargetException;
import java.sql.DatabaseMetaData;
import java.sql.SQLException;
import java.sql.SQLFeatureNotSupportedException;
import java.sql.Types;
import java.util.Comparator;
import java.util.List;

/** Browsing, by the metadata calls and by the SQL that drivers write in their place. */
final class MetadataCases {
  private interface Browse {
    void run(DatabaseMetaData meta, String catalog) throws SQLException;
  }

  private MetadataCases() {}

  static void addTo(Cases cases) {
    browse(cases, "getCatalogs", MetadataCases::catalogs);
    browse(cases, "getSchemas", MetadataCases::schemas);
    browse(cases, "getTables", MetadataCases::tables);
    browse(cases, "patterns", MetadataCases::patterns);
    browse(cases, "getColumns", MetadataCases::columns);
    browse(cases, "a broken file breaks no listing", MetadataCases::brokenFile);
    // Flight SQL has them sorted by schema first.
    cases.addExcept(Family.FLIGHT, "metadata/tables come by type", MetadataCases::tableOrder);
    cases.addExcept(
        Family.FLIGHT, "metadata by SQL/tables come by type", bySql(MetadataCases::tableOrder));
    cases.add(Family.FLIGHT, "metadata/table types and keys", MetadataCases::typesAndKeys);
    cases.add("metadata/escapes", MetadataCases::escapes);
    // Drill's driver writes LIKE without its ESCAPE clause.
    cases.add(Family.DREMIO, "metadata by SQL/escapes", bySql(MetadataCases::escapes));
    // The Flight driver matches the names of columns itself.
    cases.addExcept(Family.FLIGHT, "metadata/patterns ignore case", MetadataCases::caseBlind);
    cases.add("metadata/every listed table can be queried", MetadataCases::listedTables);
    cases.add("metadata/every getter answers", MetadataCases::getters);
    cases.add("metadata/claims are true", MetadataCases::claims);
  }

  private static void browse(Cases cases, String name, Browse browse) {
    String catalog = cases.family == Family.DRILL ? "DRILL" : "DREMIO";
    Cases.Body body = db -> browse.run(db.connection.getMetaData(), catalog);
    cases.add("metadata/" + name, body);
    cases.addExcept(Family.FLIGHT, "metadata by SQL/" + name, bySql(body));
  }

  private static Cases.Body bySql(Cases.Body body) {
    return db -> {
      try (var withoutCalls = db.with("server.metadata.disabled", "true")) {
        body.run(withoutCalls);
      }
    };
  }

  private static void catalogs(DatabaseMetaData meta, String catalog) throws SQLException {
    Check.equal(List.of(catalog), Cells.rows(meta.getCatalogs(), "TABLE_CAT"));
  }

  private static void schemas(DatabaseMetaData meta, String catalog) throws SQLException {
    var all = Cells.rows(meta.getSchemas(), "TABLE_SCHEM");
    Check.that(all.containsAll(List.of("INFORMATION_SCHEMA", "sys", "lake", "vault")), all);
    Check.equal(all.stream().sorted().toList(), all);
    Check.equal(
        List.of("lake.eu.west.sales|" + catalog), Cells.rows(meta.getSchemas(catalog, "%sales")));
    Check.equal(List.of(), Cells.rows(meta.getSchemas("elsewhere", null)));
  }

  private static void tables(DatabaseMetaData meta, String catalog) throws SQLException {
    String[] shown = {"TABLE_CAT", "TABLE_SCHEM", "TABLE_NAME", "TABLE_TYPE"};
    Check.equal(
        List.of(catalog + "|lake.eu.west.sales|q1|TABLE"),
        Cells.rows(meta.getTables(catalog, "lake.%", "%", null), shown));
    Check.equal(
        List.of(catalog + "|sys|version|SYSTEM_TABLE"),
        Cells.rows(meta.getTables(null, null, "version", new String[] {"SYSTEM_TABLE"}), shown));
    Check.equal(List.of(), Cells.rows(meta.getTables(null, "lake", null, new String[] {"VIEW"})));
  }

  private static void tableOrder(Session db) throws SQLException {
    var types =
        Cells.rows(db.connection.getMetaData().getTables(null, null, null, null), "TABLE_TYPE");
    Check.equal(types.stream().sorted().toList(), types);
  }

  private static void typesAndKeys(Session db) throws SQLException {
    var meta = db.connection.getMetaData();
    Check.equal(List.of("SYSTEM_TABLE", "TABLE", "VIEW"), Cells.rows(meta.getTableTypes()));
    Check.equal(List.of(), Cells.rows(meta.getPrimaryKeys(null, "lake", "orders")));
    Check.equal(List.of(), Cells.rows(meta.getImportedKeys(null, "lake", "orders")));
  }

  private static void patterns(DatabaseMetaData meta, String catalog) throws SQLException {
    Check.equal(List.of("zipXcodes", "zip_codes"), tableNames(meta, "zip_codes"));
    Check.equal(List.of(), tableNames(meta, ""));
  }

  private static void escapes(Session db) throws SQLException {
    var meta = db.connection.getMetaData();
    String pattern = "zip" + meta.getSearchStringEscape() + "_codes";
    Check.equal(List.of("zip_codes"), tableNames(meta, pattern));
  }

  private static void columns(DatabaseMetaData meta, String catalog) throws SQLException {
    String[] shown = {"ORDINAL_POSITION", "COLUMN_NAME", "DATA_TYPE", "TYPE_NAME", "IS_NULLABLE"};
    Check.equal(
        List.of(
            "4|price|" + Types.DECIMAL + "|DECIMAL|YES",
            "9|paid|" + Types.BOOLEAN + "|BOOLEAN|YES",
            "10|placed|" + Types.DATE + "|DATE|YES"),
        Cells.rows(meta.getColumns(catalog, "lake", "orders", "p%"), shown).stream()
            // Dremio's driver sorts by name when it writes SQL.
            .sorted(Comparator.comparing(row -> Integer.valueOf(row.split("\\|")[0])))
            .toList());
    var price = meta.getColumns(null, "lake.eu.west.sales", "q1", "price");
    Check.equal(List.of("10|2"), Cells.rows(price, "COLUMN_SIZE", "DECIMAL_DIGITS"));
  }

  private static void brokenFile(DatabaseMetaData meta, String catalog) throws SQLException {
    Check.equal(List.of("broken"), tableNames(meta, "broken"));
    var columns = meta.getColumns(null, "lake", "%", "id");
    Check.equal(List.of("orders", "zipXcodes"), Cells.rows(columns, "TABLE_NAME"));
  }

  /** Tools such as sqlline change a name's case before they look it up. */
  private static void caseBlind(Session db) throws SQLException {
    var columns = db.connection.getMetaData().getColumns(null, "LAKE", "ORDERS", "ID");
    Check.equal(
        List.of("lake|orders|id"), Cells.rows(columns, "TABLE_SCHEM", "TABLE_NAME", "COLUMN_NAME"));
  }

  private static void listedTables(Session db) throws SQLException {
    var meta = db.connection.getMetaData();
    var tables = meta.getTables(null, null, null, null);
    var names = Cells.rows(tables, "TABLE_SCHEM", "TABLE_NAME");
    Check.that(names.remove("lake|broken"), names);
    for (String name : names) {
      String[] parts = name.split("\\|");
      var probe = db.query("SELECT * FROM \"%s\".\"%s\" LIMIT 0".formatted(parts[0], parts[1]));
      var listed = meta.getColumns(null, parts[0], parts[1].replace("_", "\\_"), null);
      Check.equal(Cells.labels(probe.getMetaData()), Cells.rows(listed, "COLUMN_NAME"));
    }
  }

  private static void getters(Session db) throws ReflectiveOperationException, SQLException {
    var meta = db.connection.getMetaData();
    for (var getter : DatabaseMetaData.class.getMethods()) {
      if (getter.getParameterCount() == 0) {
        try {
          getter.invoke(meta);
        } catch (InvocationTargetException failure) {
          boolean isDriversOwn = failure.getCause() instanceof SQLFeatureNotSupportedException;
          Check.that(isDriversOwn, getter.getName() + " threw " + failure.getCause());
        }
      }
    }
  }

  private static void claims(Session db) throws SQLException {
    var meta = db.connection.getMetaData();
    Check.that(!meta.supportsTransactions() && !meta.supportsSelectForUpdate(), "too much claimed");

    Check.that(meta.supportsOrderByUnrelated(), "ORDER BY");
    // The Flight driver does not ask.
    Check.that(meta.nullsAreSortedHigh() || db.driver.family() == Family.FLIGHT, "nulls");
    db.expect("SELECT id FROM lake.orders ORDER BY -quantity DESC", "4", "1", "2", "3");

    Check.that(meta.nullPlusNonNullIsNull() && meta.supportsLikeEscapeClause(), "operators");
    db.expect("SELECT 'a' || NULL, '9%' LIKE '9#%' ESCAPE '#'", "NULL|true");

    Check.that(
        db.driver.family() == Family.FLIGHT
            || meta.storesMixedCaseIdentifiers() && !meta.supportsMixedCaseIdentifiers(),
        "case");
    Check.equal(
        List.of("4"), Cells.rows(db.query("SELECT QTY AS Total FROM (SELECT 4 AS Qty)"), "Total"));

    Check.that(meta.supportsFullOuterJoins() && meta.supportsUnionAll(), "joins and unions");
    db.expect(
        "SELECT COUNT(*) FROM (SELECT 1 k UNION ALL SELECT 9) a FULL JOIN lake.orders ON k = id",
        "5");

    Check.that(
        meta.supportsCorrelatedSubqueries() && meta.supportsSubqueriesInQuantifieds(),
        "subqueries");
    db.expect(
        """
        SELECT id FROM lake.orders a WHERE id >= ALL (SELECT id FROM lake.orders)
          AND EXISTS (SELECT 1 FROM lake.orders b WHERE b.id = a.id - 1)
        """,
        "4");

    Check.that(meta.supportsConvert(Types.VARCHAR, Types.INTEGER), "CONVERT");
    Check.that(meta.getStringFunctions().contains("LCASE"), meta.getStringFunctions());
    db.expect("SELECT {fn CONVERT('7', SQL_INTEGER)}, {fn LCASE('Ab')}", "7|ab");
  }

  private static List<String> tableNames(DatabaseMetaData meta, String pattern)
      throws SQLException {
    return Cells.rows(meta.getTables(null, "lake", pattern, null), "TABLE_NAME");
  }
}
