import java.sql.SQLException;
import java.util.Objects;

/** Assertions. */
final class Check {
  interface Action {
    void run() throws SQLException;
  }

  private Check() {}

  static void equal(Object expected, Object actual) {
    that(Objects.equals(expected, actual), "expected " + expected + "\n but got " + actual);
  }

  static void that(boolean condition, Object otherwise) {
    if (!condition) {
      throw new AssertionError(otherwise);
    }
  }

  /** Requires an {@link SQLException} whose message has all of {@code words}. */
  static Exception fails(Action action, String... words) {
    try {
      action.run();
    } catch (SQLException | RuntimeException failure) {
      // The Flight driver lets its own exception through.
      if (failure instanceof RuntimeException unchecked
          && !failure.getClass().getSimpleName().equals("FlightRuntimeException")) {
        throw unchecked;
      }
      for (String word : words) {
        that(failure.getMessage().contains(word), "no '" + word + "' in: " + failure.getMessage());
      }
      return failure;
    }
    throw new AssertionError("expected a failure");
  }
}
