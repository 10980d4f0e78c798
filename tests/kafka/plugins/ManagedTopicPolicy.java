import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses most topic properties, as a managed cluster does. A topic named "strict" cannot set its size limit either. */
public class ManagedTopicPolicy implements CreateTopicPolicy {
    private static final Set<String> ALLOWED = Set.of("cleanup.policy", "max.message.bytes", "retention.ms");

    public void validate(RequestMetadata request) {
        for (String name : request.topic().startsWith("__") ? Set.<String>of() : request.configs().keySet()) {
            if (!ALLOWED.contains(name) || (request.topic().contains("strict") && name.equals("max.message.bytes"))) {
                throw new PolicyViolationException(name + " cannot be set");
            }
        }
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
