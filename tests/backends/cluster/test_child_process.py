"""Ports for servers in child processes."""

import socket
from contextlib import ExitStack

from memhorizon.backends.cluster.child_process import free_port


def test_a_port_is_kept_for_its_server_while_that_starts():
    ports, given = {free_port() for _ in range(200)}, set()
    with ExitStack() as stack:  # unreserved, some of 200 ports would be among these 600
        for _ in range(600):
            given.add(stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1])
    assert len(ports) == 200 and not ports & given
    with socket.create_server(("127.0.0.1", ports.pop())) as server:
        socket.create_connection(server.getsockname()).close()
