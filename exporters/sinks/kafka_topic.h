/* Questions to a cluster about one topic. Each waits for a few seconds at most. */
#pragma once

#include "exporters/sinks/kafka_client.h"

struct kafka_topic {
    int partitions;
    int32_t broker; /* the one that answered */
};

/* Fails, with the cause, unless the topic is there. It empties the client's queue of events. */
int kafka_topic_find(struct kafka_client *client, rd_kafka_t *handle, rd_kafka_topic_t *topic,
                     struct kafka_topic *found, struct error *error);

/* The largest batch that the topic takes, in bytes; 0 if the cluster will not say. */
size_t kafka_topic_limit(rd_kafka_t *handle, const char *topic, int32_t broker);
