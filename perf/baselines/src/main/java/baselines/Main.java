package baselines;

import java.sql.SQLException;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Starts one of the two baselines, which then runs until the process is stopped. */
public final class Main {
    private static final String USAGE =
            "usage: java -jar baselines.jar listener|parallel BROKERS TOPIC GROUP JDBC_URL STUB_URL"
                    + " [THREADS]";
    private static final int DEFAULT_PARALLEL_THREADS = 64;

    private Main() {}

    public static void main(String[] args) throws SQLException {
        if (args.length < 6 || args.length > 7 || !args[0].matches("listener|parallel")) {
            System.err.println(USAGE);
            System.exit(2);
        }
        boolean listener = args[0].equals("listener");
        Map<String, Object> kafka = consumerSettings(args[1], args[3]);
        String topic = args[2];

        int threads;
        if (args.length == 7) {
            threads = Integer.parseInt(args[6]);
        } else {
            threads = listener ? Listener.partitionCount(kafka, topic) : DEFAULT_PARALLEL_THREADS;
        }
        var payments = new Payments(new Ledger(args[4], threads), new Stripe(args[5], threads));
        Runnable stop =
                listener
                        ? Listener.start(kafka, topic, threads, payments)
                        : Parallel.start(kafka, topic, threads, payments);
        Runtime.getRuntime().addShutdownHook(new Thread(stop));
    }

    private static Map<String, Object> consumerSettings(String brokers, String group) {
        return Map.of(
                ConsumerConfig.BOOTSTRAP_SERVERS_CONFIG, brokers,
                ConsumerConfig.GROUP_ID_CONFIG, group,
                ConsumerConfig.AUTO_OFFSET_RESET_CONFIG, "earliest",
                ConsumerConfig.ENABLE_AUTO_COMMIT_CONFIG, false,
                ConsumerConfig.ISOLATION_LEVEL_CONFIG, "read_committed",
                ConsumerConfig.MAX_POLL_RECORDS_CONFIG, 1000,
                ConsumerConfig.KEY_DESERIALIZER_CLASS_CONFIG, ByteArrayDeserializer.class,
                ConsumerConfig.VALUE_DESERIALIZER_CLASS_CONFIG, ByteArrayDeserializer.class);
    }
}
