"""A network switch in user space, since not every kernel has netem.

Each host's only interface is a TUN device: what the host sends can be read from a file here, and
what is written to that file arrives at the host. The switch holds each packet for a fixed time.
"""

import fcntl
import multiprocessing
import os
import select
import socket
import struct
import time
from collections import deque
from contextlib import suppress

#: Packets this large keep the switch's own work small. Real networks have 1,500 or 9,000 bytes.
MTU = 65_000
# From Linux's if_tun.h: make a device that carries bare IP packets.
_TUNSETIFF, _IFF_TUN, _IFF_NO_PI = 0x400454CA, 0x0001, 0x1000
# Where an IPv4 header has its destination.
_DESTINATION = slice(16, 20)


def device_name(address):
    return f"wire{address.rpartition('.')[2]}"


class Switch:
    """Makes a device for each address, in the calling thread's network namespace."""

    def __init__(self, addresses):
        self.ports = {}
        for address in addresses:
            self.ports[address] = port = os.open("/dev/net/tun", os.O_RDWR)
            request = struct.pack("16sH22x", device_name(address).encode(), _IFF_TUN | _IFF_NO_PI)
            fcntl.ioctl(port, _TUNSETIFF, request)
        # A process of its own, so that packets never wait for the client's GIL.
        context = multiprocessing.get_context("fork")
        self._orders, theirs = context.Pipe()
        self._process = context.Process(target=_forward, args=(self.ports, theirs), daemon=True)
        self._process.start()
        self.delay, self.cuts = 0.0, set()

    def set_delay(self, seconds):
        """For each packet, one way."""
        self.delay = seconds
        self._orders.send((self.delay, self.cuts))

    def set_cuts(self, pairs):
        """Silently drop what passes between these pairs of addresses, and nothing else."""
        self.cuts = set(map(frozenset, pairs))
        self._orders.send((self.delay, self.cuts))

    def close(self):
        self._process.kill()
        self._process.join()
        for port in self.ports.values():
            os.close(port)


def _forward(ports, orders):
    senders = {port: address for address, port in ports.items()}
    delay, cuts, on_the_way = 0.0, set(), deque()
    while True:
        wait = max(0.0, on_the_way[0][0] - time.perf_counter()) if on_the_way else None
        for ready in select.select([orders, *senders], [], [], wait)[0]:
            if ready is orders:
                delay, cuts = orders.recv()
                continue
            try:
                packet = os.read(ready, MTU)
            except OSError:  # The host is dead, and its device went with its namespace.
                del senders[ready]
                continue
            target = socket.inet_ntoa(packet[_DESTINATION])
            if target in ports and frozenset([senders[ready], target]) not in cuts:
                on_the_way.append((time.perf_counter() + delay, ports[target], packet))
        while on_the_way and on_the_way[0][0] <= time.perf_counter():
            with suppress(OSError):  # The host is not up yet, or is dead.
                os.write(*on_the_way.popleft()[1:])
