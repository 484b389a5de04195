"""Each host is a pod, whose ticket is in a Secret."""

import contextlib
import copy
import json
import os
import time
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from gridlite.errors import NotFound, Refusal
from gridlite.system.pool_files import Ticket
from gridlite_autoscale.policy import Sighting
from gridlite_autoscale.providers.base import Provider

try:
    import urllib3
    import yaml
    from kubernetes import client, config
except ImportError:
    raise Refusal(
        "Kubernetes's client is not installed",
        "in gridlite's clone, and with its own pip, run: pip install '.[kubernetes]'",
    ) from None

REQUEST_SECONDS = 30
STOP_SECONDS = 300
PODS_AT_ONCE = 500
POOL_LABEL, HOST_ANNOTATION = "gridlite-pool", "gridlite-host"
TICKET_DIRECTORY = "/run/gridlite-ticket"


class Kubernetes(Provider):
    @cached_property
    def _connection(self) -> tuple[Any, str]:
        """The API, and the namespace."""
        environment, settings = self.setup.environment, client.Configuration()
        # A cloud's plugin for credentials is started with this process's own variables.
        for name, value in environment.items():
            os.environ.setdefault(name, value)
        if path := self.setup.options["kubeconfig"]:
            config.load_kube_config(path, self.setup.options["context"], settings)
            contexts, current = config.list_kube_config_contexts(path)
            chosen = next(
                (c for c in contexts if c["name"] == self.setup.options["context"]), current
            )
            usual = chosen["context"].get("namespace", "default")
        else:
            config.load_incluster_config(settings)
            with open("/var/run/secrets/kubernetes.io/serviceaccount/namespace") as file:
                usual = file.read().strip()
        # urllib3 would repeat a request whose answer was lost. The scaler does that itself.
        settings.retries = False
        return client.CoreV1Api(client.ApiClient(settings)), self.setup.options[
            "namespace"
        ] or usual

    def _call(self, method: str, **arguments: Any) -> Any:
        """Plain JSON, as the client's own classes take ten times as long to make."""
        with _as_refusal():
            api, namespace = self._connection
            response = getattr(api, method)(
                namespace=namespace,
                _preload_content=False,
                _request_timeout=REQUEST_SECONDS,
                **arguments,
            )
            return json.loads(response.data)

    def start(self, ticket: Ticket) -> None:
        made = self._call("create_namespaced_pod", body=self._pod(ticket.host))["metadata"]
        # The pod waits for its Secret. As it is the owner, Kubernetes deletes the two together.
        owner = {"apiVersion": "v1", "kind": "Pod", "name": made["name"], "uid": made["uid"]}
        metadata = {"name": made["name"], "ownerReferences": [owner]}
        secret = {"metadata": metadata, "stringData": {"ticket": ticket.encode()}}
        self._call("create_namespaced_secret", body=secret)

    def check(self) -> None:
        pod = self._pod("check")
        self._call("create_namespaced_pod", body=pod, dry_run="All")
        self._call("create_namespaced_secret", body={"metadata": pod["metadata"]}, dry_run="All")
        self.status()

    def _pod(self, host: str) -> dict[str, Any]:
        name, pool = self._name(host), self.pool
        pod = copy.deepcopy(self._template)
        metadata, spec = pod.setdefault("metadata", {}), pod.setdefault("spec", {})
        metadata.pop("generateName", None)
        metadata.pop("namespace", None)
        metadata["name"] = name
        metadata.setdefault("labels", {})[POOL_LABEL] = self.mark
        annotations = metadata.setdefault("annotations", {})
        annotations[HOST_ANNOTATION] = host
        annotations.setdefault("cluster-autoscaler.kubernetes.io/safe-to-evict", "false")
        spec["restartPolicy"] = "Never"
        # Users' jobs run in it, and must not get at Kubernetes.
        spec.setdefault("automountServiceAccountToken", False)
        spec.setdefault("volumes", []).append({"name": "ticket", "secret": {"secretName": name}})
        container = spec.setdefault("containers", [{"name": "gridlite"}])[0]
        if image := self.setup.options["image"]:
            container["image"] = image
        container.setdefault("command", ["gridlite", "scale", "host"])
        container["args"] = ["--ticket", f"{TICKET_DIRECTORY}/ticket"]
        container.setdefault("terminationMessagePolicy", "FallbackToLogsOnError")
        mount = {"name": "ticket", "mountPath": TICKET_DIRECTORY, "readOnly": True}
        container.setdefault("volumeMounts", []).append(mount)
        limits = {"memory": pool.memory, "nvidia.com/gpu": pool.gpus}
        resources = container.setdefault("resources", {})
        resources.setdefault("requests", {}).setdefault("cpu", str(pool.slots))
        for kind in filter(limits.get, limits):
            resources.setdefault("limits", {}).setdefault(kind, str(limits[kind]))
        return pod

    @cached_property
    def _template(self) -> dict[str, Any]:
        try:
            template = yaml.safe_load(self.setup.options["template"]) or {}
            containers = template.get("spec", {}).get("containers", [{}])
            if template.get("kind", "Pod") == "Pod" and isinstance(containers[0], dict):
                return dict(template)
        except yaml.YAMLError as error:
            raise Refusal(
                f"the pod's template is not YAML: {' '.join(str(error).split())}"
            ) from None
        except (AttributeError, LookupError, TypeError):
            pass
        raise Refusal("the template must be that of a Pod")

    def stop(self, host: str) -> None:
        name, deadline = self._name(host), time.monotonic() + STOP_SECONDS
        with contextlib.suppress(NotFound):
            self._call("delete_namespaced_secret", name=name)
        with contextlib.suppress(NotFound):
            self._call("delete_namespaced_pod", name=name)
            while self._call("read_namespaced_pod", name=name):
                if time.monotonic() > deadline:
                    raise Refusal(f"the pod {name} is still terminating after {STOP_SECONDS} s")
                time.sleep(1)

    def status(self) -> dict[str, Sighting]:
        found, more = {}, None
        while True:
            selector = f"{POOL_LABEL}={self.mark}"
            page = self._call(
                "list_namespaced_pod", label_selector=selector, limit=PODS_AT_ONCE, _continue=more
            )
            for pod in page["items"]:
                if host := pod["metadata"].get("annotations", {}).get(HOST_ANNOTATION):
                    found[host] = _sighting_of(pod)
            if not (more := page["metadata"].get("continue")):
                return found

    def last_words(self, host: str) -> str:
        return "its pod was deleted"

    def _name(self, host: str) -> str:
        return f"{host.lower()}-{self.mark}"


def _sighting_of(pod: Any) -> Sighting:
    status = pod["status"]
    states = (each["state"] for each in status.get("containerStatuses", ()))
    details = [
        status,
        *(state.get("waiting") or state.get("terminated") or {} for state in states),
        *(each for each in status.get("conditions", ()) if each["type"] == "PodScheduled"),
    ]
    words = next(([d["reason"], d.get("message", "")] for d in details if d.get("reason")), [])
    is_deleted = "deletionTimestamp" in pod["metadata"]
    phase = "being deleted" if is_deleted else status["phase"].lower()
    note = ": ".join(filter(None, [f"its pod is {phase}", *words]))
    return Sighting(is_deleted or phase in ("succeeded", "failed"), " ".join(note.split())[:500])


@contextlib.contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except client.ApiException as error:
        said = error.reason
        with contextlib.suppress(ValueError, TypeError, KeyError):
            said = json.loads(error.body)["message"]
        raise (NotFound if error.status == 404 else Refusal)(f"Kubernetes: {said}") from None
    except (config.ConfigException, urllib3.exceptions.HTTPError, OSError, yaml.YAMLError) as error:
        raise Refusal(f"cannot reach Kubernetes: {' '.join(str(error).split())}") from None
