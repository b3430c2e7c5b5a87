import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.InetSocketAddress;
import java.security.PrivilegedAction;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.ipc.RPC;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.*;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.ipc.YarnRPC;
import org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocol;
import org.apache.hadoop.yarn.server.api.ResourceTracker;
import org.apache.hadoop.yarn.server.api.protocolrecords.*;

/**
 * Generates load over Hadoop RPC. Each input line, "OPERATION PORT CONNECTIONS SECONDS MAX_CALLS", runs a closed loop
 * against 127.0.0.1 and produces one line of JSON. One process serves the whole benchmark, so that its JIT stays warm.
 */
public class HadoopLoad {
  static final String HOST = "127.0.0.1";
  static final String POLICY_MANAGER =
      "org.apache.hadoop.yarn.server.federation.policies.manager.WeightedHomePolicyManager";
  static final YarnConfiguration CONF = new YarnConfiguration();
  static final long CLUSTER_TIMESTAMP = System.currentTimeMillis();
  static final AtomicInteger SEQUENCE = new AtomicInteger();

  /** Sends one request with a unique sequence number. Throws if the request fails. */
  interface Call {
    void send(int sequence) throws Exception;
  }

  public static void main(String[] args) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
      error.printStackTrace();
      System.exit(1);
    });
    System.out.println("{}"); // signals readiness

    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      String[] fields = line.split(" ");
      int port = Integer.parseInt(fields[1]);
      int connectionCount = Integer.parseInt(fields[2]);
      int durationSeconds = Integer.parseInt(fields[3]);
      int maxCalls = Integer.parseInt(fields[4]);
      System.out.println(runClosedLoop(fields[0], port, connectionCount, durationSeconds, maxCalls));
    }
    System.exit(0);
  }

  static String runClosedLoop(String operation, int port, int connectionCount, int durationSeconds, int maxCalls)
      throws Exception {
    List<Object> proxies = new ArrayList<>();
    List<Call> calls = new ArrayList<>();
    for (int index = 0; index < connectionCount; index++) {
      calls.add(createCall(operation, port, "user" + index, proxies));
    }

    long[] latenciesNanos = new long[maxCalls];
    var startedCount = new AtomicInteger();
    var completedCount = new AtomicInteger();
    long startNanos = System.nanoTime();
    long deadlineNanos = startNanos + durationSeconds * 1_000_000_000L;

    List<Thread> workers = new ArrayList<>();
    for (Call call : calls) {
      var worker = new Thread(() -> {
        while (System.nanoTime() < deadlineNanos && startedCount.getAndIncrement() < maxCalls) {
          long latencyNanos = measureLatencyNanos(operation, call);
          latenciesNanos[completedCount.getAndIncrement()] = latencyNanos;
        }
      });
      worker.start();
      workers.add(worker);
    }
    for (Thread worker : workers) {
      worker.join();
    }
    double elapsedSeconds = (System.nanoTime() - startNanos) / 1e9;

    for (Object proxy : proxies) {
      RPC.stopProxy(proxy);
    }
    return formatResult(Arrays.copyOf(latenciesNanos, completedCount.get()), elapsedSeconds);
  }

  static long measureLatencyNanos(String operation, Call call) {
    long startNanos = System.nanoTime();
    try {
      call.send(SEQUENCE.incrementAndGet());
    } catch (Exception error) {
      throw new IllegalStateException(operation + " failed", error);
    }
    return System.nanoTime() - startNanos;
  }

  static String formatResult(long[] latenciesNanos, double elapsedSeconds) {
    Arrays.sort(latenciesNanos);
    int callCount = latenciesNanos.length;
    double p50Ms = latenciesNanos[callCount / 2] / 1e6;
    double p99Ms = latenciesNanos[(int) (callCount * 0.99)] / 1e6;
    return String.format(Locale.ROOT, "{\"calls\":%d,\"seconds\":%f,\"p50_ms\":%f,\"p99_ms\":%f}",
        callCount, elapsedSeconds, p50Ms, p99Ms);
  }

  static SubmitApplicationRequest buildSubmission(ApplicationId applicationId, int sequence) {
    var launchContext = ContainerLaunchContext.newInstance(null, null, List.of("true"), null, null, null);
    return SubmitApplicationRequest.newInstance(ApplicationSubmissionContext.newInstance(applicationId, "load",
        selectLeafQueue(sequence), Priority.newInstance(0), launchContext, false, true, 1, Resource.newInstance(128, 1)));
  }

  /** Makes the two calls with which every Hadoop client submits. */
  static ApplicationId createAndSubmit(ApplicationClientProtocol rm, int sequence) throws Exception {
    var applicationId = rm.getNewApplication(GetNewApplicationRequest.newInstance()).getApplicationId();
    rm.submitApplication(buildSubmission(applicationId, sequence));
    return applicationId;
  }

  static String selectLeafQueue(int sequence) {
    return "root.p" + sequence % 2 + ".q" + sequence % 5;
  }

  static Call createCall(String operation, int port, String user, List<Object> proxies) throws Exception {
    switch (operation) {
      case "submit": {
        var rm = openProxy(ApplicationClientProtocol.class, port, user, proxies);
        return sequence -> rm.submitApplication(
            buildSubmission(ApplicationId.newInstance(CLUSTER_TIMESTAMP, sequence), sequence));
      }
      case "create_and_submit": {
        var rm = openProxy(ApplicationClientProtocol.class, port, user, proxies);
        return sequence -> createAndSubmit(rm, sequence);
      }
      case "get_report": {
        var rm = openProxy(ApplicationClientProtocol.class, port, user, proxies);
        var request = GetApplicationReportRequest.newInstance(createAndSubmit(rm, SEQUENCE.incrementAndGet()));
        return sequence -> Objects.requireNonNull(rm.getApplicationReport(request).getApplicationReport());
      }
      case "get_queue": {
        var rm = openProxy(ApplicationClientProtocol.class, port, user, proxies);
        return sequence -> Objects.requireNonNull(rm.getQueueInfo(
            GetQueueInfoRequest.newInstance(selectLeafQueue(sequence), false, false, false)).getQueueInfo());
      }
      case "set_policy": {
        var admin = openProxy(ResourceManagerAdministrationProtocol.class, port, user, proxies);
        var weights = FederationQueueWeight.newInstance("c0:0.5,c1:0.5", "c0:0.5,c1:0.5", "1.0");
        return sequence -> admin.saveFederationQueuePolicy(
            SaveFederationQueuePolicyRequest.newInstance("root.other" + sequence % 100, weights, POLICY_MANAGER));
      }
      case "get_policy": {
        var admin = openProxy(ResourceManagerAdministrationProtocol.class, port, user, proxies);
        return sequence -> admin.listFederationQueuePolicies(QueryFederationQueuePoliciesRequest.newInstance(
            10, 1, "root.other" + sequence % 100, null)).getFederationQueueWeights().get(0);
      }
      case "reload": {
        var admin = openProxy(ResourceManagerAdministrationProtocol.class, port, user, proxies);
        return sequence -> admin.refreshQueues(RefreshQueuesRequest.newInstance());
      }
      case "add_node": {
        // The node has capacity for every application but sends no heartbeat, so no container is launched.
        var tracker = openProxy(ResourceTracker.class, port, user, proxies);
        return sequence -> tracker.registerNodeManager(RegisterNodeManagerRequest.newInstance(
            NodeId.newInstance(HOST, 1), 2, Resource.newInstance(1 << 30, 1 << 23), "3.4.2", null, null));
      }
      default:
        throw new IllegalArgumentException(operation);
    }
  }

  /** Hadoop shares a connection among callers with one UserGroupInformation, so each caller has its own. */
  static <T> T openProxy(Class<T> protocol, int port, String user, List<Object> proxies) {
    PrivilegedAction<Object> createProxy =
        () -> YarnRPC.create(CONF).getProxy(protocol, new InetSocketAddress(HOST, port), CONF);
    Object proxy = UserGroupInformation.createRemoteUser(user).doAs(createProxy);
    proxies.add(proxy);
    return protocol.cast(proxy);
  }
}
