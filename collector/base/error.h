/* Libraries return 0 or a negative errno and describe the failure here; `main` prints it. */
#pragma once

struct error {
    char message[1024]; /* the cause and, where there is one, the remedy; no final newline */
};

/* Both return -code, so that a caller can write `return error_set(...)`. `error` may be NULL. */
int error_set(struct error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* As error_set with errno for the code, and ": " and its description after the message. */
int error_from_errno(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Writes "PROGRAM: message" on standard error as one line, escaped for a terminal. Any thread. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
