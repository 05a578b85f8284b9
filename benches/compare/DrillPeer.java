import org.apache.drill.common.config.DrillConfig;
import org.apache.drill.exec.server.Drillbit;
import org.apache.drill.exec.server.RemoteServiceSet;

/** Apache Drill's server without ZooKeeper, with a folder of tables as the source {@code lake}. */
final class DrillPeer {
  private DrillPeer() {}

  public static void main(String[] args) throws Exception {
    var server = Drillbit.start(DrillConfig.create(), RemoteServiceSet.getLocalServiceSet());
    String source =
        """
        {"type": "file", "enabled": true, "connection": "file:///",
         "workspaces": {"default": {"location": "%s", "writable": true}},
         "formats": {"parquet": {"type": "parquet"}}}
        """;
    server.getContext().getStorage().putJson("lake", source.formatted(args[0]));
    System.out.println("ready " + server.getContext().getEndpoint().getUserPort());
  }
}
