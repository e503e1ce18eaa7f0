#include "collector/correlate/paths.h"

/* Absolute, and with nothing to tidy: the usual case, which needs no copy. */
static bool is_plain(struct text path)
{
    if (!text_starts_with(path, "/") || text_ends_with(path, "/"))
        return false;
    for (size_t i = 0; i + 1 < path.length; i++) {
        if (path.data[i] == '/' && (path.data[i + 1] == '/' || path.data[i + 1] == '.'))
            return false;
    }
    return true;
}

/* "c/b/a/" becomes "/a/b/c", of the same length. */
static size_t reverse_components(char *to, struct text walked)
{
    size_t length = text_ends_with(walked, "/") ? walked.length : 0;

    for (size_t end = length; end > 0;) {
        struct text component = text_split(&walked, '/');

        end -= component.length + 1;
        to[end] = '/';
        memcpy(to + end + 1, component.data, component.length);
    }
    return length;
}

static size_t append_components(char *path, size_t length, struct text given)
{
    while (given.length) {
        struct text component = text_split(&given, '/');

        if (text_is(component, "..")) {
            length -= length ? text_basename((struct text){path, length}).length + 1 : 0;
        } else if (component.length && !text_is(component, ".")) {
            path[length++] = '/';
            memcpy(path + length, component.data, component.length);
            length += component.length;
        }
    }
    return length;
}

struct sandbox_path path_take(struct cursor *bytes, struct name name, struct arena *arena)
{
    struct text given = cursor_take(bytes, name.given);
    struct text walked = cursor_take(bytes, name.walked);
    struct text path = given;

    if (walked.length || !is_plain(given)) {
        char *joined = arena_take(arena, walked.length + given.length + 1);
        size_t length = append_components(joined, reverse_components(joined, walked), given);

        path = length ? (struct text){joined, length} : TEXT("/");
    }
    return (struct sandbox_path){
        path.length > PATH_LIMIT ? text_skip(path, path.length - PATH_LIMIT) : path,
        path.length + name.left_out,
    };
}

struct text path_take_string(struct cursor *bytes, struct name name)
{
    struct text string = cursor_take(bytes, name.given);

    cursor_take(bytes, name.walked);
    return string;
}
