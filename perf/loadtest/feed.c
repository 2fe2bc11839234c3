#include "perf/loadtest/feed.h"

#include <stdlib.h>
#include <string.h>

#include "io/commands/billing/source.h"
#include "io/sys/clock.h"
#include "io/sys/progress.h"
#include "perf/loadtest/interrupt.h"

enum {
    HEAD_START_MS = 10
};

bool feed_open(struct feed *feed, const struct workload *workload, const struct settings *settings,
               struct error *error)
{
    /* The user's own properties come later, and so prevail. */
    const struct text_list *given = &settings->kafka_properties;
    const char **properties = must_alloc(given->count + 1, sizeof *properties);
    properties[0] = workload->plan->arrival_rate ? "linger.ms=0" : "linger.ms=50";
    for (size_t i = 0; i < given->count; i++)
        properties[i + 1] = given->items[i];
    struct settings own = *settings;
    own.kafka_properties = (struct text_list){properties, given->count + 1};
    feed->workload = workload;
    feed->topic = settings->topics.items[0];
    feed->producer = producer_open(&own, error);
    free(properties);
    return feed->producer && producer_check_topic(feed->producer, feed->topic, error);
}

static void sleep_until_due(const struct feed *feed, int64_t position)
{
    int64_t due_us =
        feed->origin_ms * 1000 + position * 1000000 / feed->workload->plan->arrival_rate;
    struct timespec due = {due_us / 1000000, due_us % 1000000 * 1000};
    clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &due, NULL);
}

static bool publish(struct feed *feed, int64_t position)
{
    struct draft draft;
    const struct command *command = workload_command(feed->workload, position, &draft);
    char *value = command_to_json(command);
    struct message message = {feed->topic, command->customer_id, value, strlen(value), NULL};
    bool ok = producer_publish(feed->producer, &message);
    free(value);
    return ok;
}

static void *publish_all(void *context)
{
    struct feed *feed = context;
    bool going = true;
    for (int64_t position = 0; going && position < feed->workload->count; position++) {
        if (feed->workload->plan->arrival_rate)
            sleep_until_due(feed, position);
        else
            progress_count("Published", position + 1);
        going = !feed->stopping && interrupt_check(&feed->error) && publish(feed, position);
    }
    feed->ok = !feed->stopping && interrupt_check(&feed->error) &&
               producer_flush(feed->producer, &feed->error);
    feed->ended = true;
    return NULL;
}

bool feed_start(struct feed *feed, struct error *error)
{
    if (!feed->workload->plan->arrival_rate) {
        publish_all(feed);
        feed->origin_ms = clock_unix_ms();
        return feed_check(feed, error);
    }
    feed->origin_ms = clock_unix_ms() + HEAD_START_MS;
    int cause = pthread_create(&feed->thread, NULL, publish_all, feed);
    feed->has_thread = cause == 0;
    return feed->has_thread || error_set(error, "cannot start a thread: %s", strerror(cause));
}

bool feed_check(const struct feed *feed, struct error *error)
{
    return !feed->ended || feed->ok || error_set(error, "%s", feed->error.message);
}

void feed_close(struct feed *feed)
{
    feed->stopping = true;
    if (feed->has_thread)
        pthread_join(feed->thread, NULL);
    producer_close(feed->producer);
    feed->has_thread = false;
    feed->producer = NULL;
}
