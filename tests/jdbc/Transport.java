/** How a pass connects. Each gives the server another time zone, which must change no result. */
enum Transport {
  PLAIN("plain", null, "UTC"),
  TLS_12("tls1.2", "TLSv1.2", "America/Los_Angeles"),
  TLS_13("tls1.3", "TLSv1.3", "Pacific/Chatham");

  final String label;
  final String protocol;
  final String serverZone;

  Transport(String label, String protocol, String serverZone) {
    this.label = label;
    this.protocol = protocol;
    this.serverZone = serverZone;
  }

  boolean isTls() {
    return protocol != null;
  }
}
