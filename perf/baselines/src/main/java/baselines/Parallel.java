package baselines;

import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelConsumerOptions.CommitMode;
import io.confluent.parallelconsumer.ParallelConsumerOptions.ProcessingOrder;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;

/** Confluent Parallel Consumer at its most concurrent: unordered, with asynchronous commits. */
final class Parallel {
    private Parallel() {}

    /** Returns the action that stops it. */
    static Runnable start(Map<String, Object> kafka, String topic, int threads, Payments payments) {
        var options =
                ParallelConsumerOptions.<byte[], byte[]>builder()
                        .consumer(new KafkaConsumer<>(kafka))
                        .ordering(ProcessingOrder.UNORDERED)
                        .maxConcurrency(threads)
                        .commitMode(CommitMode.PERIODIC_CONSUMER_ASYNCHRONOUS)
                        .commitInterval(Duration.ofSeconds(1))
                        // The default buffer starts at two records a thread and grows slowly.
                        .messageBufferSize(Math.max(10_000, 4 * threads))
                        .build();
        var processor = ParallelStreamProcessor.createEosStreamProcessor(options);
        processor.subscribe(List.of(topic));
        processor.poll(context -> payments.process(context.value()));
        return processor::close;
    }
}
