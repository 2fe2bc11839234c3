#include "io/console/server.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "io/console/console.css.h"
#include "io/console/live.js.h"
#include "io/console/request.h"
#include "io/console/serve.h"
#include "io/sys/clock.h"
#include "io/sys/log.h"
#include "io/sys/page.css.h"

enum {
    HEADERS_BYTES_MAX = 16 * 1024,
    FORM_BYTES_MAX = 16 * 1024,
    SILENCE_S = 10,
    /* Each has one or two connections to PostgreSQL. */
    CHILDREN_MAX = 16,
    CHILDREN_PER_ROLE = 6,
    LOGINS_AT_ONCE = 4,
    SWEEP_S = 60,
    BODY_FD = 3,
};

/* A request that is being served. */
struct child {
    pid_t pid; /* 0: the place is free */
    struct evhttp_request *request;
    const struct route *route; /* NULL: a login */
    struct login login;
    char cookie[SESSION_SECRET_SIZE];
    char address[64];
    struct reply *reply; /* shared with it */
    int body_fd;
};

struct server {
    const struct server_plan *plan;
    struct sessions *sessions;
    struct event *on_exit;
    struct event *sweep;
    struct child children[CHILDREN_MAX];
};

/* A place for a request of the role, or with NULL for a login. */
static struct child *find_room(struct server *server, const char *role)
{
    struct child *room = NULL;
    int alike = 0;
    for (struct child *each = server->children; each < server->children + CHILDREN_MAX; each++) {
        if (!each->pid)
            room = each;
        else
            alike += each->route ? text_equal(each->login.user, role) : !role;
    }
    return alike < (role ? CHILDREN_PER_ROLE : LOGINS_AT_ONCE) ? room : NULL;
}

/* It keeps nothing of the server's: no socket, no handler and no other person's password. */
static void become_child(struct server *server, const struct child *child, struct visit *visit)
{
    struct child own = *child;
    struct flash flash = visit->flash ? *visit->flash : (struct flash){0};
    visit->flash = &flash;
    visit->token = must_copy(visit->token);
    sessions_destroy(server->sessions);
    explicit_bzero(server->children, sizeof server->children);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    signal(SIGINT, SIG_DFL);
    INVARIANT(dup2(own.body_fd, BODY_FD) == BODY_FD);
    closefrom(BODY_FD + 1);
    visit->settings = server->plan->settings;
    visit->reply = own.reply;
    visit->body_fd = BODY_FD;
    visit->began_ms = clock_steady_ms();
    serve(visit, &own.login, own.route);
    _exit(0);
}

static void free_child(struct child *child)
{
    if (child->reply != MAP_FAILED)
        munmap(child->reply, sizeof *child->reply);
    if (child->body_fd >= 0)
        close(child->body_fd);
    explicit_bzero(child, sizeof *child);
}

