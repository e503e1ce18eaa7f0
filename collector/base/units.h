/* Quantities as people type and read them. Parsers ignore case, and spaces around the parts. */
#pragma once

#include "collector/base/buffer.h"

/* 4096, 32M, 32 MiB, 1.5GB. Every multiple is a power of 1,024. */
bool units_parse_size(const char *string, uint64_t *bytes);

/* 90 (seconds), 500ms, 1.5h, 30 days, 1h30m. */
bool units_parse_duration(const char *string, int64_t *nanoseconds);

/* A whole number from 0 to `largest`. */
bool units_parse_count(const char *string, uint64_t largest, uint64_t *count);

/* 512 B, 1.5 MiB */
void units_add_size(struct buffer *out, uint64_t bytes);

/* 12ms, 1.5s, 3m20s, 2h05m, 3d04h */
void units_add_duration(struct buffer *out, int64_t nanoseconds);
