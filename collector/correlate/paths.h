/* Turns the names in a ring record into paths. */
#pragma once

#include "collector/base/cursor.h"
#include "collector/base/memory.h"
#include "schemas/records.h"

struct sandbox_path {
    struct text text;     /* at most the last PATH_LIMIT bytes; in the record, or in the arena */
    uint64_t true_length; /* more than the text's if it was cut */
};

/* Takes the name's bytes from `bytes`. The result is absolute, without `.`, `..` or empty parts. */
struct sandbox_path path_take(struct cursor *bytes, struct name name, struct arena *arena);

/* Takes a name that is only a string, such as a symbolic link's target, and leaves it as it is. */
struct text path_take_string(struct cursor *bytes, struct name name);
