import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/** A Flink job whose TaskManager appends the numbers 1 to 3 to the file in its argument. */
public class FlinkJob {
  public static void main(String[] arguments) throws Exception {
    String resultsFile = arguments[0];
    var environment = StreamExecutionEnvironment.getExecutionEnvironment();
    environment.fromSequence(1, 3).map(number -> {
      Files.writeString(Path.of(resultsFile), number + "\n", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
      return number;
    }).sinkTo(new DiscardingSink<>());
    environment.execute("interop test");
  }
}
