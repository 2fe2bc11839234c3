#include "perf/stub/read.h"

#include "perf/stub/render.h"
#include "perf/stub/routes.h"

#include <microhttpd.h>

enum {
    PAGE_DEFAULT = 10,
    PAGE_MAX = 100,
};

/* A list request while its parameters are read. */
struct listing {
    struct store *store;
    struct call *call;
    struct list_query query;
    int64_t limit;
    bool valid;
};

static bool reject_missing(struct call *call, unsigned status, const char *param, const char *id)
{
    return call_reject(call, status, "resource_missing", param, "No such object: '%s'", id);
}

static bool read_number(struct call *call, const char *name, const char *text, int64_t min,
                        int64_t max, int64_t *number)
{
    return g_ascii_string_to_signed(text, 10, min, max, number, NULL) ||
           call_reject(call, 400, "parameter_invalid_integer", name, "Invalid integer: %s", text);
}

static bool read_created(struct listing *listing, const char *name, const char *text)
{
    /* How each comparison moves the bounds from the given time, if it sets them. */
    static const struct {
        const char *name;
        bool sets_min, sets_max;
        int shift;
    } comparisons[] = {
        {"created", true, true, 0},       {"created[gte]", true, false, 0},
        {"created[gt]", true, false, 1},  {"created[lte]", false, true, 0},
        {"created[lt]", false, true, -1},
    };
    struct list_query *query = &listing->query;
    for (size_t i = 0; i < G_N_ELEMENTS(comparisons); i++) {
        int64_t time = 0;
        if (!g_str_equal(name, comparisons[i].name))
            continue;
        if (!read_number(listing->call, name, text, INT64_MIN + 1, INT64_MAX - 1, &time))
            return false;
        if (comparisons[i].sets_min)
            query->created_min = MAX(query->created_min, time + comparisons[i].shift);
        if (comparisons[i].sets_max)
            query->created_max = MIN(query->created_max, time + comparisons[i].shift);
        return true;
    }
    return call_reject(listing->call, 400, "parameter_unknown", NULL,
                       "Received unknown parameter: %s", name);
}

static bool read_parameter(struct listing *listing, const char *name, const char *text)
{
    struct list_query *query = &listing->query;
    if (g_str_equal(name, "limit"))
        return read_number(listing->call, name, text, 1, PAGE_MAX, &listing->limit);
    if (g_str_equal(name, "customer")) {
        query->customer = store_peek_customer(listing->store, text);
        return query->customer->state != CUSTOMER_MISSING ||
               reject_missing(listing->call, 400, name, text);
    }
    if (g_str_equal(name, "starting_after")) {
        query->after = store_find(listing->store, query->endpoint, text);
        return query->after || reject_missing(listing->call, 400, name, text);
    }
    return read_created(listing, name, text);
}

static enum MHD_Result visit_parameter(void *context, G_GNUC_UNUSED enum MHD_ValueKind kind,
                                       const char *name, const char *text)
{
    struct listing *listing = context;
    listing->valid = read_parameter(listing, name, text ? text : "");
    return listing->valid ? MHD_YES : MHD_NO;
}

void read_payments(struct stub *stub, struct call *call)
{
    const struct route *route = call->route;
    struct listing listing = {
        .store = &stub->store,
        .call = call,
        .query = {.endpoint = route->endpoint, .created_min = INT64_MIN, .created_max = INT64_MAX},
        .limit = PAGE_DEFAULT,
        .valid = true,
    };
    MHD_get_connection_values(call->connection, MHD_GET_ARGUMENT_KIND, visit_parameter, &listing);
    if (!listing.valid)
        return;

    const struct payment *page[PAGE_MAX + 1];
    size_t limit = (size_t)listing.limit;
    size_t count = store_list(&stub->store, &listing.query, page, limit + 1);
    g_string_append(call->answer, "{\"object\": \"list\", \"data\": [");
    for (size_t i = 0; i < MIN(count, limit); i++) {
        g_string_append(call->answer, i > 0 ? ",\n" : "");
        render_payment(call->answer, page[i], route->endpoint);
    }
    g_string_append_printf(call->answer, "], \"has_more\": %s, \"url\": \"%s\"}",
                           count > limit ? "true" : "false", call->path);
}

void read_payment(struct stub *stub, struct call *call)
{
    const struct route *route = call->route;
    const char *id = call->object_id;
    const struct payment *payment = store_find(&stub->store, route->endpoint, id);
    if (payment)
        render_payment(call->answer, payment, route->endpoint);
    else
        reject_missing(call, 404, "id", id);
}

void read_customer(struct stub *stub, struct call *call)
{
    const char *id = call->object_id;
    const struct customer *customer = store_peek_customer(&stub->store, id);
    if (*id && g_utf8_validate(id, -1, NULL) && customer->state != CUSTOMER_MISSING)
        render_customer(call->answer, id, customer, call->livemode);
    else
        reject_missing(call, 404, "id", id);
}

void read_account(struct stub *stub, struct call *call)
{
    render_account(call->answer, stub->config.account_id, stub->config.charges_enabled);
}
