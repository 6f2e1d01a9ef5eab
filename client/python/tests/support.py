"""What the tests share. They use the daemon of $RDMABROKER_DIR."""

import concurrent.futures
import contextlib
import os
import time
import unittest

import rdmabroker
from rdmabroker import Access

READ_WRITE = Access.REMOTE_READ | Access.REMOTE_WRITE
MIB = 1 << 20
# More than any device moves while a test looks on.
ENDLESS = [(0, 0, MIB)] * 20_000

once = unittest.skipUnless(os.environ.get("RBK_TEST_ONCE", "") == "1"
                           or "RBK_TEST_DEVICE" not in os.environ, "n/a: it runs once, on local")


def wait_until(condition):
    while not condition():
        time.sleep(0.001)


def in_thread(function, *arguments):
    pool = concurrent.futures.ThreadPoolExecutor(1)
    future = pool.submit(function, *arguments)
    pool.shutdown(wait=False)
    return future


class TestCase(unittest.TestCase):
    def setUp(self):
        self.session = self.new_session()

    def new_session(self):
        return self.enterContext(rdmabroker.Session())

    def listen(self):
        host = self.session.device().address or "127.0.0.1"
        return self.session.listen(f"[{host}]:0" if ":" in host else f"{host}:0")

    def filled(self, data, access=Access.NONE, session=None):
        region = (session or self.session).create_region(len(data), access)
        memoryview(region)[:] = data
        return region

    def shared(self, memory, *access, **options):
        """Gives a second session, its connection to `memory`, and the other end of that."""
        client = self.new_session()
        with self.listen() as listener:
            server = in_thread(lambda: listener.next().share(memory, *access, **options))
            connection = client.connect(listener.address)
            return client, connection, server.result()

    def endless(self):
        """Gives a connection, and the arguments of a batch that turns `local` from zeros to ones."""
        self.source = self.filled(b"\1" * MIB, Access.REMOTE_READ)
        connection, self.other_end = self.session.pair(Access.REMOTE_READ, depth=2)
        return connection, (self.session.create_region(MIB), self.source.descriptor, ENDLESS)

    def refuses_own_memory(self):
        device = self.session.device()
        return device.datapath == "relay" and device.name != "local"

    @contextlib.contextmanager
    def fails(self, name, kind=rdmabroker.Error):
        with self.assertRaises(kind) as caught:
            yield caught
        self.assertEqual(caught.exception.name, name, caught.exception)
