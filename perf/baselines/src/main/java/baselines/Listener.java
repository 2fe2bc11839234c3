package baselines;

import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.listener.BatchListenerFailedException;
import org.springframework.kafka.listener.BatchMessageListener;
import org.springframework.kafka.listener.ConcurrentMessageListenerContainer;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.util.backoff.FixedBackOff;

/** The textbook consumer: the container behind Spring's batch {@code @KafkaListener}. */
final class Listener {
    private static final long RETRY_DELAY_MS = 100;

    private Listener() {}

    static int partitionCount(Map<String, Object> kafka, String topic) {
        try (var consumer = new KafkaConsumer<byte[], byte[]>(kafka)) {
            return consumer.partitionsFor(topic).size();
        }
    }

    /** Returns the action that stops it. */
    static Runnable start(Map<String, Object> kafka, String topic, int threads, Payments payments) {
        BatchMessageListener<byte[], byte[]> listener = batch -> process(batch, payments);
        var properties = new ContainerProperties(topic);
        properties.setAckMode(ContainerProperties.AckMode.BATCH);
        properties.setMessageListener(listener);

        var factory = new DefaultKafkaConsumerFactory<byte[], byte[]>(kafka);
        var container = new ConcurrentMessageListenerContainer<>(factory, properties);
        container.setConcurrency(threads);
        container.setCommonErrorHandler(
                new DefaultErrorHandler(
                        new FixedBackOff(RETRY_DELAY_MS, FixedBackOff.UNLIMITED_ATTEMPTS)));
        container.start();
        return container::stop;
    }

    private static void process(List<ConsumerRecord<byte[], byte[]>> batch, Payments payments) {
        for (var record : batch) {
            try {
                payments.process(record.value());
            } catch (RuntimeException failure) {
                // Spring commits the records before this one and redelivers the rest.
                throw new BatchListenerFailedException("payment failed", failure, record);
            }
        }
    }
}
