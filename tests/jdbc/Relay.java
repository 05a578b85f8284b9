import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;

/**
 * Passes one plain connection on to the server, with the newer batch formats struck from its
 * handshake. Dremio's driver reads the older formats, but cannot be told to ask for them.
 */
final class Relay implements AutoCloseable {
  enum Format {
    DREMIO_0_9(2),
    DREMIO_1_4(3);

    final int number;

    Format(int number) {
      this.number = number;
    }
  }

  /** The tag of {@code supported_record_batch_formats}. */
  private static final String TAG = "\u00c8\u003e";

  private final ServerSocket listener = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());

  /** The server, as a client of this relay sees it. */
  final Server server;

  Relay(Server real, Format format) throws IOException {
    server = new Server(real.process(), real.work(), real.home(), listener.getLocalPort(), 0);
    new Thread(() -> relay(real.port(), format)).start();
  }

  private void relay(int port, Format format) {
    try (var client = listener.accept();
        var real = new Socket(listener.getInetAddress(), port)) {
      byte[] frame = new byte[4096];
      var handshake = new String(frame, 0, client.getInputStream().read(frame), ISO_8859_1);
      String offer = TAG + '\4' + TAG + '\3' + TAG + '\2';
      Check.that(handshake.contains(offer), "the driver offers other formats");
      String older = (TAG + (char) format.number).repeat(3);
      real.getOutputStream().write(handshake.replace(offer, older).getBytes(ISO_8859_1));
      new Thread(() -> copy(real, client)).start();
      copy(client, real);
    } catch (IOException failure) {
      throw new UncheckedIOException(failure);
    }
  }

  private static void copy(Socket from, Socket to) {
    try (to) {
      from.getInputStream().transferTo(to.getOutputStream());
    } catch (IOException closed) {
      // The other direction ended first.
    }
  }

  @Override
  public void close() throws IOException {
    listener.close();
  }
}
