#include "collector/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "collector/base/escape.h"

int error_set(struct error *error, int code, const char *format, ...)
{
    va_list arguments;

    if (error) {
        va_start(arguments, format);
        (void)vsnprintf(error->message, sizeof(error->message), format, arguments);
        va_end(arguments);
    }
    return -code;
}

int error_from_errno(struct error *error, const char *format, ...)
{
    int code = errno ? errno : EIO;
    char action[sizeof(error->message)];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(action, sizeof(action), format, arguments);
    va_end(arguments);
    return error_set(error, code, "%s: %s", action, strerror(code));
}

void log_line(const char *format, ...)
{
    char message[2048];
    struct buffer line = {0};
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    buffer_printf(&line, "%s: ", program_invocation_short_name);
    escape_terminal(&line, text_of(message));
    buffer_add_char(&line, '\n');
    (void)fwrite(line.data, 1, line.length, stderr);
    buffer_free(&line);
}
