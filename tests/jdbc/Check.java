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
  static SQLException fails(Action action, String... words) {
    try {
      action.run();
    } catch (SQLException failure) {
      for (String word : words) {
        that(failure.getMessage().contains(word), "no '" + word + "' in: " + failure.getMessage());
      }
      return failure;
    }
    throw new AssertionError("expected a failure");
  }
}
