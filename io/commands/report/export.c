#include "io/commands/report/export.h"

#include <string.h>

#include "io/commands/report/export.sql.h"
#include "io/ledger/rows.h"
#include "io/sys/log.h"
#include "io/sys/progress.h"
#include "io/worker/jobs/events.h"
#include "io/worker/jobs/fees.h"

#define METADATA_PREFIX "metadata."

/* The parameters that the statements of export.sql share, from a filter and its list of states. */
#define FILTERS(filter, state_list)                                                                \
    .run = (filter)->run, .customer = (filter)->customer, .reason = (filter)->reason,              \
    .states = db_array_text(state_list), .since = (filter)->since, .until = (filter)->until
#define EXTRAS(filter)                                                                             \
    .with_net = db_flag((filter)->extras & EXPORT_NET),                                            \
    .with_fees = db_flag((filter)->extras & (EXPORT_FEES | EXPORT_PAID_AT)),                       \
    .with_metadata = db_flag((filter)->extras & EXPORT_METADATA)

bool export_is_narrowed(const struct export_filter *filter)
{
    return filter->customer || filter->ids || filter->reason || filter->since || filter->until ||
           memchr(filter->states, true, sizeof filter->states);
}

/* Only a whole run can be compared with what was expected of it. */
static const char *whole_run(const struct export_filter *filter)
{
    return export_is_narrowed(filter) ? NULL : filter->run;
}

/* Free the result. */
static struct buffer list_states(const struct export_filter *filter)
{
    struct buffer states = {0};
    for (enum state state = 0; (int)state < STATE_COUNT; state++)
        if (filter->states[state])
            db_array_add(&states, state_name(state));
    return states;
}

struct stream {
    PGconn *db;
    export_visitor *visit;
    void *context;
    int64_t count;
};

/* A visitor that fails cancels the query, or the server would send every row that is left. */
static bool visit_or_cancel(void *context, const PGresult *row, struct error *error)
{
    struct stream *stream = context;
    progress_count("Read", ++stream->count);
    if (stream->visit(stream->context, row, error))
        return true;
    char ignored[256];
    PGcancel *cancel = PQgetCancel(stream->db);
    PQcancel(cancel, ignored, sizeof ignored);
    PQfreeCancel(cancel);
    return false;
}

static bool stream_rows(struct stream *stream, struct db_statement statement, struct error *error)
{
    return db_stream(stream->db, statement, visit_or_cancel, stream, error);
}

bool export_stream(const struct export_source *source, enum export_list list, export_visitor *visit,
                   void *context, struct error *error)
{
    const struct export_filter *filter = &source->filter;
    struct stream stream = {source->db, visit, .context = context};
    struct buffer states = list_states(filter);
    bool ok = false;
    switch (list) {
    case EXPORT_PAYMENTS:
        ok = stream_rows(&stream, SQL(export_payments, FILTERS(filter, &states), EXTRAS(filter)),
                         error);
        break;
    case EXPORT_REFUNDS:
        ok = stream_rows(&stream, SQL(export_refunds, FILTERS(filter, &states)), error);
        break;
    case EXPORT_NEVER_RECEIVED:
        ok = stream_rows(&stream, SQL(export_never_received, .run = filter->run), error);
        break;
    case EXPORT_OUTSTANDING:
    case EXPORT_OWED:
        ok = stream_rows(&stream,
                         SQL(export_outstanding, FILTERS(filter, &states), EXTRAS(filter),
                             .whole_run = whole_run(filter), .ids = filter->ids,
                             .only_owed = db_flag(list == EXPORT_OWED)),
                         error);
        break;
    case EXPORT_MOVEMENTS:
        ok = stream_rows(&stream,
                         SQL(export_movements, .run = filter->run, .customer = filter->customer,
                             .since = filter->since, .until = filter->until),
                         error);
        break;
    case EXPORT_DECISIONS:
        ok = stream_rows(&stream,
                         SQL(export_decisions, .run = filter->run, .since = filter->since,
                             .until = filter->until),
                         error);
        break;
    }
    progress_show(NULL);
    buffer_free(&states);
    return ok;
}

static bool add_metadata_heading(void *headings, const PGresult *row, struct error *error)
{
    (void)error;
    struct key {
        const char *key;
        int64_t key_count;
    } found;
    static const struct row_field fields[] = {
        ROW_FIELD(struct key, key), ROW_FIELD(struct key, key_count), {0}};
    row_read(row, 0, fields, &found);
    if (json_array_size(headings) == 0 && found.key_count > EXPORT_METADATA_KEYS_MAX)
        log_line(
            LEVEL_WARN, "export_metadata",
            "only the %d most frequent of %lld metadata keys get a column; --json has them all",
            EXPORT_METADATA_KEYS_MAX, (long long)found.key_count);
    json_array_append_new(headings, json_sprintf(METADATA_PREFIX "%s", found.key));
    return true;
}

bool export_read_metadata_headings(struct export_source *source, struct error *error)
{
    const struct export_filter *filter = &source->filter;
    struct buffer states = list_states(filter);
    source->metadata_headings = json_array();
    bool ok = db_stream(source->db,
                        SQL(export_metadata_keys, FILTERS(filter, &states), EXTRAS(filter),
                            .keys_max = db_number(EXPORT_METADATA_KEYS_MAX).text),
                        add_metadata_heading, source->metadata_headings, error);
    buffer_free(&states);
    return ok;
}

static bool add_caveats(PGconn *db, json_t *summary, struct error *error)
{
    const char *refusal = NULL;
    struct events_trouble trouble;
    if (!fees_read_refusal(db, &refusal, error) || !events_read_trouble(db, &trouble, error))
        return false;
    json_object_update_new(summary,
                           json_pack("{s:s?, s:b}", "fees_refusal", refusal, "may_lack_events",
                                     trouble.has_gap || trouble.key_is_refused));
    return true;
}

json_t *export_read_summary(PGconn *db, struct export_filter filter, struct error *error)
{
    filter.extras |= EXPORT_NET | EXPORT_FEES;
    json_t *summary = json_pack("{s:b}", "is_selection", export_is_narrowed(&filter));
    struct buffer states = list_states(&filter);
    bool ok = document_add_heading(db, summary, filter.run, error) &&
              document_add(db, summary,
                           SQL(export_summary, FILTERS(&filter, &states), EXTRAS(&filter),
                               .whole_run = whole_run(&filter)),
                           error) &&
              add_caveats(db, summary, error);
    buffer_free(&states);
    if (ok)
        return summary;
    json_decref(summary);
    return NULL;
}

const char *export_cell(const PGresult *row, const char *column)
{
    return db_text(row, 0, PQfnumber(row, column));
}

const char *export_metadata_value(const json_t *metadata, const json_t *heading)
{
    const char *key = json_string_value(heading) + strlen(METADATA_PREFIX);
    return json_string_value(json_object_get(metadata, key));
}
