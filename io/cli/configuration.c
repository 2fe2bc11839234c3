/* Filling the settings from the configuration file, the environment and the flags. */
#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/cli/invocation.h"
#include "io/cli/secrets.h"
#include "io/kafka/client.h"

enum {
    CONFIG_BYTES_MAX = 256 * 1024,
    SETTINGS_MAX = 128,
};

/* The file, the environment or the flags, on their way into the settings. */
struct source {
    struct settings *settings;
    bool has_set[SETTINGS_MAX];
    struct error *error;
    bool failed;
    bool is_of_columns; /* the file of --columns, which may only say how to read rows */
};

static bool source_store(struct source *source, const struct setting *setting, const char *text)
{
    INVARIANT(setting - settings_table < SETTINGS_MAX);
    bool *has_set = &source->has_set[setting - settings_table];
    /* A source replaces what weaker ones have set, except Kafka properties. Those add up, because a
     * secret one may not be a flag and must survive a -X. */
    if (!*has_set && !text_equal(setting->name, "kafka"))
        setting_clear(setting, source->settings);
    *has_set = true;
    source->settings->has_concurrency |= text_equal(setting->name, "concurrency");
    source->settings->has_ledger_name |= text_equal(setting->name, "ledger-name");
    source->settings->has_id_scope |= text_equal(setting->name, "id-scope");
    return setting_store(setting, source->settings, text, source->error);
}

/* What stands between quotes, or before a comment. Free the result. */
static char *file_value(const char *text)
{
    const char *closing = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
    if (closing && strchr("#;", closing[1 + strspn(closing + 1, " \t")]))
        return must_format("%.*s", (int)(closing - text - 1), text + 1);
    size_t length = 0;
    for (size_t at = 0; text[at]; at++) {
        if (strchr("#;", text[at]) && (at == 0 || isspace((unsigned char)text[at - 1])))
            break;
        if (!isspace((unsigned char)text[at]))
            length = at + 1;
    }
    return must_format("%.*s", (int)length, text);
}

/* A line that is not a setting, such as the wrapped end of a secret, may hold a '=' all the same.
 * What stands before that is repeated only if it is written as names are. */
static bool looks_like_name(const char *name)
{
    const char *others = strchr(name, '.') ? "._-0123456789" : "_-";
    for (const char *at = name; *at; at++)
        if (!isalpha((unsigned char)*at) && !strchr(others, *at))
            return false;
    return secrets_allow_quoting(name);
}

static bool refuse_key(const char *name, struct error *error)
{
    if (strcasestr(name, "api_key") || strcasestr(name, "api-key"))
        return error_set(error, "the Stripe key belongs in STRIPE_API_KEY, or in a file of its own "
                                "that stripe-key-file names");
    struct suggestion suggestion = {.typed = name};
    suggestion_offer_table(&suggestion, settings_table);
    if (suggestion.name && !strchr(name, '.'))
        return error_set(error, "unknown setting \"%s\"; did you mean %s?", name, suggestion.name);
    if (!looks_like_name(name))
        return error_set(error, "expected name = value, with the name of a setting");
    if (strchr(name, '.'))
        return error_set(error, "unknown setting \"%s\"; a Kafka property goes under [kafka]",
                         name);
    return error_set(error, "unknown setting \"%s\"; see `chargeonce --help`", name);
}

static bool is_about_rows(const struct setting *setting)
{
    static const char *const names[] = {"field", "where", "currency", "encoding", "sheet"};
    for (size_t i = 0; setting && i < COUNT_OF(names); i++)
        if (text_equal(setting->name, names[i]))
            return true;
    return false;
}

/* Sections only group: `url` under [stripe] is stripe-url, and under [kafka] a name that is no
 * setting is a librdkafka property. */
static bool store_entry(struct source *source, const char *section, const char *name,
                        const char *value)
{
    char joined[128];
    snprintf(joined, sizeof joined, "%s-%s", section, name);
    const struct setting *setting = setting_find(settings_table, joined);
    if (!setting)
        setting = setting_find(settings_table, name + strspn(name, "-"));
    if (source->is_of_columns && !is_about_rows(setting))
        return error_set(source->error, "a file of --columns takes only field, where, currency, "
                                        "encoding and sheet, as in `field = amount=Total`");
    if (!setting && strcasecmp(section, "kafka") == 0 && looks_like_name(name)) {
        char *property = must_format("%s=%s", name, value);
        for (char *at = property; *at != '='; at++)
            *at = (char)tolower((unsigned char)*at);
        bool stored = source_store(source, setting_find(settings_table, "kafka"), property);
        free(property);
        return stored;
    }
    if (!setting)
        return refuse_key(name, source->error);
    if (source->has_set[setting - settings_table] && setting->kind != SETTING_LIST &&
        setting->kind != SETTING_NAMES)
        return error_set(source->error, "%s is set twice", setting->name);
    return source_store(source, setting, value);
}

