#include <inttypes.h>
#include <stdlib.h>

#include "io/cli/dead_letters.h"
#include "io/sys/output.h"

enum {
    DEFAULT_LIMIT = 50
};

struct listing {
    const struct dead_letters_call *call;
    struct table table;
    struct json_list letters;
    int64_t shown;
};

static json_t *hex_of(const struct dead_letter *letter)
{
    struct buffer hex = {0};
    for (size_t i = 0; i < letter->length; i++)
        buffer_format(&hex, "%02x", (unsigned char)letter->value[i]);
    json_t *text = json_string(hex.data);
    buffer_free(&hex);
    return text;
}

static json_t *letter_to_json(const struct dead_letter *letter)
{
    json_t *text = json_stringn(letter->value, letter->length);
    return json_pack("{s:I, s:s, s:I, s:I, s:s, s:s, s:s, s:s?, s:s?, s:s?, s:o?, s:o*}", "id",
                     (json_int_t)letter->id, "topic", letter->topic, "partition",
                     (json_int_t)letter->partition, "offset", (json_int_t)letter->offset,
                     "created_at", output_time(letter->created_ms).text, "code", letter->code,
                     "reason", letter->reason, "payment_id", letter->payment_id, "run_id",
                     letter->run_id, "closed_as", letter->closed_as, "value", text, "value_hex",
                     text ? NULL : hex_of(letter));
}

static void print_whole(const struct dead_letter *letter, const char *place)
{
    output_line("Dead letter %" PRId64 ", %s since %s, from %s", letter->id, letter->code,
                output_time(letter->created_ms).text, place);
    if (letter->closed_as)
        output_line("  It was %s.", letter->closed_as);
    output_line("  %s", letter->reason);
    struct buffer value = {0};
    buffer_clear(&value);
    for (size_t i = 0; i < letter->length; i++)
        buffer_add_text(&value, letter->value[i] ? (char[]){letter->value[i], 0} : "\\x00");
    output_line("  %s", value.data);
    buffer_free(&value);
}

static bool show(void *context, const struct dead_letter *letter, struct error *error)
{
    (void)error;
    struct listing *listing = context;
    char id[24];
    snprintf(id, sizeof id, "%" PRId64, letter->id);
    char *place =
        must_format("%s/%" PRId64 "@%" PRId64, letter->topic, letter->partition, letter->offset);
    char *reason = must_format("%s%s%s", letter->closed_as ? letter->closed_as : "",
                               letter->closed_as ? ": " : "", letter->reason);
    listing->shown++;
    if (listing->call->options->json)
        json_list_add(&listing->letters, letter_to_json(letter));
    else if (listing->call->id_count > 0)
        print_whole(letter, place);
    else
        TABLE_ROW(&listing->table, id, output_time(letter->created_ms).text, place, reason);
    free(place);
    free(reason);
    return true;
}

static int64_t sum_of(const PGresult *counts, int column)
{
    int64_t sum = 0;
    for (int row = 0; row < PQntuples(counts); row++)
        sum += db_integer(counts, row, column);
    return sum;
}

static json_t *counts_to_json(const PGresult *counts)
{
    json_t *codes = json_object();
    for (int row = 0; row < PQntuples(counts); row++)
        json_object_set_new(codes, db_text(counts, row, 0),
                            json_integer(db_integer(counts, row, 1)));
    return json_pack("{s:I, s:o}", "count", (json_int_t)sum_of(counts, 1), "codes", codes);
}

static void print_tables(const struct listing *listing, const PGresult *counts)
{
    if (listing->shown == 0) {
        output_line("No %sdead letters.", listing->call->options->closed ? "" : "open ");
        return;
    }
    struct table codes = {.align = "lr"};
    TABLE_ROW(&codes, "Code", "Count");
    for (int row = 0; row < PQntuples(counts); row++)
        TABLE_ROW(&codes, db_text(counts, row, 0), output_count(db_integer(counts, row, 1)).text);
    table_print(&codes, stdout);
    table_free(&codes);
    putchar('\n');
    table_print(&listing->table, stdout);
    if (sum_of(counts, 1) > listing->shown)
        output_line("and %s more; see --limit and --only",
                    output_count(sum_of(counts, 1) - listing->shown).text);
}

enum exit_status dead_letters_list(const struct dead_letters_call *call)
{
    struct dead_letter_filter filter = call->filter;
    filter.closed_too = call->options->closed || call->id_count > 0;
    if (filter.limit == 0 && call->id_count == 0 && !call->options->all)
        filter.limit = DEFAULT_LIMIT;
    struct listing listing = {.call = call, .table.align = "rlll"};
    TABLE_ROW(&listing.table, "Id", "Since", "Record", "Reason");
    struct error error;
    PGresult *counts = dead_letters_begin_reading(call->db, &error)
                           ? dead_letters_count(call->db, &filter, &error)
                           : NULL;
    if (counts && call->options->json)
        listing.letters = json_list_begin(counts_to_json(counts), "dead_letters");
    bool ok = counts && dead_letters_visit(call->db, &filter, show, &listing, &error);
    if (ok && call->options->json)
        json_list_end(&listing.letters);
    else if (ok && call->id_count == 0)
        print_tables(&listing, counts);
    enum exit_status status = !ok                     ? cli_fail(&error)
                              : sum_of(counts, 2) > 0 ? EXIT_ATTENTION
                                                      : EXIT_DONE;
    PQclear(counts);
    table_free(&listing.table);
    return status;
}
