package baselines;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.sql.SQLException;

/** What both baselines do for each record: check, write PENDING, charge, write the outcome. */
final class Payments {
    private final ObjectReader commands = new ObjectMapper().readerFor(Command.class);
    private final Ledger ledger;
    private final Stripe stripe;

    Payments(Ledger ledger, Stripe stripe) {
        this.ledger = ledger;
        this.stripe = stripe;
    }

    /** Throws when the record must be delivered again. Its key then prevents a second charge. */
    void process(byte[] value) {
        try {
            Command command = commands.readValue(value);
            String key = command.key();
            if (ledger.isFinished(key)) {
                return;
            }
            ledger.markPending(key, command);
            ledger.finish(key, stripe.charge(key, command));
        } catch (IOException | SQLException failure) {
            throw new IllegalStateException(failure);
        }
    }
}
