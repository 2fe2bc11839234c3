package baselines;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.net.URLEncoder;
import org.apache.hc.client5.http.impl.classic.CloseableHttpClient;
import org.apache.hc.client5.http.impl.classic.HttpClients;
import org.apache.hc.client5.http.impl.io.PoolingHttpClientConnectionManagerBuilder;
import org.apache.hc.core5.http.ClassicHttpResponse;
import org.apache.hc.core5.http.ContentType;
import org.apache.hc.core5.http.HttpStatus;
import org.apache.hc.core5.http.io.support.ClassicRequestBuilder;

/** A lean Stripe client: pooled connections, and only the fields it needs are bound. */
final class Stripe {
    private static final String AUTHORIZATION = "Bearer sk_test_baseline";

    record Outcome(boolean paid, String stripeId) {}

    @JsonIgnoreProperties(ignoreUnknown = true)
    record Intent(String id, String status) {}

    private final ObjectMapper json = new ObjectMapper();
    private final CloseableHttpClient http;
    private final String url;

    Stripe(String url, int threads) {
        this.url = url;
        this.http =
                HttpClients.createMinimal(
                        PoolingHttpClientConnectionManagerBuilder.create()
                                .setMaxConnTotal(threads)
                                .setMaxConnPerRoute(threads)
                                .build());
    }

    /** Throws unless Stripe answers with a payment or a decline. */
    Outcome charge(String key, Command command) throws IOException {
        String method =
                command.paymentMethodId() != null
                        ? command.paymentMethodId()
                        : defaultMethod(command.customerId());
        String form =
                "confirm=true&off_session=true&amount=" + command.amountCents()
                        + "&currency=" + encode(command.currency())
                        + "&customer=" + encode(command.customerId())
                        + "&payment_method=" + encode(method)
                        + "&metadata%5Bchargeonce_id%5D=" + encode(command.id());
        var request =
                ClassicRequestBuilder.post(url + "/v1/payment_intents")
                        .addHeader("Authorization", AUTHORIZATION)
                        .addHeader("Idempotency-Key", key)
                        .setEntity(form, ContentType.APPLICATION_FORM_URLENCODED);
        return http.execute(request.build(), this::readOutcome);
    }

    private Outcome readOutcome(ClassicHttpResponse response) throws IOException {
        if (response.getCode() == HttpStatus.SC_PAYMENT_REQUIRED) {
            return new Outcome(false, null);
        }
        Intent intent = json.readValue(successBody(response), Intent.class);
        return new Outcome(intent.status().equals("succeeded"), intent.id());
    }

    private String defaultMethod(String customerId) throws IOException {
        var request =
                ClassicRequestBuilder.get(url + "/v1/customers/" + encode(customerId))
                        .addHeader("Authorization", AUTHORIZATION);
        return http.execute(request.build(), response -> json.readTree(successBody(response)))
                .at("/invoice_settings/default_payment_method")
                .asText();
    }

    private static byte[] successBody(ClassicHttpResponse response) throws IOException {
        if (response.getCode() != HttpStatus.SC_OK) {
            throw new IOException("Stripe answered " + response.getCode());
        }
        return response.getEntity().getContent().readAllBytes();
    }

    private static String encode(String text) {
        return URLEncoder.encode(text, UTF_8);
    }
}