static void start_child(struct server *server, struct child *child, struct visit *visit)
{
    child->body_fd = memfd_create("body", MFD_CLOEXEC);
    child->reply =
        mmap(NULL, sizeof *child->reply, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    child->pid = child->body_fd >= 0 && child->reply != MAP_FAILED ? fork() : -1;
    if (child->pid == 0)
        become_child(server, child, visit);
    if (child->pid < 0) {
        request_refuse(child->request, 503, "The console's machine is short of room. Try again.");
        free_child(child);
    }
}

static void send_body(struct child *child)
{
    const struct reply *reply = child->reply;
    off_t length = lseek(child->body_fd, 0, SEEK_END);
    if (length > 0 && evbuffer_add_file(evhttp_request_get_output_buffer(child->request),
                                        child->body_fd, 0, length) == 0)
        child->body_fd = -1;
    if (!reply->workbook_name[0]) {
        request_answer(child->request, reply->status, TYPE_PAGE);
        return;
    }
    char *disposition = must_format("attachment; filename=\"%s.xlsx\"", reply->workbook_name);
    evhttp_add_header(evhttp_request_get_output_headers(child->request), "Content-Disposition",
                      disposition);
    free(disposition);
    request_answer(child->request, reply->status,
                   "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet");
}

static void admit(struct server *server, const struct child *child)
{
    struct session *session = sessions_begin(server->sessions, &child->login, clock_steady_ms());
    if (!session) {
        request_refuse(child->request, 503, "Too many people are logged in. Try again later.");
        return;
    }
    log_line(LEVEL_INFO, "logged_in", "%s, from %s", child->login.user, child->address);
    sessions_forgive(server->sessions, child->login.user, child->address);
    request_set_cookie(child->request, server->plan->is_secure, session->cookie);
    request_redirect(child->request, "/");
}

static void finish_child(struct server *server, struct child *child)
{
    const struct reply *reply = child->reply;
    struct session *session = sessions_find(server->sessions, child->cookie, clock_steady_ms());
    if (session && reply->flash.text[0])
        session->flash = reply->flash;
    /* A new password ends the session, and a new login the one that came with it. */
    if (session && (child->route ? reply->is_login_bad : reply->is_login_good))
        session_end(session);

    if (reply->status == 0)
        request_refuse(child->request, 504,
                       "That took too long, or broke off. If it was a decision, look whether it "
                       "was made.");
    else if (!child->route && reply->is_login_good)
        admit(server, child);
    else if (child->route && reply->is_login_bad)
        request_redirect(child->request, "/login");
    else if (reply->location[0])
        request_redirect(child->request, reply->location);
    else
        send_body(child);
    free_child(child);
}

static void on_exit_of_child(evutil_socket_t number, short events, void *context)
{
    (void)number;
    (void)events;
    struct server *server = context;
    for (struct child *each = server->children; each < server->children + CHILDREN_MAX; each++)
        if (each->pid && waitpid(each->pid, NULL, WNOHANG) == each->pid)
            finish_child(server, each);
}

static void show_login(struct evhttp_request *request, int status, const char *problem,
                       const char *user)
{
    struct buffer page = {0};
    layout_login(&page, problem, user);
    request_send_page(request, status, &page);
}

static void try_login(struct server *server, struct evhttp_request *request, struct visit *visit,
                      const char *cookie)
{
    const char *user = visit_field(visit, "user");
    const char *password = visit_field(visit, "password");
    /* For an empty password libpq would take the console's own. */
    if (!user || !password || strlen(user) >= LOGIN_USER_SIZE ||
        strlen(password) >= LOGIN_PASSWORD_SIZE) {
        show_login(request, 401, "The user or the password is wrong.", NULL);
        return;
    }
    char *address = NULL;
    uint16_t port = 0;
    evhttp_connection_get_peer(evhttp_request_get_connection(request), &address, &port);
    struct child *child = find_room(server, NULL);
    int64_t wait_ms =
        child ? sessions_note_try(server->sessions, user, address, clock_steady_ms()) : 1;
    if (wait_ms > 0) {
        struct db_number seconds = db_number((wait_ms + 999) / 1000);
        char *problem = must_format("There were too many tries. Try again in %s s.", seconds.text);
        evhttp_add_header(evhttp_request_get_output_headers(request), "Retry-After", seconds.text);
        show_login(request, 429, problem, user);
        free(problem);
        return;
    }
    *child = (struct child){.request = request};
    text_copy(child->login.user, sizeof child->login.user, user);
    text_copy(child->login.password, sizeof child->login.password, password);
    text_copy(child->cookie, sizeof child->cookie, cookie);
    text_copy(child->address, sizeof child->address, address);
    start_child(server, child, visit);
}

static void start_route(struct server *server, struct evhttp_request *request, struct visit *visit,
                        struct session *session, const struct route *route)
{
    int64_t now_ms = clock_steady_ms();
    struct child *child = find_room(server, session->login.user);
    if (!child || !session_may_ask(session, now_ms)) {
        request_refuse(request, 429,
                       "The console is busy with other requests. Try again in a moment.");
        return;
    }
    /* A page that is only left open keeps nobody logged in. */
    visit->is_refresh =
        evhttp_find_header(evhttp_request_get_input_headers(request), "X-Live") != NULL;
    *child = (struct child){.request = request, .route = route, .login = session->login};
    text_copy(child->cookie, sizeof child->cookie, session->cookie);
    visit->token = session->token;
    visit->flash = &session->flash;
    start_child(server, child, visit);
    if (!visit->is_refresh) {
        session->used_ms = now_ms;
        session->flash.text[0] = '\0';
    }
}

static void handle_in_session(struct server *server, struct evhttp_request *request,
                              struct visit *visit, struct session *session)
{
    bool is_post = evhttp_request_get_command(request) == EVHTTP_REQ_POST;
    const struct route *route = route_find(visit->path);
    const char *rest = route ? visit->path + strlen(route->path) : NULL;
    char *id = !rest ? NULL
                     : request_decode(text_equal(rest, "." HTML_END_OF_DOTS)    ? "."
                                      : text_equal(rest, ".." HTML_END_OF_DOTS) ? ".."
                                                                                : rest);
    visit->id = id && id[0] ? id : NULL;
    if (is_post && !session_has_token(session, visit_field(visit, "token"))) {
        request_refuse(request, 403,
                       "The form is too old. Nothing was changed; load its page again.");
    } else if (is_post && text_equal(visit->path, "/logout")) {
        session_end(session);
        request_set_cookie(request, server->plan->is_secure, "");
        request_redirect(request, "/login");
    } else if (!id || is_post != (route->kind >= ROUTE_DECISION)) {
        request_refuse(request, id ? 405 : 404, "The console has no such page.");
    } else {
        start_route(server, request, visit, session, route);
    }
    free(id);
}

static void send_asset(struct evhttp_request *request, const char *type, const char *text)
{
    evbuffer_add_reference(evhttp_request_get_output_buffer(request), text, strlen(text), NULL,
                           NULL);
    request_answer(request, 200, type);
}

static void handle(struct evhttp_request *request, void *context)
{
    struct server *server = context;
    bool is_post = evhttp_request_get_command(request) == EVHTTP_REQ_POST;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    char cookie[SESSION_SECRET_SIZE];
    request_read_cookie(request, server->plan->is_secure, cookie);
    struct session *session = sessions_find(server->sessions, cookie, clock_steady_ms());
    struct evkeyvalq fields;
    bool is_readable = request_read_fields(request, &fields);
    struct visit visit = {.path = path, .fields = &fields};

    if (!request_is_for(request, &server->plan->hosts))
        request_refuse(request, 421,
                       "The console does not answer under this name; see its --host.");
    else if (!path || !is_readable)
        request_refuse(request, 400, "The request cannot be read.");
    else if (is_post && !request_is_own(request))
        request_refuse(request, 403, "That form came from another site. Nothing was changed.");
    else if (text_equal(path, "/console.css"))
        send_asset(request, "text/css; charset=utf-8", asset_page_css asset_console_css);
    else if (text_equal(path, "/live.js"))
        send_asset(request, "text/javascript; charset=utf-8", asset_live_js);
    else if (text_equal(path, "/login") && is_post)
        try_login(server, request, &visit, cookie);
    else if (text_equal(path, "/login"))
        show_login(request, 200, NULL, NULL);
    else if (!session)
        request_redirect(request, "/login");
    else
        handle_in_session(server, request, &visit, session);
    evhttp_clear_headers(&fields);
}

static void sweep(evutil_socket_t unused, short events, void *context)
{
    (void)unused;
    (void)events;
    sessions_find(((struct server *)context)->sessions, NULL, clock_steady_ms());
}

struct server *server_create(struct event_base *base, struct evhttp *http,
                             const struct server_plan *plan)
{
    struct server *server = must_alloc(1, sizeof *server);
    server->plan = plan;
    server->sessions = sessions_create(plan->idle_ms);
    server->on_exit = evsignal_new(base, SIGCHLD, on_exit_of_child, server);
    server->sweep = event_new(base, -1, EV_PERSIST, sweep, server);
    INVARIANT(event_add(server->on_exit, NULL) == 0 &&
              event_add(server->sweep, &(struct timeval){.tv_sec = SWEEP_S}) == 0);
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_POST);
    evhttp_set_max_headers_size(http, HEADERS_BYTES_MAX);
    evhttp_set_max_body_size(http, FORM_BYTES_MAX);
    evhttp_set_timeout(http, SILENCE_S);
    evhttp_set_gencb(http, handle, server);
    return server;
}

void server_destroy(struct server *server)
{
    for (struct child *each = server->children; each < server->children + CHILDREN_MAX; each++) {
        if (!each->pid)
            continue;
        kill(each->pid, SIGTERM);
        waitpid(each->pid, NULL, 0);
        finish_child(server, each);
    }
    event_free(server->on_exit);
    event_free(server->sweep);
    sessions_destroy(server->sessions);
    free(server);
}
