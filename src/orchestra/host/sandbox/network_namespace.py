"""Creates a network namespace without root, and listens inside it from the host's process.

A socket stays in the namespace in which it was created. So a short-lived helper creates sockets there and passes them
out, and no process has to stay inside. The host owns the user namespace, which lets it bind them to any port.
"""

import fcntl
import os
import socket
import struct
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address
from subprocess import DEVNULL, PIPE

from orchestra.core.text.sizes import one_line
from orchestra.host.sandbox.launch import CannotStart
from orchestra.host.sandbox.program_files import PYTHON, find_program

HELPER_S = 30.0
BACKLOG = 1024
_SOCKETS_AT_ONCE = 4
# It imports `_socket` because `socket` takes as long to import as Python takes to start.
_HELPER = """
import _socket, posix, sys
sockets = [_socket.socket() for _ in range(int(sys.argv[1]))]
files = [posix.open("/proc/self/" + name, posix.O_RDONLY) for name in sys.argv[2:]]
numbers = b"".join(each.to_bytes(4, sys.byteorder) for each in files + [each.fileno() for each in sockets])
_socket.socket(fileno=1).sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)])
"""
_SET_ADDRESS, _SET_NETMASK = 0x8916, 0x891C


@dataclass(frozen=True)
class Failures:
    """The kernel's counts of connections that failed inside a namespace."""

    # To a port on which nothing listens, less those that succeeded. Clients try localhost by IPv6 and then by IPv4.
    refused: int
    # To an outside address or a name server.
    unroutable: int


class NetworkNamespace:
    """A network that has only a loopback interface. Creating one blocks, and so does `listen`."""

    def __init__(self) -> None:
        bwrap, nsenter = find_program("bwrap"), find_program("nsenter")
        if bwrap is None or nsenter is None:
            raise CannotStart("the sandbox's network needs bubblewrap, and nsenter from util-linux")
        create = [str(bwrap), "--unshare-user", "--unshare-net", "--dev-bind", "/", "/", "--"]
        self._files, self._spare = _run_helper(create, ["ns/user", "ns/net", "net/snmp"])
        user, net, _ = (f"/proc/{os.getpid()}/fd/{file}" for file in self._files)
        # The command that enters the namespace and runs the rest of its arguments.
        self.enter = [str(nsenter), f"--user={user}", f"--net={net}", "--preserve-credentials", "--"]
        self._added: set[IPv4Address] = set()
        # With no address but 127.0.0.1, glibc takes IPv4 to be missing, and some lookups of localhost fail.
        with suppress(OSError):
            self._add_to_loopback(self._spare[0], IPv4Address("127.0.0.2"))

    def listen(self, address: IPv4Address, port: int) -> socket.socket:
        """Returns a socket that listens inside the namespace. Raises `OSError` if a program there has the port."""
        if not self._spare:
            _, self._spare = _run_helper(self.enter, [])
        listener = self._spare.pop()
        try:
            if not (address.is_loopback or address in self._added):
                self._add_to_loopback(listener, address)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((str(address), port))
            listener.listen(BACKLOG)
        except OSError:
            listener.close()
            raise
        return listener

    def failures(self) -> Failures:
        rows = [line.split() for line in os.pread(self._files[2], 16384, 0).decode().splitlines()]
        counts = {
            names[0] + name: value
            for names, values in zip(rows[::2], rows[1::2], strict=True)
            for name, value in zip(names, values, strict=True)
        }
        unroutable = int(counts["Ip:OutNoRoutes"]) + int(counts["Udp:NoPorts"])
        return Failures(int(counts["Tcp:AttemptFails"]) - int(counts["Tcp:PassiveOpens"]), unroutable)

    def close(self) -> None:
        for spare in self._spare:
            spare.close()
        for file in self._files:
            os.close(file)

    def _add_to_loopback(self, inside: socket.socket, address: IPv4Address) -> None:
        label = f"lo:{len(self._added)}".encode()
        for request, value in ((_SET_ADDRESS, address.packed), (_SET_NETMASK, b"\xff" * 4)):
            fcntl.ioctl(inside, request, struct.pack("16sH2x4s16x", label, socket.AF_INET, value))
        self._added.add(address)


def _run_helper(prefix: Sequence[str], files: Sequence[str]) -> tuple[list[int], list[socket.socket]]:
    """Runs the helper in a namespace, and returns these files of its /proc/self, opened, and new sockets."""
    command = [*prefix, str(PYTHON), "-I", "-S", "-c", _HELPER, str(_SOCKETS_AT_ONCE), *files]
    try:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            done = subprocess.run(command, env={}, stdin=DEVNULL, stdout=theirs.fileno(), stderr=PIPE, timeout=HELPER_S)
            if done.returncode:
                raise OSError(one_line(done.stderr.decode(errors="replace")) or f"exit code {done.returncode}")
            _, received, _, _ = socket.recv_fds(ours, 1, len(files) + _SOCKETS_AT_ONCE)
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = error.strerror or error if isinstance(error, OSError) else "it took too long"
        raise CannotStart(f"the sandbox's network could not be made: {cause}") from None
    for each in received:
        os.set_inheritable(each, False)
    return received[: len(files)], [socket.socket(fileno=each) for each in received[len(files) :]]
