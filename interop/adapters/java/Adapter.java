import ag_ui.Events.Event; // Generated from proto/ by the Makefile.
import com.google.gson.Gson;
import com.google.protobuf.DiscardUnknownFieldsParser;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.Parser;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;

/** Google's protobuf runtime for Java, as an adapter for `agui-wire parity` and `agui-wire bench`. */
public final class Adapter {
  private static final class Request {
    long id;
    String op;
    String hex;
    String task;
    List<String> inputs;
    int passes;
  }

  private static final HexFormat HEX = HexFormat.of();

  // Unknown fields would be written back as they came, which would hide a fault in the .proto files.
  private static final Parser<Event> PARSER = DiscardUnknownFieldsParser.wrap(Event.parser());

  // Holds each result, so that the compiler cannot leave the work out.
  static volatile byte[] written;

  private static double[] timePasses(List<String> inputs, int passes)
      throws InvalidProtocolBufferException {
    List<byte[]> messages = inputs.stream().map(HEX::parseHex).toList();
    double[] seconds = new double[passes];
    for (int pass = 0; pass < passes; pass++) {
      long start = System.nanoTime();
      for (byte[] message : messages) {
        written = Event.parseFrom(message).toByteArray();
      }
      seconds[pass] = (System.nanoTime() - start) / 1e9;
    }
    return seconds;
  }

  private static Map<String, Object> answer(Request request) {
    try {
      if (request.op.equals("hello")) {
        String name = "Java protobuf " + System.getProperty("protobuf.version");
        return Map.of("name", name, "supports", List.of("reencode", "time"));
      } else if (request.op.equals("reencode")) {
        return Map.of("hex", HEX.formatHex(PARSER.parseFrom(HEX.parseHex(request.hex)).toByteArray()));
      } else if (request.op.equals("time") && request.task.equals("reencode")) {
        return Map.of("seconds", timePasses(request.inputs, request.passes));
      }
      return Map.of("unsupported", "an unknown operation");
    } catch (InvalidProtocolBufferException error) {
      return Map.of("refused", error.getMessage());
    }
  }

  public static void main(String[] arguments) throws IOException {
    Gson gson = new Gson();
    var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = lines.readLine(); line != null; line = lines.readLine()) {
      Request request = gson.fromJson(line, Request.class);
      Map<String, Object> reply = new HashMap<>(answer(request));
      reply.put("id", request.id);
      System.out.println(gson.toJson(reply));
      System.out.flush();
    }
  }
}
