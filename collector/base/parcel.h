/* What the CLI and the daemon say to each other: a list of named texts, one list to a packet. */
#pragma once

#include "collector/base/buffer.h"

enum {
    PARCEL_LIMIT = 128 << 10
};

/* A name may be repeated. */
void parcel_add(struct buffer *parcel, const char *name, struct text value);
void parcel_add_int(struct buffer *parcel, const char *name, int64_t value);

/* Takes from `rest` up to and including the next value of that name. False if there is none. */
bool parcel_next(struct text *rest, const char *name, struct text *value);

/* The first value of that name; empty, or 0, if there is none. */
struct text parcel_get(struct text parcel, const char *name);
int64_t parcel_get_int(struct text parcel, const char *name);

/* Each returns a descriptor or a negative errno. The folder's path may be of any length. */
int parcel_listen(const char *folder, const char *name, unsigned mode);
int parcel_connect(const char *folder, const char *name);

int parcel_send(int socket, struct text parcel);

/* Replaces the contents of `parcel`. -ECONNRESET once the other side has gone. */
int parcel_receive(int socket, struct buffer *parcel);
