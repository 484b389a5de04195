"""A real Kubernetes API server and scheduler on loopback, and a stand-in for a node's kubelet."""

import base64
import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

import urllib3
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from kubernetes import client, config, utils

from harness import GRIDLITE, free_port, until

NAMESPACE = "batch"
ROLE = Path(__file__).parents[1] / "etc/kubernetes/role.yaml"
_USERS = "admin-token,admin,1,system:masters\nscaler-token,scaler,2\nguest-token,guest,3\n"


class Server:
    def __init__(self, folder, port):
        self._folder, self._port = folder, port

    def kubeconfig(self, user):
        cluster = {
            "server": f"https://127.0.0.1:{self._port}",
            "certificate-authority": f"{self._folder}/apiserver.crt",
        }
        context = {"cluster": "test", "user": user, "namespace": NAMESPACE}
        document = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": f"{user}-token"}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        (path := self._folder / f"{user}.kubeconfig").write_text(json.dumps(document))
        return str(path)

    def is_ready(self):
        with contextlib.suppress(
            client.ApiException, config.ConfigException, urllib3.exceptions.HTTPError
        ):
            self.api = client.CoreV1Api(config.new_client_from_config(self.kubeconfig("admin")))
            return self.api.list_namespace().items

    def create(self, kind, name, version="v1", **fields):
        document = {"apiVersion": version, "kind": kind, "metadata": {"name": name}} | fields
        utils.create_from_dict(self.api.api_client, document, namespace=NAMESPACE)

    def prepare(self):
        self.create("Namespace", NAMESPACE)
        self.create("ServiceAccount", "default")
        utils.create_from_yaml(self.api.api_client, str(ROLE), namespace=NAMESPACE)
        self.create(
            "RoleBinding",
            "scaler",
            "rbac.authorization.k8s.io/v1",
            roleRef={"kind": "Role", "name": "gridlite-scaler"},
            subjects=[{"kind": "User", "name": "scaler"}],
        )

    def add_node(self):
        room = {"cpu": "64", "memory": "64Gi", "pods": "10", "nvidia.com/gpu": "2"}
        self.create("Node", "node", status={"capacity": room, "allocatable": room})
        self.api.patch_node("node", [{"op": "remove", "path": "/spec/taints"}])

    def pods(self):
        return self.api.list_namespaced_pod(NAMESPACE).items

    def secrets(self):
        return self.api.list_namespaced_secret(NAMESPACE).items


class Kubelet:
    """Runs each pod's command as a plain process, whenever it is told to look."""

    def __init__(self, server, cluster):
        self._server, self._cluster, self._processes = server, cluster, {}
        self.pull_error = ""

    def look(self):
        api = self._server.api
        for pod in filter(lambda each: each.spec.node_name, self._server.pods()):
            name = pod.metadata.name
            process = self._processes.get(name)
            with contextlib.suppress(client.ApiException):
                if pod.metadata.deletion_timestamp:
                    if process:
                        process.terminate()
                        process.wait()
                    api.delete_namespaced_pod(name, NAMESPACE, grace_period_seconds=0)
                elif self.pull_error:
                    waiting = {"reason": "ErrImagePull", "message": self.pull_error}
                    self._report(pod, "Pending", {"waiting": waiting})
                elif not process:
                    self._processes[name] = self._run(pod)
                    self._report(pod, "Running", {"running": {}})

    def _run(self, pod):
        (container,), (volume,) = pod.spec.containers, pod.spec.volumes
        secret = self._server.api.read_namespaced_secret(volume.secret.secret_name, NAMESPACE)
        (mounted := self._cluster.work / pod.metadata.name).mkdir()
        for key, value in secret.data.items():
            (mounted / key).write_bytes(base64.b64decode(value))
        path = container.volume_mounts[0].mount_path
        words = [word.replace(path, str(mounted)) for word in container.command + container.args]
        own = {"PATH": f"{os.path.dirname(GRIDLITE)}:/bin", "TMPDIR": str(self._cluster.tmp)}
        return self._cluster.popen(*words, env=own)

    def _report(self, pod, phase, state):
        unused = {"image": "", "imageID": "", "ready": False, "restartCount": 0}
        statuses = [{"name": pod.spec.containers[0].name, "state": state} | unused]
        status = {"status": {"phase": phase, "containerStatuses": statuses}}
        self._server.api.patch_namespaced_pod_status(pod.metadata.name, NAMESPACE, status)


@contextlib.contextmanager
def running():
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gridlite-kube-")))

        def start(program, flags):
            log = stack.enter_context(open(folder / f"{program}.log", "w"))
            words = [program, *(f"--{each}" for each in flags.split())]
            process = stack.enter_context(subprocess.Popen(words, cwd=folder, stderr=log))
            stack.callback(process.kill)

        store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        server = Server(folder, port := free_port())
        (folder / "users").write_text(_USERS)
        form = Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()
        (folder / "key").write_bytes(ec.generate_private_key(ec.SECP256R1()).private_bytes(*form))
        start(
            "etcd",
            f"listen-client-urls={store} advertise-client-urls={store} listen-peer-urls={peer}",
        )
        start(
            "kube-apiserver",
            f"""etcd-servers={store} cert-dir=. secure-port={port} bind-address=127.0.0.1
            advertise-address=127.0.0.1 endpoint-reconciler-type=none token-auth-file=users
            authorization-mode=RBAC service-account-issuer=test service-account-key-file=key
            service-account-signing-key-file=key service-cluster-ip-range=10.0.0.0/24""",
        )
        until(server.is_ready, "the API server")
        server.prepare()
        start(
            "kube-scheduler",
            f"kubeconfig={server.kubeconfig('admin')} secure-port=0 leader-elect=false",
        )
        yield server
