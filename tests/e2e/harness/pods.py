"""Runs the pod of deploy/kubernetes.yaml with runc, with only what the manifest asks for."""

import json
import shutil
from pathlib import Path
from typing import Any

import yaml

from harness import commands
from harness.containers import PodContainer
from harness.paths import ATRACE, ATRACED, EXPORTER, ROOT

MANIFEST = ROOT / "deploy/kubernetes.yaml"
NODE_NAME = "worker-7"
DEFAULT_SECCOMP = Path("/usr/share/containers/seccomp.json")


def resource(kind: str) -> dict[str, Any]:
    resources: list[dict[str, Any]] = list(yaml.safe_load_all(MANIFEST.read_text()))
    return next(each for each in resources if each["kind"] == kind)


def mount_image(folder: Path) -> Path:
    """The guest's Debian with the three programs added, as the Containerfile has them."""
    for program, place in ((ATRACE, "bin"), (ATRACED, "sbin"), (EXPORTER, "sbin")):
        (folder / "upper/usr" / place).mkdir(parents=True, exist_ok=True)
        shutil.copy(program, folder / "upper/usr" / place)
    (folder / "work").mkdir()
    (folder / "root").mkdir()
    layers = f"lowerdir=/,upperdir={folder}/upper,workdir={folder}/work"
    commands.run("mount", "-t", "overlay", "-o", layers, "image", folder / "root")
    return folder / "root"


def _default_seccomp(capabilities: set[str]) -> dict[str, Any]:
    """The profile that CRI-O and Podman share, for a process with these capabilities."""
    profile = json.loads(DEFAULT_SECCOMP.read_text())

    def applies(rule: dict[str, Any]) -> bool:
        needs, unless = rule.get("includes", {}), rule.get("excludes", {})
        return (
            "amd64" in needs.get("arches", ["amd64"])
            and capabilities.issuperset(needs.get("caps", []))
            and capabilities.isdisjoint(unless.get("caps", []))
        )

    rules = [rule for rule in profile["syscalls"] if applies(rule)]
    return {key: profile[key] for key in ("defaultAction", "defaultErrnoRet")} | {"syscalls": rules}


def _bind(mount: dict[str, Any], source: Path) -> dict[str, Any]:
    propagation = "rslave" if mount.get("mountPropagation") == "HostToContainer" else "rprivate"
    options = ["rbind", propagation, "ro" if mount.get("readOnly") else "rw"]
    return {"destination": mount["mountPath"], "source": str(source), "options": options}


def _volume_source(volume: dict[str, Any], replaced: dict[str, Path]) -> Path:
    if volume["name"] in replaced:
        return replaced[volume["name"]]
    path = Path(volume["hostPath"]["path"])
    if volume["hostPath"]["type"] == "DirectoryOrCreate":
        path.mkdir(parents=True, exist_ok=True)
    return path


def specification(container: PodContainer, root: Path, replaced: dict[str, Path]) -> dict[str, Any]:
    """`replaced` has the folders that stand in for some of the volumes, by name."""
    pod = resource("DaemonSet")["spec"]["template"]["spec"]
    (wanted,) = pod["containers"]
    context = wanted["securityContext"]
    assert pod["hostPID"] and not pod.get("hostNetwork") and not context["privileged"]
    assert context["capabilities"]["drop"] == ["ALL"]
    assert context["seccompProfile"] == {"type": "RuntimeDefault"}

    spec = container.specification(root, wanted["command"])
    process, linux = spec["process"], spec["linux"]
    capabilities = [f"CAP_{name}" for name in context["capabilities"]["add"]]
    process["capabilities"] = dict.fromkeys(("bounding", "effective", "permitted"), capabilities)
    process["env"] += [f"{variable['name']}={NODE_NAME}" for variable in wanted["env"]]
    del process["rlimits"]
    spec["root"]["readonly"] = context["readOnlyRootFilesystem"]
    linux["seccomp"] = _default_seccomp(set(capabilities))
    linux["namespaces"] = [{"type": kind} for kind in ("mount", "cgroup", "network", "ipc", "uts")]
    linux["rootfsPropagation"] = "rslave"

    sources = {volume["name"]: _volume_source(volume, replaced) for volume in pod["volumes"]}
    binds = [_bind(mount, sources[mount["name"]]) for mount in wanted["volumeMounts"]]
    taken = {bind["destination"] for bind in binds}
    spec["mounts"] = [
        mount for mount in spec["mounts"] if mount["destination"] not in taken
    ] + binds
    return spec
