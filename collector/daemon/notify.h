/* Tells systemd how the service is doing. Without $NOTIFY_SOCKET it does nothing. */
#pragma once

void notify_service_manager(const char *state);
