"""Gives an open file its owners, mode and extended attributes.

At no moment does the file admit anyone whom neither its old nor its new access admits.
"""

import errno
import os
import stat
import struct
from collections.abc import Mapping
from contextlib import suppress

from overlay.policy.system import Access

_ACL = "system.posix_acl_access"
_ACL_HEADER_BYTES = 4
_ACL_ENTRY = struct.Struct("<HHI")
_ACL_MASK, _ACL_OTHER = 0x10, 0x20
_OF_THE_OLD_CONTENT = ("security.ima", "security.evm")


def access_of(status: os.stat_result) -> Access:
    return Access(stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid)


def read_extended(descriptor: int) -> dict[str, bytes]:
    try:
        names = [name for name in os.listxattr(descriptor) if name not in _OF_THE_OLD_CONTENT]
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    return {name: os.getxattr(descriptor, name) for name in names}


def furnish(descriptor: int, access: Access, extended: Mapping[str, bytes] | None) -> None:
    """For a draft that is still private. With no `extended`, it keeps what its directory gave."""
    os.chown(descriptor, *owners(access))
    if extended is not None:
        inherited = read_extended(descriptor)
        if _ACL in inherited and _ACL not in extended:
            os.removexattr(descriptor, _ACL)
        for name, value in extended.items():
            if value != inherited.get(name):
                os.setxattr(descriptor, name, _shut(value) if name == _ACL else value)
    os.chmod(descriptor, access.mode)


def change_access(descriptor: int, access: Access) -> None:
    """In place, or not at all. The descriptor may be of the kind that O_PATH gives."""
    before, path = access_of(os.fstat(descriptor)), path_of(descriptor)
    try:
        if access.uid not in (None, before.uid) or access.gid not in (None, before.gid):
            os.chmod(path, before.mode & access.mode)
            os.chown(path, *owners(access))
        os.chmod(path, access.mode)
    except OSError:
        with suppress(OSError):
            os.chmod(path, before.mode)
        raise


def path_of(descriptor: int) -> str:
    """A path to the very thing that the descriptor holds, even if that is a link."""
    return f"/proc/self/fd/{descriptor}"


def owners(access: Access) -> tuple[int, int]:
    """As chown takes them."""
    return -1 if access.uid is None else access.uid, -1 if access.gid is None else access.gid


def _shut(acl: bytes) -> bytes:
    """Setting a list also sets the mode, so its mask and its others wait for the final chmod."""
    return acl[:_ACL_HEADER_BYTES] + b"".join(
        _ACL_ENTRY.pack(tag, 0 if tag in (_ACL_MASK, _ACL_OTHER) else rights, who)
        for tag, rights, who in _ACL_ENTRY.iter_unpack(acl[_ACL_HEADER_BYTES:])
    )
