import java.sql.SQLException;
import java.util.List;

/** The statements that BI tools generate. The expected answers are model-labelled. */
final class ToolCases {
  private static final String SECOND_ORDER =
      " FROM \"lake.eu.west.sales\".\"q1\" \"q1\" WHERE \"q1\".\"id\" = 2";

  private ToolCases() {}

  static void addTo(Cases cases) {
    tableau(cases);
    metabase(cases);
    superset(cases);
    cases.add(
        "spark/schema probe",
        db ->
            probe(
                db,
                "SELECT * FROM (SELECT id, price FROM lake.orders) SPARK_GEN_SUBQ_0 WHERE 1=0",
                "id",
                "price"));
    cases.query(
        "spark/pushed filters and partitions",
        """
        SELECT "id" FROM lake.orders WHERE ("placed" IS NOT NULL) AND ("placed" > '2024-01-01')
          AND ("shipped" < '2024-11-01 00:00:00.0') AND ("id" < 3 or "id" is null)
        """,
        "2");
    select(
        cases,
        "cube/zones, intervals and ILIKE",
        """
        CONVERT_TIMEZONE('Asia/Tokyo', shipped), DATE_ADD(shipped, CAST(2 AS INTERVAL MONTH)),
          ILIKE(customer, 'o%', '\\')
        """,
        "2024-03-10T21:30:45.123|2024-05-10T12:30:45.123|true");
  }

  private static void tableau(Cases cases) {
    cases.add(
        "tableau/probe",
        db ->
            probe(
                db,
                "SELECT \"t\".\"id\" AS \"Id\" FROM \"lake\".\"orders\" \"t\" WHERE 1=0",
                "Id"));
    cases.query(
        "tableau/escaped literals and grouping",
        """
        SELECT SUM("o"."quantity") AS "sum:quantity:ok", EXTRACT(YEAR FROM "o"."placed") AS "yr"
        FROM "lake"."orders" "o"
        WHERE ("o"."placed" >= {d '2024-01-01'}) AND ("o"."shipped" < {ts '2025-01-01 00:00:00'})
        GROUP BY 2 HAVING (COUNT(1) > 0) LIMIT 10
        """,
        "50|2024");
    select(
        cases,
        "tableau/date units",
        """
        TIMESTAMPADD(SQL_TSI_QUARTER, 1, shipped), DATE_TRUNC('MONTH', placed),
          TIMESTAMPDIFF(SQL_TSI_DAY, {ts '2024-03-08 23:00:00'}, shipped)
        """,
        "2024-06-10T12:30:45.123|2024-03-01|1");
    select(
        cases,
        "tableau/week start and days between",
        """
        DATE_ADD({d '2024-03-13'}, -(EXTRACT(DOW FROM {d '2024-03-13'}) - 1)),
          EXTRACT(DOW FROM placed), CAST(placed - {d '2024-03-01'} AS BIGINT)
        """,
        "2024-03-10|1|9");
    select(
        cases,
        "tableau/numbers",
        """
        CAST(TRUNCATE(price) AS INTEGER), DIV(quantity, 3), MOD(quantity, 3),
          CASE WHEN id - 2 = 0 THEN NULL ELSE CAST(quantity AS DOUBLE) / (id - 2) END
        """,
        "19|6|2|NULL");
    select(
        cases,
        "tableau/text and typed nulls",
        """
        '[' || SPACE(2) || ']', ISDATE(customer), ISDATE('2024-03-10'), SPLIT_PART(customer, ';', 1),
          CAST(NULL AS TIMESTAMP), CAST(NULL AS VARCHAR), CAST(NULL AS BOOLEAN)
        """,
        "[  ]|false|true|O'Neil|NULL|NULL|NULL");
    formats(
        cases,
        "tableau/month and day names",
        "TO_CHAR(placed, 'MONTH'), TO_CHAR(placed, 'DAY')",
        "March|Sunday");
  }

  private static void metabase(Cases cases) {
    cases.add(
        "metabase/sync",
        db -> {
          String[] types = {
            "TABLE", "PARTITIONED TABLE", "VIEW", "FOREIGN TABLE", "MATERIALIZED VIEW"
          };
          var tables =
              db.connection.getMetaData().getTables(null, "lake.eu.west.sales", "%", types);
          Check.equal(List.of("q1"), Cells.rows(tables, "TABLE_NAME"));
          probe(
              db,
              "SELECT TRUE AS \"_\" FROM \"lake.eu.west.sales\".\"q1\" WHERE 1 <> 1 LIMIT 0",
              "_");
        });
    cases.query(
        "metabase/question",
        """
        -- Metabase:: userID: 1 queryType: MBQL queryHash: 4f2a
        SELECT DATE_TRUNC('year', "lake"."orders"."shipped") AS "shipped", COUNT(*) AS "count"
        FROM "lake"."orders"
        WHERE "lake"."orders"."shipped" < TIMESTAMPADD(month, -3, CAST(NOW() AS timestamp))
        GROUP BY DATE_TRUNC('year', "lake"."orders"."shipped")
        ORDER BY DATE_TRUNC('year', "lake"."orders"."shipped") ASC
        """,
        "1969-01-01T00:00|1",
        "2024-01-01T00:00|2");
  }

  private static void superset(Cases cases) {
    cases.add(
        "superset/browse",
        db -> {
          Check.that(db.rows("SHOW SCHEMAS").contains("lake.eu.west.sales"), "not listed");
          db.expect(
              "SELECT TABLE_NAME FROM INFORMATION_SCHEMA.\"TABLES\" WHERE TABLE_SCHEMA = 'vault'",
              "salaries");
          var described = db.query("DESCRIBE \"lake\".\"zip_codes\"");
          Check.equal(
              List.of("COLUMN_NAME", "DATA_TYPE", "IS_NULLABLE"),
              Cells.labels(described.getMetaData()).subList(0, 3));
          Check.equal(
              List.of("zip|CHARACTER VARYING", "city|CHARACTER VARYING"),
              Cells.rows(described, "COLUMN_NAME", "DATA_TYPE"));
        });
    select(cases, "superset/time grains", "DATE_TRUNC('week', shipped)", "2024-03-04T00:00");
    formats(
        cases,
        "superset/time ranges",
        "shipped = TO_TIMESTAMP('2024-03-10 12:30:45.123', 'YYYY-MM-DD HH24:MI:SS.FFF'),"
            + " TO_DATE(259200)",
        "true|1970-01-04");
  }

  private static void select(Cases cases, String name, String expressions, String row) {
    cases.query(name, "SELECT " + expressions + SECOND_ORDER, row);
  }

  /** Drill's clients mean Joda's letters by a format, not Dremio's. */
  private static void formats(Cases cases, String name, String expressions, String row) {
    if (cases.family != Family.DRILL) {
      select(cases, name, expressions, row);
    }
  }

  private static void probe(Session db, String sql, String... labels) throws SQLException {
    for (var result : List.of(db.query(sql), db.prepare(sql).executeQuery())) {
      Check.equal(List.of(labels), Cells.labels(result.getMetaData()));
      Check.that(!result.next(), "a row came");
    }
  }
}
