"""Listens on the sandbox's loopback, hands those sockets to the daemon, and then becomes the given command.

Usage: open_ports.py DESCRIPTOR PORT[,PORT…] COMMAND…
"""

import os
import signal
import socket
import sys


def main(descriptor: str, ports: str, *command: str) -> None:
    listeners = [socket.create_server(("127.0.0.1", int(port))) for port in ports.split(",")]
    with socket.socket(fileno=int(descriptor)) as daemon:
        socket.send_fds(daemon, [b"."], [listener.fileno() for listener in listeners])
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, which the command would inherit
        signal.signal(number, signal.SIG_DFL)
    os.execv(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
