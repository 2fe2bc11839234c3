#include "core/input/ignored_fields.h"

#include <string.h>

#include "core/base/buffer.h"

enum {
    LIST_BYTES_MAX = 400
};

/* The source is a name or a pointer, perhaps followed by "=VALUE". */
static bool starts_at(const char *source, const char *member)
{
    size_t length = strlen(member);
    source += *source == '/';
    return strncmp(source, member, length) == 0 && strchr("/=", source[length]);
}

static bool is_read(const struct command_rules *rules, const char *member)
{
    for (enum command_field field = 0; field <= FIELD_METADATA; field++)
        if (starts_at(command_field_source(rules, field), member))
            return true;
    for (size_t i = 0; i < rules->where.count; i++)
        if (starts_at(rules->where.conditions[i], member))
            return true;
    return false;
}

static bool is_listed(const char *list, const char *name)
{
    for (const char *at = list; at && (at = strstr(at, name)); at++)
        if ((at == list || at[-1] == ' ') && strchr(",", at[strlen(name)]))
            return true;
    return false;
}

void ignored_fields_note(const struct command_rules *rules, const json_t *object)
{
    struct buffer *list = rules->ignored;
    const char *member;
    json_t *value;
    json_object_foreach ((json_t *)object, member, value) {
        if (list->length > LIST_BYTES_MAX)
            return;
        char name[64];
        text_copy(name, sizeof name, member);
        if (*name && !is_read(rules, member) && !is_listed(list->data, name))
            buffer_format(list, "%s%s", list->length ? ", " : "", name);
    }
}
