"""Connecting, what a peer can reach, and moving data."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import rdmabroker
from rdmabroker import Access
from support import MIB, READ_WRITE, TestCase, in_thread, once

EXAMPLES = Path(__file__).parents[1] / "examples"


class Transfers(TestCase):
    def test_batches_may_be_larger_than_the_queue(self):
        data = os.urandom(100 * 64)
        local, remote = self.filled(data), self.session.create_region(len(data), READ_WRITE)
        a, b = self.session.pair(READ_WRITE, depth=13)
        reverse = [(i * 64, (99 - i) * 64, 64) for i in range(100)]
        a.write_batch(local, remote.descriptor, reverse)
        self.assertEqual(bytes(remote), b"".join(data[at:at + 64] for _, at, _ in reverse))
        back = self.session.create_region(len(data))
        a.read_batch(back, remote.descriptor, iter(reverse + [(0, 0, 0)]))
        a.read_batch(back, remote.descriptor, [])
        self.assertEqual(bytes(back), data)

    @once
    def test_threads_share_a_connection_for_long_reads(self):
        data = os.urandom(2 * MIB + 1)
        source = self.filled(data, Access.REMOTE_READ)
        a, b = self.session.pair(Access.REMOTE_READ)
        copies = [self.session.create_region(len(data)) for _ in range(8)]
        for future in [in_thread(a.read, copy, source.descriptor) for copy in copies]:
            future.result()
        self.assertTrue(all(bytes(copy) == data for copy in copies))

    @once
    def test_a_bad_batch_moves_nothing_and_leaves_the_connection(self):
        import numpy

        source, local = self.filled(b"abcd", Access.REMOTE_READ), self.session.create_region(8)
        a, b = self.session.pair(Access.REMOTE_READ)
        for bad in (-1, 0, 1), (0, -1, 1), (0, 0, -1), (8, 0, 1), (0, 1, 4), (1, 1, 2**64 - 1):
            with self.fails("bad-range"):
                a.read_batch(local, source.descriptor, [(0, 0, 4), bad])
        with self.fails("invalid-argument"):
            a.read(self.new_session().create_region(8), source.descriptor)
        self.assertRaises(TypeError, a.read, bytearray(8), source.descriptor)
        a.read_batch(local, source.descriptor, numpy.array([[6, 2, 2]]))
        self.assertEqual(bytes(local), bytes(6) + b"cd")

    @once
    def test_offsets_may_be_the_integers_of_numpy(self):
        import numpy

        source, local = self.filled(b"abcd", Access.REMOTE_READ), self.session.create_region(4)
        a, b = self.session.pair(Access.REMOTE_READ)
        zero, one, two = numpy.arange(3, dtype=numpy.uint64)
        a.read_batch(local, source.descriptor, [(zero, one, one)])
        with source.window(one) as window:
            a.read(local, window.descriptor, offset=two, remote_offset=one)
        self.assertEqual(bytes(local), b"b\0cd")

    @once
    def test_no_bit_of_access_or_a_key_is_dropped(self):
        wide = Access(2**32) | Access.REMOTE_READ
        source = self.filled(b"abcd", Access.REMOTE_READ)
        self.assertRaises(OverflowError, self.session.create_region, 4, wide)
        self.assertRaises(OverflowError, self.session.register, bytearray(4), wide)
        self.assertRaises(OverflowError, self.session.pair, wide)
        self.assertRaises(OverflowError, source.window, access=wide)
        for field, bits in ("access", 32), ("rkey", 32), ("address", 64):
            wrong = dataclasses.replace(source.descriptor, **{field: getattr(source.descriptor, field) | 2**bits})
            self.assertRaises(OverflowError, wrong.pack)
            a, b = self.session.pair(Access.REMOTE_READ)
            self.assertRaises(OverflowError, a.read, source, wrong)

    def test_a_closed_window_reaches_nothing(self):
        source, local = self.filled(b"abcdef", Access.REMOTE_READ), self.session.create_region(2)
        a, b = self.session.pair(Access.REMOTE_READ)
        with source.window(2, 2) as window:
            descriptor = window.descriptor
            a.read(local, descriptor)
        self.assertEqual(bytes(local), b"cd")
        self.assertRaises(rdmabroker.CompletionError, a.read, local, descriptor)
        self.assertTrue(a.closed)


class Connecting(TestCase):
    def test_a_peer_reads_what_is_shared_and_nothing_else(self):
        region = self.filled(b"secret|public", READ_WRITE)
        client, peer, server = self.shared(region, offset=7)
        local = client.create_region(13)
        peer.read(local, peer.remote)
        self.assertRaises(rdmabroker.CompletionError, peer.read, local, region.descriptor)
        self.assertEqual(bytes(local), b"public" + bytes(7))
        server.wait_closed()

    def test_a_peer_cannot_write_by_default(self):
        region = self.filled(b"mine", READ_WRITE)
        client, peer, server = self.shared(region)
        claimed = dataclasses.replace(peer.remote, access=READ_WRITE)
        self.assertRaises(rdmabroker.CompletionError, peer.write,
                          self.filled(b"ours", session=client), claimed)
        self.assertEqual(bytes(region), b"mine")

    def test_private_data_goes_both_ways(self):
        listener, region = self.listen(), self.filled(b"data", Access.REMOTE_READ)
        client = self.new_session()

        def serve():
            listener.next().reject(b"busy")
            return listener.next().accept(Access.REMOTE_READ, data=region.descriptor.pack())

        served = in_thread(serve)
        with self.fails("rejected", ConnectionError) as caught:
            client.connect(listener.address)
        self.assertEqual(caught.exception.data[:4], b"busy")
        with client.connect(listener.address, data=b"hi") as peer:
            peer.read(local := client.create_region(4), peer.remote)
        self.assertEqual((bytes(local), served.result().data[:2]), (b"data", b"hi"))

    @once
    def test_a_request_that_fails_or_is_dropped_rejects_its_peer(self):
        listener, region = self.listen(), self.session.create_region(1)
        first = in_thread(self.session.connect, listener.address)
        with self.fails("access-too-wide"):
            listener.next().share(region)
        self.assertEqual(first.exception().name, "rejected")
        second = in_thread(self.session.connect, listener.address)
        listener.next()
        self.assertEqual(second.exception().name, "rejected")
        listener.close()
        with self.fails("no-listener", rdmabroker.ConnectError):
            self.session.connect(listener.address)

    @once
    def test_a_request_keeps_its_listener_and_says_when_that_is_closed(self):
        listener, region = self.listen(), self.filled(b"data", Access.REMOTE_READ)
        for _ in range(3):
            in_thread(self.session.connect, listener.address)
        requests = [listener.next() for _ in range(3)]
        listener.close()
        for answer in requests[0].accept, requests[1].reject, lambda: requests[2].share(region):
            self.assertRaisesRegex(rdmabroker.Closed, "the listener is closed", answer)
        listener = self.listen()
        peer, request = in_thread(self.session.connect, listener.address), listener.next()
        del listener
        with request.accept():
            peer.result()

    @once
    def test_memory_that_is_closed_during_a_share_is_not_left_registered(self):
        listener, buffer = self.listen(), bytearray(8)
        memory = self.session.register(buffer, Access.REMOTE_READ)
        register = rdmabroker._native.memory_register

        def register_and_lose_the_race(*arguments):
            handle = register(*arguments)
            memory.close()
            return handle

        peer = in_thread(self.session.connect, listener.address)
        with mock.patch("rdmabroker._native.memory_register", register_and_lose_the_race):
            self.assertRaises(rdmabroker.Closed, listener.next().share, memory)
        self.assertEqual(peer.exception().name, "rejected")
        buffer.clear()

    @once
    def test_the_examples_share_an_array(self):
        with self.listen() as listener:
            address = listener.address.rpartition(":")[0] + ":0"
        with subprocess.Popen([sys.executable, EXAMPLES / "share_array.py", address],
                              stdout=subprocess.PIPE, text=True) as server:
            try:
                output = subprocess.check_output(
                    [sys.executable, EXAMPLES / "fetch_array.py", server.stdout.readline().strip()])
                self.assertEqual((output, server.wait()), (b"499999500000.0\n", 0))
            finally:
                server.kill()
