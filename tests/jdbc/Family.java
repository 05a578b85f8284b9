/** The two lines of drivers for the user port, and Arrow's for the Flight port. */
enum Family {
  DREMIO("jdbc:dremio:direct=", "\""),
  DRILL("jdbc:drill:drillbit=", "`"),
  FLIGHT("jdbc:arrow-flight-sql://", "\"");

  final String urlPrefix;
  final String quote;

  Family(String urlPrefix, String quote) {
    this.urlPrefix = urlPrefix;
    this.quote = quote;
  }
}
