/** The two lines of drivers that speak the protocol. */
enum Family {
  DREMIO("jdbc:dremio:direct=", "\""),
  DRILL("jdbc:drill:drillbit=", "`");

  final String urlPrefix;
  final String quote;

  Family(String urlPrefix, String quote) {
    this.urlPrefix = urlPrefix;
    this.quote = quote;
  }
}
