/* Text files as editors save them. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/base/error.h"

/*
 * Appends `source`, which is UTF-8 or UTF-16, as UTF-8 with no BOM and with \n for each line end.
 * No-break spaces that indent a line or follow : or -, as pasted from a web page, become spaces.
 * A control character or a byte of another encoding is dropped from a line of # comment, and is
 * -EINVAL elsewhere, as "PATH:LINE: cause".
 */
int encoding_normalise(const char *path, struct text source, struct buffer *out,
                       struct error *error);
