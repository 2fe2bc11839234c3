#include <stdlib.h>

#include "io/commands/report/runs.h"
#include "io/commands/report/status_view.h"
#include "io/console/pages.h"
#include "io/console/pages.sql.h"
#include "io/ledger/policy.h"

bool page_add_state(struct visit *visit, const json_t *status)
{
    status_add_notices(&visit->page, status);
    if (!status_is_whole(status))
        return true;
    int64_t pace = 0;
    if (!policy_read_pace(visit->db, &pace, &visit->error))
        return false;
    struct table figures = status_activity_table(status, true);
    if (pace > 0) {
        char *limit = must_format("%s a second", output_count(pace).text);
        TABLE_ROW(&figures, "Limit", limit);
        free(limit);
    }
    layout_figures(visit, &figures);
    table_free(&figures);
    return true;
}

json_t *page_read_pauses(struct visit *visit)
{
    /* They are for a form, which a refresh leaves as it is. */
    return visit->is_refresh
               ? json_string("")
               : document_query(visit->db, SQL(pages_pauses, .run = visit->id), &visit->error);
}

static bool add_runs(struct visit *visit)
{
    json_t *runs = runs_read(visit->db, &visit->error);
    if (!runs)
        return false;
    struct table table = runs_table(runs);
    html_heading(&visit->page, "Runs");
    if (json_array_size(runs) > 0)
        html_linked_table(&visit->page, &table, (const char *const[9]){"/runs/"});
    else
        layout_empty(visit, "No billing run has begun yet.");
    table_free(&table);
    json_decref(runs);
    return true;
}

static bool can_be_resumed(const json_t *status)
{
    size_t i;
    json_t *pause;
    json_array_foreach (json_object_get(status, "pauses"), i, pause)
        if (!text_equal(document_text(pause, "cause"), "ledger_behind"))
            return true;
    return false;
}

static bool add_overview(struct visit *visit, const json_t *status, const char *pauses)
{
    static const enum status_section sections[] = {SECTION_DISPUTES, SECTION_FAILED_REFUNDS,
                                                   SECTION_OVERDRAWN, SECTION_COLLECTION};
    bool is_whole = status_is_whole(status);
    char *subtitle = is_whole ? must_format("Ledger %s%s", document_text(status, "ledger"),
                                            document_mode_remark(status))
                              : NULL;
    layout_begin(visit, "Overview", subtitle);
    free(subtitle);
    layout_begin_live(visit, status, true);
    if (!page_add_state(visit, status) || (is_whole && !add_runs(visit)))
        return false;
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        status_add_section(&visit->page, status, sections[i], "/payments/");
    layout_end_live(visit);
    if (visit->may_decide && can_be_resumed(status))
        layout_action(visit, "/resume", NULL, "Resume all charging", FLAGS({"pauses", pauses}));
    else if (visit->may_decide && is_whole)
        layout_action(visit, "/pause", NULL, "Pause all charging", NULL);
    return true;
}

bool page_overview(struct visit *visit)
{
    json_t *pauses = page_read_pauses(visit);
    json_t *status =
        pauses ? status_read(visit->db, visit->settings, NULL, false, &visit->error) : NULL;
    bool ok = status && add_overview(visit, status, json_string_value(pauses));
    json_decref(pauses);
    json_decref(status);
    return ok;
}
