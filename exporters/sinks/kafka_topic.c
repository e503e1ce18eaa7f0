#include "exporters/sinks/kafka_topic.h"

#include <errno.h>

#include "collector/base/clock.h"
#include "collector/base/units.h"

enum {
    ANSWER_PATIENCE_MS = 1500,
    CREATION_POLLS = 10,
};

static void collect_problems(struct kafka_client *client, rd_kafka_t *handle)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_get_main(handle);

    for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(queue, 0));) {
        if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_ERROR)
            kafka_client_note(client, event);
        rd_kafka_event_destroy(event);
    }
    rd_kafka_queue_destroy(queue);
}

static rd_kafka_resp_err_t ask(rd_kafka_t *handle, rd_kafka_topic_t *topic,
                               struct kafka_topic *found)
{
    const struct rd_kafka_metadata *answer;
    rd_kafka_resp_err_t code = rd_kafka_metadata(handle, 0, topic, &answer, ANSWER_PATIENCE_MS);

    if (code)
        return code;
    code = answer->topic_cnt == 1 ? answer->topics->err : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    if (!code) {
        found->partitions = answer->topics->partition_cnt;
        /* An address that we were given has no id until the cluster names it the same way. */
        found->broker = answer->orig_broker_id < 0 && answer->broker_cnt ? answer->brokers->id
                                                                         : answer->orig_broker_id;
    }
    rd_kafka_metadata_destroy(answer);
    return code;
}

static bool may_be_in_creation(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
           code == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
}

int kafka_topic_find(struct kafka_client *client, rd_kafka_t *handle, rd_kafka_topic_t *topic,
                     struct kafka_topic *found, struct error *error)
{
    const struct sink_config *config = client->config;
    rd_kafka_resp_err_t code = ask(handle, topic, found);
    struct error what;

    for (int i = 0; i < CREATION_POLLS && may_be_in_creation(code); i++) {
        clock_sleep(100 * MILLISECOND);
        code = ask(handle, topic, found);
    }
    collect_problems(client, handle);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
        client->problem.message[0] = '\0';
        return 0;
    }
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
        return error_set(error, ENOENT, "topic %s does not exist at %s (%s)", config->topic,
                         config->brokers, rd_kafka_err2str(code));
    /* librdkafka's own codes are negative; the others are a broker's answer. */
    if (code > 0)
        return error_set(error, EACCES, "cannot use topic %s: %s", config->topic,
                         rd_kafka_err2str(code));
    error_set(&what, 0, "%s %s", client->refused ? "cannot log in to" : "no answer from",
              config->brokers);
    return kafka_client_fail(client, EHOSTUNREACH, what.message, error);
}

static size_t limit_in(rd_kafka_event_t *answer)
{
    const rd_kafka_DescribeConfigs_result_t *result =
        answer && !rd_kafka_event_error(answer) ? rd_kafka_event_DescribeConfigs_result(answer)
                                                : NULL;
    size_t count = 0;
    const rd_kafka_ConfigResource_t **resources =
        result ? rd_kafka_DescribeConfigs_result_resources(result, &count) : NULL;
    const rd_kafka_ConfigEntry_t **entries =
        count ? rd_kafka_ConfigResource_configs(resources[0], &count) : NULL;
    uint64_t limit;

    for (size_t i = 0; i < count; i++) {
        const char *value = rd_kafka_ConfigEntry_value(entries[i]);

        if (strcmp(rd_kafka_ConfigEntry_name(entries[i]), "max.message.bytes") == 0 && value &&
            units_parse_count(value, INT32_MAX, &limit))
            return limit;
    }
    return 0;
}

size_t kafka_topic_limit(rd_kafka_t *handle, const char *topic, int32_t broker)
{
    rd_kafka_ConfigResource_t *resource =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic);
    rd_kafka_AdminOptions_t *options =
        rd_kafka_AdminOptions_new(handle, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(handle);
    char ignored[128];

    rd_kafka_AdminOptions_set_broker(options, broker, ignored, sizeof(ignored));
    rd_kafka_AdminOptions_set_request_timeout(options, ANSWER_PATIENCE_MS, ignored,
                                              sizeof(ignored));
    rd_kafka_DescribeConfigs(handle, &resource, 1, options, queue);
    rd_kafka_event_t *answer = rd_kafka_queue_poll(queue, 2 * ANSWER_PATIENCE_MS);
    size_t limit = limit_in(answer);

    rd_kafka_event_destroy(answer);
    rd_kafka_queue_destroy(queue);
    rd_kafka_AdminOptions_destroy(options);
    rd_kafka_ConfigResource_destroy(resource);
    return limit;
}
