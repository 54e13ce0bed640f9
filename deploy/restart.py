"""`kubectl rollout restart` for registry.on_change, because a task's pod has no kubectl.

python deploy/restart.py NAMESPACE DEPLOYMENT
"""

import sys
from datetime import UTC, datetime

from kubernetes import client, config

namespace, deployment = sys.argv[1:]
config.load_config()
stamp = {"kubectl.kubernetes.io/restartedAt": datetime.now(UTC).isoformat()}
change = {"spec": {"template": {"metadata": {"annotations": stamp}}}}
client.AppsV1Api().patch_namespaced_deployment(deployment, namespace, change)
