#include "collector/base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "collector/base/clock.h"

struct unit {
    const char *names; /* separated by commas; an empty one is the default */
    long double factor;
};

static const struct unit counts[] = {{",", 1}, {0}};
static const struct unit sizes[] = {
    {",b,byte,bytes", 1},     {"k,kb,ki,kib", 1 << 10},    {"m,mb,mi,mib", 1 << 20},
    {"g,gb,gi,gib", 1 << 30}, {"t,tb,ti,tib", 1ULL << 40}, {0},
};
static const struct unit durations[] = {
    {"ms,msec", 1e6},
    {",s,sec,secs,second,seconds", 1e9},
    {"m,min,mins,minute,minutes", 60e9},
    {"h,hr,hrs,hour,hours", 3600e9},
    {"d,day,days", 86400e9},
    {"w,week,weeks", 7 * 86400e9},
    {"y,year,years", 365 * 86400e9},
    {0},
};

/* Reads one number with its unit, and moves `*string` past it. Negative if there is none. */
static long double take_quantity(const char **string, const struct unit *units)
{
    const char *start = *string + strspn(*string, " \t");
    char digits[32];
    char *end;
    size_t length = strspn(start, "0123456789.");

    if (length == 0 || length >= sizeof(digits))
        return -1;
    text_copy(digits, sizeof(digits), (struct text){start, length});
    long double number = strtold(digits, &end);
    struct text word = {start + length + strspn(start + length, " \t"), 0};

    while (isalpha((unsigned char)word.data[word.length]))
        word.length++;
    *string = word.data + word.length + strspn(word.data + word.length, " \t");
    for (; !*end && units->names; units++) {
        for (struct text names = text_of(units->names); names.length;) {
            struct text name = text_split(&names, ',');

            if (name.length == word.length && strncasecmp(name.data, word.data, word.length) == 0)
                return number * units->factor;
        }
    }
    return -1;
}

bool units_parse_size(const char *string, uint64_t *bytes)
{
    long double size = take_quantity(&string, sizes);

    if (size < 0 || size > INT64_MAX || *string)
        return false;
    *bytes = (uint64_t)size;
    return true;
}

bool units_parse_duration(const char *string, int64_t *nanoseconds)
{
    long double total = 0.5L;

    do {
        long double part = take_quantity(&string, durations);

        total += part;
        if (part < 0 || total > INT64_MAX / 2.0L)
            return false;
    } while (*string);
    *nanoseconds = (int64_t)total;
    return true;
}

bool units_parse_count(const char *string, uint64_t largest, uint64_t *count)
{
    bool whole = !strchr(string, '.');
    long double number = take_quantity(&string, counts);

    if (!whole || number < 0 || number > largest || *string)
        return false;
    *count = (uint64_t)number;
    return true;
}

void units_add_size(struct buffer *out, uint64_t bytes)
{
    const char *prefix = "KMGTPE";
    double amount = (double)bytes / 1024;

    if (bytes < 1024) {
        buffer_printf(out, "%" PRIu64 " B", bytes);
        return;
    }
    for (; amount >= 1024; prefix++)
        amount /= 1024;
    buffer_printf(out, "%.*f %ciB", amount < 10, amount, *prefix);
}

void units_add_duration(struct buffer *out, int64_t nanoseconds)
{
    int64_t seconds = nanoseconds / SECOND;

    if (nanoseconds < 10 * MILLISECOND)
        buffer_printf(out, "%.1fms", (double)nanoseconds / MILLISECOND);
    else if (seconds < 1)
        buffer_printf(out, "%" PRId64 "ms", nanoseconds / MILLISECOND);
    else if (seconds < 60)
        buffer_printf(out, "%.1fs", (double)nanoseconds / SECOND);
    else if (seconds < 3600)
        buffer_printf(out, "%" PRId64 "m%02" PRId64 "s", seconds / 60, seconds % 60);
    else if (seconds < 86400)
        buffer_printf(out, "%" PRId64 "h%02" PRId64 "m", seconds / 3600, seconds / 60 % 60);
    else
        buffer_printf(out, "%" PRId64 "d%02" PRId64 "h", seconds / 86400, seconds / 3600 % 24);
}
