/* The account's events. Those of a payment's creation are derived when somebody asks, so that a
 * create request pays nothing for them. */
#pragma once

#include "perf/stub/store.h"

#include <jansson.h>

#define EVENTS_REACH_S (INT64_C(30) * 24 * 60 * 60)

enum event_subject {
    SUBJECT_NEW_PAYMENT, /* a payment, to be shown as it was created */
    SUBJECT_PAYMENT,     /* a copy of one */
    SUBJECT_TEXT,        /* the event's `data` and `request`, as members of a JSON object */
};

struct event {
    struct object object;
    const char *type;
    const void *subject; /* NULL once a copy has taken its place */
    GQuark api_version;
    uint8_t subject_kind;
    bool hidden;
};

/* How the next events come out. */
struct event_style {
    GQuark api_version;
    bool late; /* hidden until they are released */
    bool twice;
};

struct events {
    struct store *store;
    struct collection all;
    struct event_style style;
    uint32_t payments_derived;
};

void events_init(struct events *events, struct store *store);

/* Derives the events of the payments made since the last call. The functions below that add or
 * change events do so themselves. */
void events_catch_up(struct events *events);

/* Emits what Stripe does when a payment reaches its present state. */
void events_of_state(struct events *events, const struct payment *payment);

/* `type` lasts, here and below. */
void events_of_payment(struct events *events, const char *type, const struct payment *payment);

/* Takes over `object` and `previous`, the attributes that changed, which may be NULL.
 * `key` is the idempotency key of the request that caused it, or NULL. */
void events_of_object(struct events *events, const char *type, json_t *object, json_t *previous,
                      const char *key);

/* Shows the late events at their own time, or, `reversed`, as new ones in the opposite order.
 * Returns how many. */
int64_t events_release(struct events *events, bool reversed);

/* Moves all events this far into the past. */
void events_age(struct events *events, int64_t seconds);

bool event_is_visible(const struct event *event);

/* NULL unless the event is visible. */
const struct event *events_find(const struct events *events, const char *id);

void event_render(GString *out, const struct event *event, bool livemode);
