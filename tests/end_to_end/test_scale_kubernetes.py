"""A pool of pods, with a real API server. `make test-kubernetes` installs that."""

import shutil

import pytest

from gridlite.system.pool_files import Ticket
from harness import GRIDLITE, until
from pooled import Head, hosts_of

kube = pytest.importorskip("kube")
pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not shutil.which("kube-apiserver"), reason="needs kube-apiserver and etcd"),
]
TEMPLATE = """\ufeffkind: Pod
metadata: {labels: {team: speech}}
spec:
  containers:
    - name: work
      image: own
""".replace("\n", "\r\n")


@pytest.fixture
def server():
    with kube.running() as running:
        yield running


@pytest.fixture
def head(server, make_cluster):
    return make_cluster(Head)


def add_pool(head, server, *flags, user="scaler"):
    usual = "--slots", 2, "--max-hosts", 2, "--idle", "1s", "--head", "127.0.0.1"
    words = GRIDLITE, "scale", "add", "pods", "--kubernetes", *usual, *flags
    return head.run(*words, env={"KUBECONFIG": server.kubeconfig(user)})


def test_what_kubernetes_would_refuse_is_refused_at_once(head, server):
    (head.work / "job.yaml").write_text("kind: Job\n")
    (head.work / "wrong.yaml").write_text("spec: {dnsPolicy: Maybe}\n")
    for flags, user, cause in (
        ("--image x", "guest", 'User "guest" cannot create resource "pods"'),
        ("--image x", "stranger", "Unauthorized"),
        ("--image x --namespace other", "scaler", 'in the namespace "other"'),
        ("--image x --context other", "scaler", "other"),
        ("--pod-template job.yaml", "scaler", "must be that of a Pod"),
        ("--image x --pod-template wrong.yaml", "scaler", 'Unsupported value: "Maybe"'),
    ):
        said = add_pool(head, server, *flags.split(), user=user).stderr
        assert cause in said and "Traceback" not in said
    assert not (head.json(GRIDLITE, "scale")["pools"] or server.pods() or server.secrets())


def test_pods_wait_run_are_evicted_and_go(head, server):
    def eventually(condition):
        return until(lambda: kubelet.look() or condition())

    kubelet = kube.Kubelet(server, head)
    (head.work / "pod.yaml").write_text(TEMPLATE)
    added = add_pool(head, server, "--pod-template", "pod.yaml", "--memory", "1G", "--gpus", 1)
    assert added.returncode == 0, added
    script = head.script("job", "echo $RESTARTED >> runs; [ $RESTARTED = 1 ] || exec sleep 600")
    id = head.submit("-r", "y", script)
    eventually(lambda: "pending: Unschedulable" in head.ok(GRIDLITE, "why", id))
    (pod,), (secret,) = server.pods(), server.secrets()
    assert pod.metadata.labels["team"] == "speech"
    assert pod.spec.containers[0].resources.requests == {
        "cpu": "2",
        "memory": "1073741824",
        "nvidia.com/gpu": "1",
    }
    assert secret.metadata.owner_references[0].uid == pod.metadata.uid

    kubelet.pull_error = "no such image"
    server.add_node()
    eventually(lambda: "ErrImagePull: no such image" in head.ok(GRIDLITE, "status"))
    kubelet.pull_error = ""
    eventually(lambda: (head.work / "runs").exists())
    ticket = (head.work / pod.metadata.name / "ticket").read_bytes()
    assert Ticket.decode(ticket).token not in str(pod) and ticket.decode() not in str(pod)

    server.api.delete_namespaced_pod(pod.metadata.name, kube.NAMESPACE)
    eventually(lambda: not hosts_of(head) and not head.states(id))
    assert head.read("runs").split() == ["0", "1"]
    assert [each["hostname"] for each in head.records(id)] == ["pods-1", "pods-2"]
    assert not (server.pods() or server.secrets() or list(head.tmp.glob("gridlite-*")))
