"""Names this process as the holder of a lease, and tells whether another holder has certainly died.

A holder is `place pid start`. On Linux the place is the boot, the host name and the pid and time
namespaces, and `start` tells a process from a later one with its pid. In any doubt the lease is left to
run out. A wrong guess can stop a live run, but never lets two runs write.
"""

from __future__ import annotations

import os
import sys
import zlib
from functools import cache


@cache
def this_process() -> str:
    """`place pid start`. Two processes share a place only if a pid means the same to both."""
    pid = os.getpid()
    try:
        return f"{_place()} {pid} {_status(pid)[19] if sys.platform == 'linux' else 0}"
    except OSError:
        return f"{os.urandom(8).hex()} {pid} 0"  # a place that no other process is in


def is_dead(holder: str) -> bool:
    """False whenever there is doubt; the lease then runs out in its own time."""
    found = _neighbour(holder)
    return found is not None and _has_ended(*found)


def is_suspended(holder: str) -> bool:
    """Whether a signal has stopped it. Only Linux tells."""
    found = _neighbour(holder)
    try:
        return found is not None and _status(found[0])[0] == "T"
    except (OSError, IndexError):
        return False


def _neighbour(holder: str) -> tuple[int, str] | None:
    """Its pid and start, if it is in this process's place."""
    place, _, rest = holder.partition(" ")
    pid, _, start = rest.partition(" ")
    return (int(pid), start) if place == this_process().partition(" ")[0] and pid.isdecimal() else None


def _place() -> str:
    if sys.platform == "linux":
        if os.readlink("/proc/self") != str(os.getpid()):
            raise OSError("/proc shows another pid namespace")
        with open("/proc/sys/kernel/random/boot_id") as file:
            boot = file.read().replace("-", "")[:16]
        # Containers share a boot, but neither their pids nor, at times, the clock of start times.
        spaces = [
            os.readlink(path) for path in ("/proc/self/ns/pid", "/proc/self/ns/time") if os.path.lexists(path)
        ]
        if not spaces:
            raise OSError("the pid namespace is unknown")
        return f"{boot}{zlib.crc32(ascii((os.uname().nodename, spaces)).encode()):08x}"
    import socket

    home = os.stat(os.path.expanduser("~"))  # tells apart two machines with one name
    facts = (socket.gethostname(), home.st_dev, home.st_ino, getattr(home, "st_birthtime", 0))
    return f"{zlib.crc32(ascii(facts).encode()):08x}"


def _status(pid: int) -> list[str]:
    """The fields of /proc/<pid>/stat from the third on. The second, the name, may hold anything."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].decode().split()


if sys.platform == "win32":

    def _has_ended(pid: int, start: str) -> bool:
        import _winapi  # here os.kill(pid, 0) would send Ctrl-C

        try:
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
        except OSError as error:
            return error.winerror == 87  # ERROR_INVALID_PARAMETER: no such process
        try:
            return _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_OBJECT_0
        finally:
            _winapi.CloseHandle(handle)

else:

    def _has_ended(pid: int, start: str) -> bool:
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            pass
        try:
            status = _status(pid)
            is_zombie = status[0] in "ZX" and int(status[17]) <= 1  # and none of its threads runs on
            return is_zombie or (start != "0" and status[19] != start)
        except (OSError, IndexError):
            return False

    os.register_at_fork(after_in_child=this_process.cache_clear)
