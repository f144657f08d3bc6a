"""The Dockerfile and the files in deploy/ start brokers that serve. It needs root."""

import re
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import pytest
import yaml

from container import IMAGE, Container
from support import ROOT, wait_until
from tests.faults.network import Network

SECRET = "a-secret-that-is-long-enough"
ADMIN = f"admin:{SECRET}"

Start = Callable[[dict[str, dict[str, str]]], list[Container]]


@pytest.fixture(scope="module")
def network() -> Network:
    return Network([1, 2, 3])


@pytest.fixture
def start(network: Network, tmp_path: Path) -> Iterator[Start]:
    """Starts a container for each name, with its variables, and waits until all are healthy."""
    started: list[Container] = []

    def start(nodes: dict[str, dict[str, str]]) -> list[Container]:
        numbered = enumerate(nodes.values(), 1)
        containers = [Container(network, list(nodes), node, env, tmp_path) for node, env in numbered]
        started.extend(containers)
        for container in containers:
            wait_until(container.is_healthy, "the health check")
        return containers

    yield start
    for container in started:
        container.kill()
        print(container.output())


def status(container: Container, port: int, path: str) -> int:
    with closing(HTTPConnection(container.address, port)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


def assert_one_broker(first: Container, second: Container, third: Container) -> None:
    first.hutchmq(ADMIN, "queue", "declare", "jobs")
    second.hutchmq(ADMIN, "publish", "--key", "jobs", "hello")
    assert third.hutchmq(ADMIN, "consume", "jobs", "--count", "1") == "hello\n"


def test_image_takes_the_variables_of_rabbitmq_and_keeps_its_data(start: Start, tmp_path: Path) -> None:
    env = {"RABBITMQ_DEFAULT_USER": "admin", "RABBITMQ_DEFAULT_PASS": SECRET, "RABBITMQ_DEFAULT_VHOST": "v"}
    [container] = start({"broker": env})
    container.hutchmq(ADMIN, "queue", "declare", "jobs", "--vhost", "v")
    container.hutchmq(ADMIN, "publish", "--key", "jobs", "hello", "--vhost", "v")
    assert [status(container, 15672, "/"), status(container, 15692, "/metrics")] == [200, 200]
    assert container.stop() == 0
    assert "WARN" not in container.output()
    assert (tmp_path / "1/volume/FORMAT").stat().st_uid == 10001

    [container] = start({"broker": env})
    assert container.hutchmq(ADMIN, "consume", "jobs", "--count", "1", "--vhost", "v") == "hello\n"


def test_compose_file_makes_a_cluster(start: Start) -> None:
    text = re.sub(r"\$\{.*\}", SECRET, (ROOT / "deploy/compose.yaml").read_text())
    services = yaml.safe_load(text)["services"]
    assert all(service["volumes"] == [f"{name}:{IMAGE['VOLUME']}"] for name, service in services.items())
    assert_one_broker(*start({name: service["environment"] for name, service in services.items()}))


def test_stateful_set_makes_a_cluster_that_passes_its_probes(start: Start) -> None:
    *_, workload = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
    name, spec = workload["metadata"]["name"], workload["spec"]
    [pod] = spec["template"]["spec"]["containers"]
    assert pod["volumeMounts"][0]["mountPath"] == IMAGE["VOLUME"]

    def value(variable: dict[str, Any], index: int) -> str:
        return variable.get("value") or (str(index) if "fieldRef" in variable["valueFrom"] else SECRET)

    containers = start(
        {
            f"{name}-{index}.{spec['serviceName']}": {each["name"]: value(each, index) for each in pod["env"]}
            for index in range(spec["replicas"])
        }
    )
    ports = {port["name"]: port["containerPort"] for port in pod["ports"]}
    ready, alive = pod["readinessProbe"]["httpGet"], pod["livenessProbe"]["tcpSocket"]
    for container in containers:
        assert status(container, ports[ready["port"]], ready["path"]) == 200
        socket.create_connection((container.address, ports[alive["port"]])).close()
    assert_one_broker(*containers)


def test_systemd_finds_no_fault_in_the_unit(tmp_path: Path) -> None:
    unit = tmp_path / "hutchmq.service"
    unit.write_text((ROOT / "deploy" / unit.name).read_text().replace("/usr/local/bin/hutchmq", "/bin/true"))
    verdict = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verdict.returncode, unit.name in verdict.stderr) == (0, False), verdict.stderr
