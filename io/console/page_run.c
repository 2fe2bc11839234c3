#include <stdlib.h>

#include "io/commands/report/status_view.h"
#include "io/console/pages.h"
#include "io/console/pages.sql.h"
#include "io/console/payment_list.h"

extern const struct cli_command cmd_export, cmd_pause, cmd_resume;

/* NULL unless the run is paused or canceled. */
static const json_t *pause_of(const json_t *status)
{
    return json_array_get(json_object_get(status, "paused_runs"), 0);
}

static bool add_payments(struct visit *visit)
{
    struct payment_list list;
    if (!payment_list_begin(visit, &list))
        return false;
    json_t *ids = document_query(
        visit->db, SQL(pages_ids_of_run, .run = visit->id, PAYMENT_LIST(list)), &visit->error);
    bool ok = ids && payment_list_add(visit, &list, json_string_value(ids), true);
    json_decref(ids);
    return ok;
}

static bool add_run(struct visit *visit, const json_t *status, const char *pauses)
{
    bool is_whole = status_is_whole(status);
    if (is_whole && document_integer(status, "payments") == 0 && !document_has(status, "books") &&
        !pause_of(status))
        return visit_refuse(visit, 404, "The ledger has no run \"%s\".", visit->id);
    char *title = must_format("Run %s", visit->id);
    layout_begin(visit, title, NULL);
    free(title);
    layout_links(visit, LINKS({"Its payments", "#payments", NULL},
                              {"Download the workbook", "/workbooks/", visit->id}));
    bool is_closed = document_flag(status, "closed");
    if (visit->may_decide && pause_of(status) && !document_flag(pause_of(status), "canceled"))
        layout_action(visit, "/resume", visit->id, "Resume this run", FLAGS({"pauses", pauses}));
    else if (visit->may_decide && !pause_of(status) &&
             (!is_closed || document_has(status, "next_retry_at")))
        layout_action(visit, "/pause", visit->id, "Pause this run", NULL);
    /* Without an expected total, a run also looks closed between two batches. */
    layout_begin_live(visit, status, !is_closed || !document_has(status, "books"));
    if (!page_add_state(visit, status))
        return false;
    if (is_whole)
        status_add_figures(&visit->page, status, "/payments/");
    layout_end_live(visit);
    return visit->is_refresh || !is_whole || add_payments(visit);
}

bool page_run(struct visit *visit)
{
    json_t *pauses = page_read_pauses(visit);
    json_t *status =
        pauses ? status_read(visit->db, visit->settings, visit->id, true, &visit->error) : NULL;
    bool ok = status && add_run(visit, status, json_string_value(pauses));
    json_decref(pauses);
    json_decref(status);
    return ok;
}

bool page_run_workbook(struct visit *visit)
{
    return visit_download(visit, &cmd_export, FLAGS({"run", visit->id}), visit->id);
}

static bool decide(struct visit *visit, const struct cli_command *command)
{
    const char *run = visit->id;
    return visit_decide(visit, command, FLAGS({"run", run}), NULL) &&
           visit_redirect(visit, run ? "/runs/" : "/", run);
}

bool action_pause(struct visit *visit)
{
    return decide(visit, &cmd_pause);
}

bool action_resume(struct visit *visit)
{
    json_t *pauses = page_read_pauses(visit);
    bool ok =
        pauses && (text_equal(json_string_value(pauses), visit_field(visit, "pauses")) ||
                   visit_refuse(visit, 409,
                                "The pause has changed since it was shown. Nothing was resumed."));
    json_decref(pauses);
    return ok && decide(visit, &cmd_resume);
}
