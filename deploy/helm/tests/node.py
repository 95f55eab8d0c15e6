"""Runs a rendered pod's containers in Docker, as a Kubernetes node would."""

import os
import secrets
from pathlib import Path

from chart import Json, containers_of, pod_of, run


def image(name: str) -> str:
    """SCORING, NATS or BUSYBOX."""
    variable = f"{name}_IMAGE"
    assert variable in os.environ, f"{variable} is not set; .ci/deploy makes the images and runs these tests"
    return os.environ[variable]


class Node:
    """It has a network with no way out, Secrets, and one volume claim, named `backups`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.secrets: dict[str, dict[str, str]] = {}
        self.backups = self.new_folder()
        # In place of fsGroup.
        self.backups.chmod(0o777)
        self.network = f"scoring-chart-{secrets.token_hex(8)}"
        self.started: list[str] = []
        run("docker", "network", "create", "--internal", self.network)

    def close(self) -> None:
        for container in self.started:
            run("docker", "rm", "--force", container)
        run("docker", "network", "rm", self.network)

    def new_folder(self) -> Path:
        folder = self.folder / secrets.token_hex(8)
        folder.mkdir()
        return folder

    def run(self, *arguments: str) -> str:
        return run("docker", "run", "--rm", f"--network={self.network}", *arguments)

    def start(self, *arguments: str) -> str:
        """Returns the container's id."""
        container = run("docker", "run", "--detach", f"--network={self.network}", *arguments).strip()
        self.started.append(container)
        return container

    def run_job(self, job: Json, pod_name: str = "pod") -> None:
        for container in containers_of(job):
            self.run(*self.arguments(job, container, pod_name))

    def arguments(self, workload: Json, container: Json, pod_name: str = "pod") -> list[str]:
        """What `docker run` needs to run one of a workload's containers."""
        pod = pod_of(workload)["spec"]
        env = {each["name"]: self.value(each, pod_name) for each in container.get("env", [])}
        flags = [f"--env={name}={value}" for name, value in env.items()]
        flags += ["--read-only", "--cap-drop=ALL", "--user={runAsUser}:{runAsGroup}".format(**pod["securityContext"])]

        volumes = {volume["name"]: volume for volume in pod.get("volumes", [])}
        for mount in container.get("volumeMounts", []):
            mode = "ro" if mount.get("readOnly") else "rw"
            flags.append(f"--volume={self.folder_of(volumes[mount['name']])}:{mount['mountPath']}:{mode}")

        words = container.get("command", []) + container["args"]
        for name, value in env.items():
            words = [word.replace(f"$({name})", value) for word in words]
        if "command" in container:
            flags.append(f"--entrypoint={words.pop(0)}")
        local_images = {"scoring-worker": "SCORING", "busybox": "BUSYBOX"}
        return [*flags, image(local_images[container["image"].partition(":")[0]]), *words]

    def value(self, variable: Json, pod_name: str) -> str:
        match variable:
            case {"value": str(value)}:
                return value
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                return self.secrets[name][key]
            case {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}:
                return pod_name
        raise ValueError(f"this node cannot fill in {variable}")

    def folder_of(self, volume: Json) -> Path:
        if volume.get("persistentVolumeClaim") == {"claimName": "backups"}:
            return self.backups
        folder = self.new_folder()
        for source in volume["projected"]["sources"]:
            secret = self.secrets[source["secret"]["name"]]
            for item in source["secret"]["items"]:
                (folder / item["path"]).write_text(secret[item["key"]])
        return folder
