#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "core/payment/caps.h"
#include "core/payment/doubt.h"
#include "io/commands/billing/comparison.h"
#include "io/commands/decide/approve.h"
#include "io/commands/report/customer_name.h"
#include "io/commands/report/document.h"
#include "io/console/pages.h"
#include "io/console/pages.sql.h"
#include "io/ledger/approval.h"

enum {
    RUNS_SHOWN = 10,
    ROWS_LISTED = 10,
};

static void add_groups(struct visit *visit, const struct approval *approval)
{
    struct table table = {.align = "llrr"};
    TABLE_ROW(&table, "To", "Asked for by", "Count", "Amount");
    for (size_t i = 0; i < approval->group_count; i++) {
        const struct approval_group *group = &approval->groups[i];
        struct buffer what = {0};
        buffer_add_text(&what, group->are_refunds ? "Refund" : "Charge");
        for (enum cap cap = 0; group->caps && (int)cap < CAP_COUNT; cap++)
            if (strstr(group->caps, cap_name(cap)))
                buffer_format(&what, ", beyond %s", cap_words(cap));
        TABLE_ROW(&table, what.data,
                  group->roles ? group->roles : "a sender that the ledger does not know",
                  output_count(group->count).text,
                  output_money(group->amount, group->currency).text);
        buffer_free(&what);
    }
    html_table(&visit->page, &table);
    table_free(&table);
}

static void add_doubts(struct table *facts, const char *label, const char *codes)
{
    char *copy = must_copy(codes);
    for (char *rest = copy, *code; (code = strsep(&rest, ", "));) {
        enum doubt doubt = doubt_named(code);
        if (code[0])
            TABLE_ROW(facts, label, doubt < DOUBT_COUNT ? doubt_kind(doubt)->words : code);
    }
    free(copy);
}

static void add_digests(struct visit *visit, const struct approval *approval)
{
    struct table facts = {.align = "ll"};
    TABLE_ROW(&facts, "Digest", digest_text(&approval->all.digest).text);
    if (approval->sent.totals.count > 0)
        TABLE_ROW(&facts, "Digest of all its files", digest_text(&approval->sent.digest).text);
    if (approval->payments.count > 0 && !approval->payments.accepted)
        TABLE_ROW(&facts, "Doubts accepted", "none");
    add_doubts(&facts, "Doubt accepted", approval->payments.accepted);
    add_doubts(&facts, "Doubt accepted for refunds", approval->refunds.accepted);
    layout_facts(visit, &facts);
    table_free(&facts);
}

static bool add_largest(struct visit *visit, const struct approval *approval)
{
    json_t *rows = document_query(visit->db,
                                  SQL(pages_largest_awaiting, .run = approval->run_id,
                                      .ids = approval->ids, .count = db_number(ROWS_LISTED).text),
                                  &visit->error);
    struct table table = {.align = "llllr"};
    TABLE_ROW(&table, "Id", "To", "Customer", "Name", "Amount");
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row) {
        char *name = customer_name_in(document_text(row, "metadata"));
        TABLE_ROW(
            &table, document_text(row, "id"), document_flag(row, "is_refund") ? "Refund" : "Charge",
            document_text(row, "customer_id"), name,
            output_money(document_integer(row, "amount"), document_text(row, "currency")).text);
        free(name);
    }
    html_heading(&visit->page, "The largest");
    html_linked_table(&visit->page, &table,
                      (const char *const[5]){"/payments/", NULL, "/customers/"});
    table_free(&table);
    json_decref(rows);
    return rows != NULL;
}

static bool add_changes(struct visit *visit, const struct approval *approval)
{
    if (!approval->run_id || approval->payments.count == 0)
        return true;
    struct comparison comparison = {approval->run_id, .top = ROWS_LISTED};
    bool ok = comparison_read(&comparison, visit->db, &visit->error);
    if (ok)
        comparison_add_to_page(&visit->page, &comparison, "/customers/");
    comparison_free(&comparison);
    return ok;
}

