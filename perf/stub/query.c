#include "perf/stub/query.h"

#include "perf/stub/balance.h"

#include <microhttpd.h>

enum {
    PAGE_DEFAULT = 10,
    PAGE_MAX = 100,
};

static bool read_number(struct call *call, const char *name, const char *text, int64_t min,
                        int64_t max, int64_t *number)
{
    return g_ascii_string_to_signed(text, 10, min, max, number, NULL) ||
           call_reject(call, 400, "parameter_invalid_integer", name, "Invalid integer: %s", text);
}

static bool reject_unknown(struct call *call, const char *name)
{
    return call_reject(call, 400, "parameter_unknown", NULL, "Received unknown parameter: %s",
                       name);
}

static bool read_created(struct query *query, const char *name, const char *text)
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
    struct page_query *page = &query->page;
    for (size_t i = 0; i < G_N_ELEMENTS(comparisons); i++) {
        int64_t time = 0;
        if (!g_str_equal(name, comparisons[i].name))
            continue;
        if (!read_number(query->call, name, text, INT64_MIN + 1, INT64_MAX - 1, &time))
            return false;
        if (comparisons[i].sets_min)
            page->created_min = MAX(page->created_min, time + comparisons[i].shift);
        if (comparisons[i].sets_max)
            page->created_max = MIN(page->created_max, time + comparisons[i].shift);
        return true;
    }
    return reject_unknown(query->call, name);
}

static bool read_cursor(struct query *query, const char *name, const char *text,
                        const struct object **cursor)
{
    if (query->page.older_than || query->page.newer_than)
        return call_reject(query->call, 400, "parameters_exclusive", name,
                           "Give only one of starting_after and ending_before.");
    *cursor = query->resource->find(query, text);
    return *cursor || call_reject_missing(query->call, 400, name, text);
}

static bool read_type(struct query *query, const char *name, const char *text)
{
    size_t count = g_strv_length((char **)query->types);
    if (count == TYPES_MAX)
        return call_reject(query->call, 400, NULL, name, "Give up to %d types.", TYPES_MAX);
    if (g_str_equal(name, "type"))
        query->type_pattern = text;
    else
        query->types[count] = text;
    return !(query->type_pattern && query->types[0]) ||
           call_reject(query->call, 400, "parameters_exclusive", name,
                       "Give only one of type and types.");
}

static bool read_payout(struct query *query, const char *name, const char *text)
{
    query->payout = collection_get(&query->stub->payouts, stripe_id_read(PAYOUT_PREFIX, text));
    if (!query->payout)
        return call_reject_missing(query->call, 400, name, text);
    return query->payout->is_automatic ||
           call_reject(query->call, 400, NULL, name, "Only an automatic payout can be listed.");
}

static bool read_filter(struct query *query, const char *name, const char *text)
{
    struct store *store = &query->stub->store;
    if (g_str_has_prefix(name, "type"))
        return read_type(query, name, text);
    if (g_str_equal(name, "payout"))
        return read_payout(query, name, text);
    if (g_str_equal(name, "customer")) {
        query->customer = store_peek_customer(store, text);
        return query->customer->state != CUSTOMER_MISSING ||
               call_reject_missing(query->call, 400, name, text);
    }
    query->payment =
        store_find(store, g_str_equal(name, "charge") ? ENDPOINT_CHARGES : ENDPOINT_INTENTS, text);
    return query->payment || call_reject_missing(query->call, 400, name, text);
}

static bool read_expansion(struct query *query, const char *text)
{
    const char *prefix = query->is_list ? "data." : "";
    if (!g_str_has_prefix(text, prefix) ||
        !g_strv_contains(query->resource->expansions, text + strlen(prefix)))
        return call_reject(query->call, 400, NULL, NULL, "This property cannot be expanded (%s).",
                           text);
    query->expands_charge |= g_str_has_suffix(text, "charge");
    query->expands_intent |= g_str_has_suffix(text, "intent");
    query->expands_source |= g_str_has_suffix(text, "source");
    return true;
}

static bool read_parameter(struct query *query, const char *name, const char *text)
{
    /* A list comes as name[] or as name[0]. */
    const char *plain = g_str_has_prefix(name, "types[") ? "types[]" : name;
    if (g_str_has_prefix(name, "expand["))
        return read_expansion(query, text);
    if (!query->is_list)
        return reject_unknown(query->call, name);
    if (g_str_equal(name, "limit"))
        return read_number(query->call, name, text, 1, PAGE_MAX, &query->limit);
    if (g_str_equal(name, "starting_after"))
        return read_cursor(query, name, text, &query->page.older_than);
    if (g_str_equal(name, "ending_before"))
        return read_cursor(query, name, text, &query->page.newer_than);
    if (g_strv_contains(query->resource->filters, plain))
        return read_filter(query, plain, text);
    return read_created(query, name, text);
}

static enum MHD_Result visit_parameter(void *context, G_GNUC_UNUSED enum MHD_ValueKind kind,
                                       const char *name, const char *text)
{
    struct query *query = context;
    query->valid = read_parameter(query, name, text ? text : "");
    return query->valid ? MHD_YES : MHD_NO;
}

static void answer_list(const struct query *query, struct timeline *timeline)
{
    GString *out = query->call->answer;
    const void *page[PAGE_MAX + 1];
    size_t limit = (size_t)query->limit;
    size_t found = timeline_page(timeline, &query->page, page, limit + 1);
    size_t count = MIN(found, limit);
    g_string_append(out, "{\"object\": \"list\", \"data\": [");
    for (size_t i = 0; i < count; i++) {
        g_string_append(out, i > 0 ? ",\n" : "");
        query->resource->render(out, page[query->page.newer_than ? count - 1 - i : i], query);
    }
    g_string_append_printf(out, "], \"has_more\": %s, \"url\": \"%s\"}",
                           found > limit ? "true" : "false", query->call->path);
}

static void answer_object(const struct query *query)
{
    struct call *call = query->call;
    const void *object = query->resource->find(query, call->object_id);
    if (object)
        query->resource->render(call->answer, object, query);
    else
        call_reject_missing(call, 404, "id", call->object_id);
}

void query_answer(struct stub *stub, struct call *call, const struct resource *resource,
                  struct timeline *timeline)
{
    struct query query = {
        .stub = stub,
        .call = call,
        .resource = resource,
        .is_list = !call->object_id,
        .valid = true,
        .page = {.created_min = INT64_MIN,
                 .created_max = INT64_MAX,
                 .shows = resource->shows,
                 .context = &query},
        .limit = PAGE_DEFAULT,
    };
    MHD_get_connection_values(call->connection, MHD_GET_ARGUMENT_KIND, visit_parameter, &query);
    if (query.valid && query.is_list)
        answer_list(&query, query.customer ? &query.customer->timeline : timeline);
    else if (query.valid)
        answer_object(&query);
}
