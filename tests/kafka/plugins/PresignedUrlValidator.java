import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Accepts a token in the form that MSK expects, for the tests' access key and region. It checks no signature. */
public class PresignedUrlValidator implements AuthenticateCallbackHandler {
    private static final String EXPECTED_URL = "https://kafka.eu-west-1.amazonaws.com/\\?Action=kafka-cluster%3AConnect"
            + ".*X-Amz-Credential=EXAMPLEKEY%2F.*X-Amz-Signature=[0-9a-f]{64}.*";

    record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
            implements OAuthBearerToken {}

    public void handle(Callback[] callbacks) {
        if (callbacks[0] instanceof OAuthBearerValidatorCallback callback) {
            if (new String(Base64.getUrlDecoder().decode(callback.tokenValue())).matches(EXPECTED_URL)) {
                long now = System.currentTimeMillis();
                callback.token(new Token(callback.tokenValue(), Set.of(), now + 900_000, "service", now));
            } else {
                callback.error("invalid_token", null, null);
            }
        }
    }

    public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> entries) {}

    public void close() {}
}