static void add_button(struct visit *visit, const struct approval *approval)
{
    struct error objection;
    if (!visit->may_approve) {
        html_notice(&visit->page, TONE_PLAIN, "An approver must decide on this.");
    } else if (approval->group_count == 0) {
        layout_action(visit, "/approve", approval->run_id, "End the hold",
                      FLAGS({"hash", APPROVE_NOTHING_NEW}));
    } else if (!approval_check_role(approval, &objection)) {
        objection.message[0] = (char)toupper((unsigned char)objection.message[0]);
        html_notice(&visit->page, TONE_WARN, objection.message);
    } else {
        layout_action(visit, "/approve", approval->run_id, "Approve exactly this",
                      FLAGS({"hash", approval->groups[0].hash},
                            {"digest", digest_text(&approval->all.digest).text}));
    }
}

/* Narrows the approval to what has no run. */
static bool name_rows_without_run(struct visit *visit, struct approval *approval)
{
    json_t *ids = document_query(visit->db, SQL(pages_awaiting_without_run), &visit->error);
    size_t count = json_array_size(ids);
    char **names = document_texts(ids);
    bool ok = ids && (count == 0 || approval_name_rows(approval, names, count, &visit->error));
    free(names);
    json_decref(ids);
    return ok;
}

static bool add_approval(struct visit *visit, const char *run)
{
    struct approval approval = {visit->db, .run_id = run};
    /* With neither a run nor ids, it would be of the whole ledger. */
    bool ok = (run || name_rows_without_run(visit, &approval)) &&
              (!(run || approval.ids) || approval_read(&approval, &visit->error));
    if (ok && (run || approval.ids)) {
        char *title = run ? must_format("Run %s", run) : must_copy("Without a run");
        buffer_add_text(&visit->page, "<section>\n");
        html_heading(&visit->page, title);
        free(title);
        if (approval.group_count > 0) {
            add_groups(visit, &approval);
            add_digests(visit, &approval);
            ok = add_changes(visit, &approval) && add_largest(visit, &approval);
        } else {
            html_notice(&visit->page, TONE_WARN,
                        "This is approved, but some of it is still held. The approval is under "
                        "way, or was interrupted.");
        }
        add_button(visit, &approval);
        buffer_add_text(&visit->page, "</section>\n");
    }
    approval_free(&approval);
    return ok;
}

bool page_approvals(struct visit *visit)
{
    bool is_on = false;
    if (!approval_is_on(visit->db, &is_on, &visit->error))
        return false;
    json_t *runs =
        is_on ? document_query(visit->db, SQL(pages_awaiting_runs), &visit->error) : json_array();
    layout_begin(visit, "Approvals", NULL);
    if (json_array_size(runs) == 0)
        layout_empty(visit,
                     is_on ? "Nothing awaits approval." : "This ledger asks for no approval.");
    if (json_array_size(runs) > RUNS_SHOWN)
        html_notice(&visit->page, TONE_PLAIN, "More runs wait. They show once these are decided.");
    bool ok = runs != NULL;
    for (size_t i = 0; ok && i < json_array_size(runs) && i < RUNS_SHOWN; i++)
        ok = add_approval(visit, json_string_value(json_array_get(runs, i)));
    json_decref(runs);
    return ok;
}

bool action_approve(struct visit *visit)
{
    const char *run = visit->id;
    const char *hash = visit_field(visit, "hash");
    const char *digest = visit_field(visit, "digest");
    if (!hash)
        return visit_refuse(visit, 400,
                            "The form does not say what was shown. Nothing was changed.");
    json_t *ids = run ? json_array()
                      : document_query(visit->db, SQL(pages_awaiting_without_run), &visit->error);
    char *expected = digest ? must_format("digest=%s", digest) : NULL;
    bool ok = ids &&
              (run || json_array_size(ids) > 0 ||
               visit_refuse(visit, 409, "That awaits approval no more.")) &&
              visit_decide(visit, &approve_as_shown,
                           FLAGS({"run", run}, {"hash", hash}, {"expect", expected}), ids) &&
              visit_redirect(visit, "/approvals", NULL);
    free(expected);
    json_decref(ids);
    return ok;
}
