package baselines;

import com.zaxxer.hikari.HikariDataSource;
import java.sql.SQLException;

/** The payment_records table, over plain JDBC. Each statement commits by itself: one round trip. */
final class Ledger {
    private static final int CONNECTIONS_MAX = 32;

    private static final String CREATE =
            """
            CREATE TABLE IF NOT EXISTS payment_records (
                idempotency_key text COLLATE "C" PRIMARY KEY,
                customer_id text NOT NULL,
                order_id text NOT NULL,
                amount_cents bigint NOT NULL,
                stripe_charge_id text,
                status text NOT NULL,
                updated_at timestamptz NOT NULL DEFAULT now())""";
    private static final String SELECT =
            "SELECT 1 FROM payment_records WHERE idempotency_key = ? AND status <> 'PENDING'";
    private static final String INSERT =
            """
            INSERT INTO payment_records (idempotency_key, customer_id, order_id, amount_cents, status)
            VALUES (?, ?, ?, ?, 'PENDING') ON CONFLICT DO NOTHING""";
    private static final String UPDATE =
            """
            UPDATE payment_records SET status = ?, stripe_charge_id = ?, updated_at = now()
            WHERE idempotency_key = ?""";

    private final HikariDataSource pool = new HikariDataSource();

    Ledger(String jdbcUrl, int threads) throws SQLException {
        pool.setJdbcUrl(jdbcUrl);
        pool.setUsername(System.getenv("PGUSER"));
        pool.setPassword(System.getenv("PGPASSWORD"));
        pool.setMaximumPoolSize(Math.min(threads, CONNECTIONS_MAX));
        // A plan cached while the table is empty must not be a sequential scan.
        pool.setConnectionInitSql("SET enable_seqscan = off");
        try (var connection = pool.getConnection();
                var statement = connection.createStatement()) {
            statement.execute(CREATE);
        }
    }

    boolean isFinished(String key) throws SQLException {
        try (var connection = pool.getConnection();
                var statement = connection.prepareStatement(SELECT)) {
            statement.setString(1, key);
            return statement.executeQuery().next();
        }
    }

    void markPending(String key, Command command) throws SQLException {
        write(INSERT, key, command.customerId(), command.id(), command.amountCents());
    }

    void finish(String key, Stripe.Outcome outcome) throws SQLException {
        write(UPDATE, outcome.paid() ? "COMPLETED" : "FAILED", outcome.stripeId(), key);
    }

    private void write(String sql, Object... parameters) throws SQLException {
        try (var connection = pool.getConnection();
                var statement = connection.prepareStatement(sql)) {
            for (int i = 0; i < parameters.length; i++) {
                statement.setObject(i + 1, parameters[i]);
            }
            statement.executeUpdate();
        }
    }
}
