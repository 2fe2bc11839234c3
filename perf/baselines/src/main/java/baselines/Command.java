package baselines;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;

/** The fields of a payment command that a benchmark uses. */
@JsonIgnoreProperties(ignoreUnknown = true)
record Command(
        String orderId,
        String eventId,
        String customerId,
        long amountCents,
        String currency,
        String paymentMethodId) {

    private static final int KEY_BYTES = 20;

    String id() {
        return orderId != null ? orderId : eventId;
    }

    /** The same idempotency key as chargeonce derives. */
    String key() {
        byte[] identity = (customerId + "|" + id() + "|" + amountCents).getBytes(UTF_8);
        try {
            byte[] digest = MessageDigest.getInstance("SHA-256").digest(identity);
            return "kb_" + HexFormat.of().formatHex(digest, 0, KEY_BYTES);
        } catch (NoSuchAlgorithmException impossible) {
            throw new AssertionError(impossible);
        }
    }
}
