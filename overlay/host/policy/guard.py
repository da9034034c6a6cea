"""What no policy may touch, whatever paths its signer has.

Those are the files that say who may do what, and the paths that systemd hides from the node.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from overlay.host.mounts import Mount
from overlay.policy import LINKS_MAX
from overlay.policy.system import Failure, Refusal

_STAND_IN = re.compile(r"/systemd/inaccessible/|/systemd-private-[^/]+/tmp$")
"""What systemd mounts over a path that it makes inaccessible, or private."""


class Guard:
    def __init__(self, protected: Iterable[Path], hidden: Iterable[str] = ()) -> None:
        self._hidden = tuple(f"{path}/" for path in hidden)
        steps = {step for path in protected for step in _route(path.absolute())}
        ends = {path for path in steps if not os.path.islink(path)}
        self._inside = tuple(f"{end}/" for end in ends)
        self._on_the_way = {str(step) for path in steps for step in (path, *path.parents)}

    def check_seeing(self, path: str) -> None:
        if f"{path}/".startswith(self._hidden):
            raise Failure(
                f"systemd's sandbox hides {path} from the node; "
                "see `systemctl cat overlay`, and the shipped policies.conf"
            )

    def check_reading(self, path: str) -> None:
        if f"{path}/".startswith(self._inside):
            raise Refusal(f"{path} belongs to the node itself, and no policy may touch it")

    def check_changing(self, path: str) -> None:
        self.check_reading(path)
        if path in self._on_the_way:
            raise Refusal(f"{path} leads to the node's own files, and no policy may change it")


def hidden_paths(mounts: Iterable[Mount]) -> list[str]:
    """Where the node sees a stand-in, so that neither a write nor an absence there is real."""
    return [mount.point for mount in mounts if _STAND_IN.search(mount.root)]


def real_roots(roots: Iterable[str]) -> dict[str, str]:
    """Where each allowed path really is, as `/lib/app` is often `/usr/lib/app`.

    A path stays as it is written if a policy or another user could have made a link on its way.
    """
    routes = {root: list(_route(Path(root))) for root in roots}
    steps = {*map(Path, routes), *(route[-1] for route in routes.values())}
    steps |= {Path(os.path.realpath(Path(root).parent), Path(root).name) for root in routes}

    def is_fixed(link: Path) -> bool:
        return link.lstat().st_uid in (0, os.geteuid()) and steps.isdisjoint([link, *link.parents])

    return {
        root: str(end) if all(map(is_fixed, links)) else root
        for root, (*links, end) in routes.items()
    }


def _route(path: Path) -> Iterator[Path]:
    """The real path of each link that the path passes, and then its end."""
    here, ahead, links = Path("/"), list(path.parts), 0
    while ahead:
        step = Path(os.path.normpath(here / ahead.pop(0)))
        if os.path.islink(step) and links < LINKS_MAX:
            yield step
            ahead[:0], links = step.readlink().parts, links + 1
        else:
            here = step
    yield here
