#include "core/input/ignored_fields.h"

#include <string.h>

#include "core/base/buffer.h"

enum {
    LIST_BYTES_MAX = 400
};

static bool is_read(const struct command_rules *rules, const char *member)
{
    size_t length = strlen(member);
    for (enum command_field field = 0; field <= FIELD_METADATA; field++) {
        const char *source = command_field_source(rules, field);
        if (text_equal(source, member) ||
            (*source == '/' && strncmp(source + 1, member, length) == 0 &&
             strchr("/", source[1 + length])))
            return true;
    }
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