static int on_entry(void *context, const char *section, const char *name, const char *text)
{
    struct source *source = context;
    char *value = file_value(text);
    /* A filter that has lost its end would let other rows through. */
    bool may_be_cut =
        (source->is_of_columns || (strcasestr(name, "where") && strstr(value, "!="))) &&
        !strchr("\"'", *text) && !text_equal(value, text);
    source->failed = may_be_cut
                         ? !error_set(source->error, "a # or ; after a space may be a comment or a "
                                                     "part of this value; put the value in quotes")
                         : !store_entry(source, section, name, value);
    free(value);
    return !source->failed;
}

static bool parse_config(struct source *source, const char *path, char *text, size_t length)
{
    struct error *error = source->error;
    if (length > CONFIG_BYTES_MAX)
        return error_set(error, "%s is larger than %d KiB", path, CONFIG_BYTES_MAX / 1024);
    if (strlen(text) != length)
        return error_set(error, "%s is UTF-16 or not text; save it as UTF-8", path);
    for (char *at = text; (at = strchr(at, '\r')); at++)
        *at = at[1] == '\n' ? ' ' : '\n';
    /* A no-break space, pasted from a web page, would become part of a group's name. */
    for (char *at = text; (at = strstr(at, u8"\u00A0"));)
        at[0] = at[1] = ' ';
    ini_max_line = CONFIG_BYTES_MAX + 3;
    ini_allow_multiline = false;
    ini_allow_inline_comments = false;
    ini_stop_on_first_error = true;
    int line = ini_parse_string(text, on_entry, source);
    return line == 0 || error_set(error, "%s line %d: %s", path, line,
                                  source->failed ? error->message : "expected name = value");
}

static bool apply_file(struct source *source, const char *path)
{
    struct error *error = source->error;
    if (!path || !*path)
        return true;
    FILE *file = fopen(path, "re");
    char *text = must_alloc(CONFIG_BYTES_MAX + 2, 1);
    size_t length = file ? fread(text, 1, CONFIG_BYTES_MAX + 1, file) : 0;
    bool ok = file && !ferror(file);
    if (ok)
        ok = parse_config(source, path, text, length);
    else
        error_format(error, "cannot read the configuration %s: %s", path, strerror(errno));
    if (file)
        fclose(file);
    explicit_bzero(text, length);
    free(text);
    return ok;
}

static bool store_variable(struct source *source, const struct setting *setting, const char *text)
{
    if (setting->kind != SETTING_LIST)
        return source_store(source, setting, text);
    char *lines = must_copy(text);
    bool ok = true;
    for (char *rest = lines; ok && rest;)
        ok = source_store(source, setting, strsep(&rest, "\n"));
    free(lines);
    return ok;
}

/* An empty variable counts as unset. An unknown CHARGEONCE_* name is no error, because Kubernetes
 * sets some for every service called chargeonce. */
static bool apply_environment(struct settings *settings, struct error *error)
{
    struct source source = {.settings = settings, .error = error};
    for (const struct setting *setting = settings_table; setting->name; setting++) {
        char variable[96];
        snprintf(variable, sizeof variable, "CHARGEONCE_%s", setting->name);
        for (char *at = variable; *at; at++)
            *at = *at == '-' ? '_' : (char)toupper((unsigned char)*at);
        const char *text = getenv(variable);
        if (text && *text && !store_variable(&source, setting, text))
            return error_set(error, "%s: %s", variable, error->message);
    }
    return true;
}

static const char *columns_path(const struct invocation *invocation)
{
    const struct setting *option = setting_find(invocation->command->options, "columns");
    return option ? *(const char **)((char *)invocation->options + option->offset) : NULL;
}

bool invocation_configure(struct invocation *invocation, struct error *error)
{
    struct settings *settings = &invocation->settings;
    const char *path = invocation->config_path;
    settings_fill_defaults(settings_table, settings);
    if (!apply_file(&(struct source){.settings = settings, .error = error},
                    path ? path : getenv("CHARGEONCE_CONFIG")) ||
        !apply_environment(settings, error))
        return false;
    /* One source, so that a --where adds to that file's filter, and does not drop it. */
    struct source flags = {.settings = settings, .error = error, .is_of_columns = true};
    if (!apply_file(&flags, columns_path(invocation)))
        return false;
    for (size_t i = 0; i < invocation->flag_count; i++)
        if (!source_store(&flags, invocation->flags[i].setting, invocation->flags[i].text))
            return false;
    return settings_check(settings, error) && kafka_check_properties(settings, error);
}
