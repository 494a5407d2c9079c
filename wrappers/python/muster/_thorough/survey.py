"""What the ranks run on."""

import platform
import socket
from collections import defaultdict
from typing import Any, NamedTuple

from muster import _cuda, _files, _nccl
from muster._errors import UnsupportedError
from muster._library import library


class Place(NamedTuple):
    host: str
    gpu: str
    """Its PCI address."""
    architecture: int
    system: dict[str, Any]
    """What is the same on most ranks."""


def describe(device: int, settings: dict[str, str]) -> Place:
    from muster import nvrtc

    name, architecture = _cuda.device_name(device), _cuda.architecture(device)
    if architecture < 80:
        raise UnsupportedError(f"{name} is before sm_80: hide it with CUDA_VISIBLE_DEVICES")
    system = {
        "muster": library().muster_version().decode(),
        "built_against_nccl": _nccl.dotted(library().muster_built_with_nccl()),
        "checked_build": _files.is_checked(),
        "nccl": _nccl.dotted(_nccl.version()),
        "cuda_driver": "{}.{}".format(*_cuda.driver_version()),
        "compiler": nvrtc._versions(),
        "python": platform.python_version(),
        "platform": platform.platform(),
        "card": f"{name} (sm_{architecture})",
        "settings": settings,
    }
    return Place(socket.gethostname(), _cuda.pci_address(device), architecture, system)


def positions_on_hosts(hosts: list[str]) -> list[int]:
    """Each rank's, among those of its host."""
    seen: dict[str, int] = {}
    positions = []
    for host in hosts:
        seen[host] = seen.get(host, -1) + 1
        positions.append(seen[host])
    return positions


def facts(places: list[Place]) -> dict[str, Any]:
    """For the report. Ranks with equal systems share an entry, so the odd one stands out."""
    systems: dict[str, dict[str, Any]] = {}
    hosts: dict[str, dict[int, str]] = defaultdict(dict)
    for rank, place in enumerate(places):
        systems.setdefault(repr(place.system), place.system | {"ranks": []})["ranks"].append(rank)
        hosts[place.host][rank] = place.gpu
    limits = []
    if len({(place.host, place.gpu) for place in places}) < len(places):
        limits.append("a link for each pair of ranks: some share a GPU, whose cache hides faults")
    if len(hosts) == 1:
        limits.append("links between hosts: the job has one host")
    return {"systems": list(systems.values()), "hosts": dict(hosts), "limits": limits}
