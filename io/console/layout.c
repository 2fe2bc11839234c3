#include "io/console/layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/commands/report/document.h"
#include "io/sys/clock.h"

enum {
    LIVE_EVERY_MS = 2000,
    /* A slow page rests so many times as long as it took, which leaves the database to the workers.
     * From FAST_RATE payments a second, they may need all of it. */
    LIVE_REST_FACTOR = 25,
    FAST_REST_FACTOR = 200,
    FAST_RATE = 2000,
};

static void add_head(struct buffer *page, const char *title)
{
    html_begin_head(page, title);
    buffer_add_text(page, "<link rel=\"stylesheet\" href=\"/console.css\">\n"
                          "<script src=\"/live.js\" defer></script>\n</head>\n<body>\n");
}

static void add_attribute(struct buffer *page, const char *name, const char *value)
{
    buffer_format(page, " %s=\"", name);
    html_text(page, value ? value : "");
    buffer_add_text(page, "\"");
}

static void add_hidden(struct buffer *page, const char *name, const char *value)
{
    buffer_add_text(page, "<input type=\"hidden\"");
    add_attribute(page, "name", name);
    add_attribute(page, "value", value);
    buffer_add_text(page, ">");
}

static void add_header(struct visit *visit)
{
    static const char *const places[][2] = {
        {"/", "Overview"}, {"/approvals", "Approvals"}, {"/books", "Books"}};
    struct buffer *page = &visit->page;
    buffer_add_text(page, "<a class=\"skip\" href=\"#page\">Skip to the page</a>\n"
                          "<header><div><strong>chargeonce</strong>\n<nav aria-label=\"Pages\">");
    for (size_t i = 0; i < COUNT_OF(places); i++)
        buffer_format(page, "<a href=\"%s\"%s>%s</a>", places[i][0],
                      text_equal(visit->path, places[i][0]) ? " aria-current=\"page\"" : "",
                      places[i][1]);
    buffer_add_text(page, "</nav>\n<form role=\"search\" action=\"/search\"><input type=\"search\" "
                          "name=\"q\" required aria-label=\"Search\" "
                          "placeholder=\"Order, customer, Stripe id, name or e-mail\"");
    add_attribute(page, "value", visit_field(visit, "q"));
    buffer_add_text(page, "><button>Search</button></form>\n"
                          "<form method=\"post\" action=\"/logout\">");
    add_hidden(page, "token", visit->token);
    html_text(page, visit->role);
    buffer_add_text(page, "<button>Log out</button></form></div></header>\n");
}

static void add_flash(struct buffer *page, const struct flash *flash)
{
    buffer_format(page, "<div class=\"notice %s\" role=\"status\">", html_tone_name(flash->tone));
    char *copy = must_copy(flash->text);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        const char *program = "chargeonce: ";
        if (line[0])
            html_element(page, "div",
                         line + (strncmp(line, program, strlen(program)) ? 0 : strlen(program)));
    }
    free(copy);
    buffer_add_text(page, "</div>\n");
}

void layout_begin(struct visit *visit, const char *title, const char *subtitle)
{
    add_head(&visit->page, title);
    add_header(visit);
    buffer_add_text(&visit->page, "<main id=\"page\">\n");
    html_element(&visit->page, "h1", title);
    html_paragraph(&visit->page, subtitle ? subtitle : "");
    if (visit->flash->text[0])
        add_flash(&visit->page, visit->flash);
}

void layout_login(struct buffer *page, const char *problem, const char *user)
{
    add_head(page, "Log in");
    buffer_add_text(page, "<main class=\"login\">\n<h1>chargeonce</h1>\n"
                          "<p>Log in with your own role in the ledger's database.</p>\n");
    if (problem)
        html_element(page, "div class=\"notice bad\" role=\"alert\"", problem);
    buffer_add_text(page,
                    "<form method=\"post\" action=\"/login\">\n<label>User<input name=\"user\" "
                    "required autofocus autocomplete=\"username\" autocapitalize=\"none\"");
    add_attribute(page, "value", user);
    buffer_add_text(page, "></label>\n<label>Password<input name=\"password\" type=\"password\" "
                          "required autocomplete=\"current-password\"></label>\n"
                          "<button class=\"primary\">Log in</button></form>\n");
    html_end(page);
}

static const char *title_of(int status)
{
    return status == 404   ? "Not found"
           : status == 429 ? "Too many requests"
           : status < 500  ? "That was refused"
                           : "That did not work";
}

void layout_refusal(struct buffer *page, int status, const char *text)
{
    add_head(page, title_of(status));
    buffer_add_text(page, "<main>\n");
    html_element(page, "h1", title_of(status));
    html_paragraph(page, text);
    html_end(page);
}

void layout_failure(struct visit *visit, int status, const char *text)
{
    buffer_clear(&visit->page);
    layout_begin(visit, title_of(status), NULL);
    html_notice(&visit->page, status == 404 ? TONE_PLAIN : TONE_BAD, text);
    layout_links(visit, LINKS({"Back to the overview", "/", NULL}));
}

