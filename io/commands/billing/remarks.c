#include "io/commands/billing/remarks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/sys/output.h"
#include "io/sys/printable.h"

/* Escapes the text, which may hold a column's name and so need not be UTF-8, and frees it. */
static json_t *printable(char *text)
{
    char *escaped = printable_copy(text);
    json_t *string = json_string(escaped);
    free(escaped);
    free(text);
    return string;
}

static json_t *note_sentence(const struct file_note *note)
{
    if (note->count == 1)
        return printable(must_format("%s.", note->text));
    return printable(
        must_format("%s (and %s more like it).", note->text, output_count(note->count - 1).text));
}

static void add_rows(struct buffer *text, const struct file_notes *notes,
                     const struct doubt_met *met, size_t first)
{
    if (met->row_count > first)
        buffer_format(text, "%s%s", notes->unit, met->row_count > first + 1 ? "s" : "");
    for (size_t i = first; i < met->row_count; i++)
        buffer_format(text, "%s %" PRId64, i > first ? "," : "", met->rows[i]);
    if (met->count > DOUBT_ROWS_MAX)
        buffer_format(text, " and %s more", output_count(met->count - DOUBT_ROWS_MAX).text);
}

/* Says what is doubtful, in which rows, and how to go on. */
static json_t *doubt_sentences(const struct file_notes *notes, enum doubt doubt, bool with_code)
{
    const struct doubt_met *met = &notes->doubts.of[doubt];
    const struct doubt_kind *kind = doubt_kind(doubt);
    struct buffer text = {0};
    if (with_code)
        buffer_format(&text, "%s %s: ", met->is_accepted ? "Accepted doubt" : "Doubt", kind->code);
    buffer_add_text(&text, met->text);
    if (met->row_count > 1)
        buffer_add_text(&text, "; so too ");
    add_rows(&text, notes, met, 1);
    if (!met->is_accepted)
        buffer_format(&text, ". To go on, %s. If the file is right as it is, add --accept %s",
                      kind->way_on, kind->code);
    buffer_add_text(&text, ".");
    return printable(text.data);
}

static json_t *doubt_in_words(const struct file_notes *notes, enum doubt doubt)
{
    const struct doubt_met *met = &notes->doubts.of[doubt];
    struct buffer text = {0};
    buffer_format(&text, "%s: %s", met->is_accepted ? "Accepted doubt" : "Doubt",
                  doubt_kind(doubt)->words);
    if (met->row_count > 0)
        buffer_add_text(&text, "; see ");
    add_rows(&text, notes, met, 0);
    buffer_add_text(&text, ".");
    return printable(text.data);
}

json_t *remarks_lines(const struct file_notes *notes, bool for_page)
{
    json_t *lines = json_array();
    if (notes->left_out > 0)
        json_array_append_new(lines, json_sprintf("Left out by %s: %s.",
                                                  for_page ? "the filter" : "--where",
                                                  output_count_of(notes->left_out, "row").text));
    if (notes->ignored.data)
        json_array_append_new(
            lines, printable(must_format("Ignored %s: %s", notes->has_fields ? "fields" : "columns",
                                         notes->ignored.data)));
    for (enum note note = 0; note < NOTE_COUNT; note++)
        if (notes->notes[note].text)
            json_array_append_new(lines, note_sentence(&notes->notes[note]));
    for (enum doubt doubt = 0; doubt < DOUBT_COUNT; doubt++)
        if (notes->doubts.of[doubt].count > 0)
            json_array_append_new(lines, for_page ? doubt_in_words(notes, doubt)
                                                  : doubt_sentences(notes, doubt, true));
    return lines;
}

char *remarks_problem_words(const char *code, const char *reason)
{
    /* The first whose text begins the code. */
    static const char *const faults[][2] = {
        {"row.total", "A row of totals does not add up, or more rows follow it"},
        {"row.hidden", "The row is hidden or filtered out"},
        {"row.damaged_id", "A spreadsheet has damaged an id"},
        {"runId.differs", "It names another run"},
        {"refundOf.not_enabled", "It is a refund, and none is taken here"},
        {"refund", "It looks like a refund, and cannot be read as one"},
        {"type.", "It is of a type that may not be a payment"},
        {"where", "It is not clear whether the filter takes it"},
    };
    static const char *const fields[][2] = {
        {"orderId.", "id"},
        {"customerId.", "customer"},
        {"amount", "amount"},
        {"currency.", "currency"},
        {"runId.", "run"},
        {"paymentMethodId.", "payment method"},
        {"metadata.", "metadata"},
        {"description.", "description"},
        {"stripeOptions.", "choice of Stripe's options"},
    };
    /* That reason has both sets of terms, and no advice about settings. */
    if (text_equal(code, "conflict"))
        return must_copy(reason);
    enum doubt doubt = doubt_named(code);
    if (doubt < DOUBT_COUNT && doubt_kind(doubt)->words)
        return must_copy(doubt_kind(doubt)->words);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        if (strncmp(code, faults[i][0], strlen(faults[i][0])) == 0)
            return must_copy(faults[i][1]);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (strncmp(code, fields[i][0], strlen(fields[i][0])) == 0)
            return must_format("The %s %s", fields[i][1],
                               strstr(code, ".missing") ? "is missing" : "cannot be used as it is");
    return must_copy("It cannot be read as a payment");
}

void remarks_print(const struct file_notes *notes)
{
    json_t *lines = remarks_lines(notes, false);
    for (size_t i = 0; i < json_array_size(lines); i++)
        output_line("%s", json_string_value(json_array_get(lines, i)));
    json_decref(lines);
}

static json_t *doubt_to_json(const struct file_notes *notes, enum doubt doubt)
{
    const struct doubt_met *met = &notes->doubts.of[doubt];
    json_t *rows = json_array();
    for (size_t i = 0; i < met->row_count; i++)
        json_array_append_new(rows, json_integer(met->rows[i]));
    return json_pack("{s:s, s:I, s:o, s:b, s:o}", "code", doubt_kind(doubt)->code, "count",
                     (json_int_t)met->count, "rows", rows, "accepted", met->is_accepted, "message",
                     doubt_sentences(notes, doubt, false));
}

json_t *remarks_to_json(const struct file_notes *notes)
{
    json_t *warnings = json_array();
    for (enum doubt doubt = 0; doubt < DOUBT_COUNT; doubt++)
        if (notes->doubts.of[doubt].count > 0)
            json_array_append_new(warnings, doubt_to_json(notes, doubt));
    return json_pack("{s:I, s:I, s:o?, s:o}", "left_out", (json_int_t)notes->left_out, "zero_rows",
                     (json_int_t)notes->notes[NOTE_ZERO].count, "ignored",
                     notes->ignored.data ? printable(must_copy(notes->ignored.data)) : NULL,
                     "warnings", warnings);
}
