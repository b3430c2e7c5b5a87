import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.yarn.api.ApplicationMasterProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.protocolrecords.FinishApplicationMasterRequest;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterRequest;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.ApplicationMasterNotRegisteredException;

/**
 * A minimal ApplicationMaster. It registers, runs the command in its arguments, sends heartbeats, and
 * unregisters with the command's result. Requires the Hadoop jars
 * and the node's yarn-site.xml on its classpath.
 */
public class CommandMaster {
  public static void main(String[] command) throws Exception {
    var resourceManager = ClientRMProxy.createRMProxy(new YarnConfiguration(), ApplicationMasterProtocol.class);
    var registration = RegisterApplicationMasterRequest.newInstance("", -1, "");
    resourceManager.registerApplicationMaster(registration);

    Process child = new ProcessBuilder(command).inheritIO().start();
    int responseId = 0;
    while (true) {
      try {
        if (!child.waitFor(1, TimeUnit.SECONDS)) {
          var heartbeat = AllocateRequest.newInstance(responseId, 0, List.of(), List.of(), null);
          responseId = resourceManager.allocate(heartbeat).getResponseId();
          continue;
        }

        var status = child.exitValue() == 0 ? FinalApplicationStatus.SUCCEEDED : FinalApplicationStatus.FAILED;
        var result = FinishApplicationMasterRequest.newInstance(status, "exit code " + child.exitValue(), "");
        if (resourceManager.finishApplicationMaster(result).getIsUnregistered()) { // true once the result is stored
          System.exit(0);
        }
        Thread.sleep(50);
      } catch (ApplicationMasterNotRegisteredException exception) {
        // The ResourceManager has restarted.
        resourceManager.registerApplicationMaster(registration);
        responseId = 0;
      }
    }
  }
}