void layout_begin_live(struct visit *visit, const json_t *status, bool goes_on)
{
    bool is_fast = json_number_value(json_object_get(status, "rate")) >= FAST_RATE;
    int64_t rest_ms =
        (is_fast ? FAST_REST_FACTOR : LIVE_REST_FACTOR) * (clock_steady_ms() - visit->began_ms);
    buffer_format(&visit->page,
                  "<div id=\"stale\" class=\"notice warn\" role=\"status\" hidden>The console does "
                  "not answer, so these figures may be old.</div>\n"
                  "<div id=\"live\" data-every=\"%" PRId64 "\">\n",
                  goes_on ? max_i64(LIVE_EVERY_MS, rest_ms) : 0);
}

void layout_end_live(struct visit *visit)
{
    buffer_add_text(&visit->page, "</div>\n");
}

static void add_pairs(struct buffer *page, const char *class, const struct table *pairs)
{
    buffer_format(page, "<dl class=\"%s\">\n", class);
    for (size_t i = 0; i + 1 < pairs->cell_count; i += 2) {
        buffer_add_text(page, "<div>");
        html_element(page, "dt", pairs->cells[i]);
        html_element(page, "dd", pairs->cells[i + 1]);
        buffer_add_text(page, "</div>");
    }
    buffer_add_text(page, "</dl>\n");
}

void layout_figures(struct visit *visit, const struct table *pairs)
{
    add_pairs(&visit->page, "figures", pairs);
}

void layout_facts(struct visit *visit, const struct table *pairs)
{
    add_pairs(&visit->page, "facts", pairs);
}

void layout_empty(struct visit *visit, const char *text)
{
    html_element(&visit->page, "p class=\"empty\"", text);
}

void layout_links(struct visit *visit, const struct link_to *links)
{
    buffer_add_text(&visit->page, "<div class=\"links\">");
    for (; links->label; links++)
        if (links->prefix)
            html_link(&visit->page, links->prefix, links->id, links->label);
    buffer_add_text(&visit->page, "</div>\n");
}

void layout_action(struct visit *visit, const char *path, const char *id, const char *button,
                   const struct flag *hidden)
{
    struct buffer *page = &visit->page;
    buffer_add_text(page, "<form class=\"action\" method=\"post\"");
    char *prefix = must_format("%s%s", path, id ? "/" : "");
    char *address = html_address(prefix, id);
    add_attribute(page, "action", address);
    free(address);
    free(prefix);
    buffer_add_text(page, ">");
    add_hidden(page, "token", visit->token);
    for (; hidden && hidden->name; hidden++)
        if (hidden->value)
            add_hidden(page, hidden->name, hidden->value);
    buffer_add_text(page, "<label>Reason, which is kept with the decision"
                          "<input name=\"reason\" required maxlength=\"500\"></label>");
    html_element(page, "button class=\"primary\"", button);
    buffer_add_text(page, "</form>\n");
}

bool layout_stripe_link(struct visit *visit, const char *kind, const char *id)
{
    json_t *heading = json_object();
    bool ok = document_add_heading(visit->db, heading, NULL, &visit->error);
    const char *account = visit->settings->stripe_account;
    char *prefix = must_format(
        "https://dashboard.stripe.com/%s%s%s%s/", account ? account : "", account ? "/" : "",
        json_is_false(json_object_get(heading, "live")) ? "test/" : "", kind);
    layout_links(visit, LINKS({"Open in Stripe's dashboard", prefix, id}));
    free(prefix);
    json_decref(heading);
    return ok;
}

void layout_begin_filter(struct visit *visit, const char *anchor)
{
    buffer_format(&visit->page, "<form class=\"filter\" action=\"?%s\">", anchor);
}

static void begin_field(struct buffer *page, const char *label, const char *tag, const char *name)
{
    buffer_add_text(page, "<label>");
    html_text(page, label);
    buffer_format(page, "<%s", tag);
    add_attribute(page, "name", name);
}

void layout_input(struct visit *visit, const char *label, const char *type, const char *name,
                  const char *fallback)
{
    const char *value = visit_field(visit, name);
    begin_field(&visit->page, label, "input", name);
    add_attribute(&visit->page, "type", type);
    add_attribute(&visit->page, "value", value ? value : fallback);
    buffer_add_text(&visit->page, "></label>\n");
}

void layout_select(struct visit *visit, const char *label, const char *name,
                   const struct flag *choices)
{
    struct buffer *page = &visit->page;
    begin_field(page, label, "select", name);
    buffer_add_text(page, ">");
    for (; choices->name; choices++) {
        buffer_add_text(page, "<option");
        add_attribute(page, "value", choices->name);
        buffer_add_text(page,
                        text_equal(visit_field(visit, name), choices->name) ? " selected>" : ">");
        html_text(page, choices->value);
        buffer_add_text(page, "</option>");
    }
    buffer_add_text(page, "</select></label>\n");
}

void layout_end_filter(struct visit *visit, const char *button)
{
    html_element(&visit->page, "button", button);
    buffer_add_text(&visit->page, "</form>\n");
}

void layout_begin_timeline(struct visit *visit)
{
    buffer_add_text(&visit->page, "<ol class=\"timeline\">\n");
}

void layout_event(struct visit *visit, const char *at, enum html_tone tone, const char *text)
{
    buffer_format(&visit->page, "<li class=\"%s\">", html_tone_name(tone));
    html_element(&visit->page, "time", at ? output_day_and_time(at).text : "Next");
    html_text(&visit->page, text);
    buffer_add_text(&visit->page, "</li>\n");
}

void layout_end_timeline(struct visit *visit)
{
    buffer_add_text(&visit->page, "</ol>\n");
}
