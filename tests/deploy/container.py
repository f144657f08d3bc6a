"""The Dockerfile's image without an engine: its user, variables, volume and commands, in namespaces."""

import json
import re
import subprocess
from pathlib import Path

from support import BINARY, PATIENCE, ROOT, Process
from tests.faults.network import Network, address

# The last instruction of each kind.
IMAGE = dict(re.findall(r"^([A-Z]+) (.*)", (ROOT / "Dockerfile").read_text().replace("\\\n", ""), re.M))
USER, GROUP = IMAGE["USER"].split(":")

# As Kubernetes hands over a new ext4 volume: it is root's, and the pod's group may write.
MOUNTS = f"""
mount -t tmpfs tmpfs /var/lib
mkdir {IMAGE["VOLUME"]}
mount --bind volume {IMAGE["VOLUME"]}
mkdir -p -m 700 volume/lost+found
chgrp {GROUP} volume
chmod 2775 volume
mount --bind hosts /etc/hosts
mount -t tmpfs tmpfs /usr/local/bin
touch /usr/local/bin/hutchmq
mount --bind "$BINARY" /usr/local/bin/hutchmq
mount -o remount,bind,ro /
cd /
exec setpriv --reuid {USER} --regid {GROUP} --clear-groups --no-new-privs "$@"
"""


class Container(Process):
    def __init__(self, network: Network, names: list[str], node: int, env: dict[str, str], base: Path):
        """`names` are those of the nodes from 1 on. The volume outlasts the container."""
        folder = base / str(node)
        (folder / "volume").mkdir(parents=True, exist_ok=True)
        hosts = (f"{address(number)} {name}\n" for number, name in enumerate(names, 1))
        (folder / "hosts").write_text("".join(hosts))
        self.address = address(node)
        self._inside = network.inside(node)
        of_image = dict(pair.split("=") for pair in IMAGE["ENV"].split())
        start = [*json.loads(IMAGE["ENTRYPOINT"]), *json.loads(IMAGE["CMD"])]
        command = [*self._inside, "unshare", "--mount", "sh", "-ec", MOUNTS, "sh", *start]
        super().__init__(command, folder / "log", of_image | env | {"BINARY": str(BINARY)})

    def is_healthy(self) -> bool:
        assert self.child.poll() is None, self.output()
        check = json.loads(IMAGE["HEALTHCHECK"].partition("CMD")[2])
        return subprocess.run([*self._inside, *check], capture_output=True).returncode == 0

    def hutchmq(self, login: str, *arguments: str) -> str:
        """Runs a command on another machine."""
        env = {
            "HUTCHMQ_URL": f"http://{login}@{self.address}:15672",
            "HUTCHMQ_AMQP_URL": f"amqp://{login}@{self.address}:5672",
        }
        return subprocess.check_output([BINARY, *arguments], env=env, text=True, timeout=PATIENCE)
