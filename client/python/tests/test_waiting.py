"""Waits that end early: by a timeout, Ctrl-C, a close, a fork, or the daemon's end."""

import contextlib
import gc
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import rdmabroker
from rdmabroker import Access
from support import MIB, TestCase, in_thread, once, wait_until


EXIT_DURING_A_BATCH = """
import threading, time, rdmabroker

class Client:
    def __init__(self): self.session = rdmabroker.Session()
    def __del__(self): self.session.close()

client = Client()
source, local = (client.session.create_region(1 << 20, rdmabroker.Access.REMOTE_READ) for _ in "ab")
a, b = client.session.pair(rdmabroker.Access.REMOTE_READ)
memoryview(source)[0] = 1
batch = local, source.descriptor, [(0, 0, 1 << 20)] * 20_000
threading.Thread(target=a.read_batch, args=batch, daemon=True).start()
while not memoryview(local)[0]: time.sleep(0.001)
"""


def has_begun(local):
    return lambda: memoryview(local)[0]


class Interruptions(TestCase):
    def interrupt(self, condition, handler=signal.default_int_handler):
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, handler))
        main = threading.get_ident()
        in_thread(lambda: (wait_until(condition), signal.pthread_kill(main, signal.SIGINT)))

    def test_a_timeout_closes_the_connection(self):
        connection, batch = self.endless()
        with self.fails("timeout", TimeoutError):
            connection.read_batch(*batch, timeout=0)
        self.assertTrue(connection.closed)

    def test_another_thread_may_close_what_a_batch_uses(self):
        for victim in range(3):
            connection, batch = self.endless()
            reading = in_thread(connection.read_batch, *batch)
            wait_until(has_begun(batch[0]))
            (connection, batch[0], self.session)[victim].close()
            self.assertIsInstance(reading.exception(), rdmabroker.Closed)
            self.assertTrue(connection.closed)

    @once
    def test_ctrl_c_interrupts_a_batch(self):
        connection, batch = self.endless()
        self.interrupt(has_begun(batch[0]))
        self.assertRaises(KeyboardInterrupt, connection.read_batch, *batch)
        self.assertTrue(connection.closed)

    @once
    def test_ctrl_c_and_timeouts_leave_a_listener_working(self):
        listener = self.listen()
        self.interrupt(lambda: listener._waiters)
        self.assertRaises(KeyboardInterrupt, listener.next)
        self.assertRaises(rdmabroker.Timeout, listener.next, 0.01)
        connecting = in_thread(self.session.connect, listener.address)
        with listener.next().accept():
            connecting.result()

    @once
    def test_ctrl_c_ends_a_wait_that_it_did_not_interrupt(self):
        def signal_this_thread():
            wait_until(lambda: listener._waiters)
            time.sleep(0.1)  # for the wait to reach poll()
            signal.raise_signal(signal.SIGINT)

        listener = self.listen()
        in_thread(signal_this_thread)
        self.assertRaises(KeyboardInterrupt, listener.next)

    @once
    def test_a_signal_handler_may_close_the_session(self):
        connection, batch = self.endless()
        self.interrupt(has_begun(batch[0]), lambda *_: self.session.close())
        self.assertRaises(rdmabroker.Closed, connection.read_batch, *batch)

    @once
    def test_a_close_wakes_the_threads_that_wait(self):
        first, second = self.listen(), self.listen()
        waits = in_thread(list, first), in_thread(second.next)
        wait_until(lambda: first._waiters and second._waiters)
        first.close()
        self.assertEqual(waits[0].result(), [])
        self.session.close()
        self.assertIsInstance(waits[1].exception(), rdmabroker.Closed)

    @once
    def test_a_finalizer_at_exit_does_not_wait_for_a_daemon_thread(self):
        subprocess.run([sys.executable, "-c", EXIT_DURING_A_BATCH], check=True, timeout=30)

    @once
    def test_a_region_closes_a_window_that_another_thread_is_making(self):
        region = self.session.create_region(1, Access.REMOTE_READ)
        window = region.window()
        region._children.clear()  # as it is just before window() returns
        region.close()
        self.assertTrue(window.closed)

    def test_a_child_of_fork_leaves_its_parent_alone(self):
        source, local = self.filled(b"parent", Access.REMOTE_READ), self.session.create_region(6)
        a, b = self.session.pair(Access.REMOTE_READ)
        descriptor = source.descriptor
        if (child := os.fork()) == 0:
            try:
                with self.fails("forked"):
                    a.read(local, descriptor)
                for closable in a, b, source, self.session:
                    closable.close()
                memoryview(source)[:] = b"child!"
                rdmabroker.Session().create_region(1)
                os._exit(0)
            finally:
                os._exit(1)
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        a.read(local, descriptor)
        self.assertEqual(bytes(local), b"child!")

    @once
    def test_dropped_objects_leave_no_fds(self):
        def use():
            session = rdmabroker.Session()
            region = session.create_region(1, Access.REMOTE_READ)
            a, b = session.pair(Access.REMOTE_READ)
            a.read(region, region.descriptor)
            self.assertRaises(rdmabroker.Timeout, a.wait_closed, 0.001)

        before = set(os.listdir("/proc/self/fd"))
        use()
        self.assertLessEqual(len(os.listdir("/proc/self/fd")), len(before))


@once
class DaemonFailures(TestCase):
    def setUp(self):
        self.folder = self.enterContext(tempfile.TemporaryDirectory())
        open(f"{self.folder}/conf", "w").close()
        self.start_daemon()

    def start_daemon(self):
        folder = self.folder
        self.daemon = self.enterContext(subprocess.Popen(
            ["rdmabrokerd", "--device", "local", "--runtime-dir", folder, "--config", f"{folder}/conf"],
            stderr=subprocess.DEVNULL))
        self.addCleanup(self.daemon.terminate)

        def is_open():
            self.assertIsNone(self.daemon.poll())
            with contextlib.suppress(rdmabroker.Error):
                self.session = self.enterContext(rdmabroker.Session(folder, device="local", timeout=2))
                return True

        wait_until(is_open)

    def test_a_stop_ends_every_wait(self):
        connection, batch = self.endless()
        waits = in_thread(self.listen().next), in_thread(connection.read_batch, *batch)
        wait_until(has_begun(batch[0]))
        self.daemon.terminate()
        self.assertEqual(waits[0].exception().name, "session-lost")
        self.assertIsInstance(waits[1].exception(), rdmabroker.Error)

    def test_a_read_that_a_restart_cuts_off_says_to_connect_again(self):
        connection, batch = self.endless()
        read = in_thread(connection.read_batch, *batch)
        wait_until(has_begun(batch[0]))
        self.daemon.send_signal(signal.SIGUSR2)
        self.daemon.wait()
        self.start_daemon()
        self.assertEqual(read.exception().name, "wc-flushed")
        self.assertRegex(read.exception().message, "daemon.*connect again")

    def test_a_descriptor_is_the_present_one_after_a_restart(self):
        region = self.filled(b"kept", Access.REMOTE_READ)
        window = region.window()
        before = region.descriptor, window.descriptor
        self.daemon.send_signal(signal.SIGUSR2)
        self.daemon.wait()
        self.start_daemon()
        self.assertNotEqual(region.descriptor, before[0])
        self.assertNotEqual(window.descriptor, before[1])

    def test_reads_of_a_region_take_the_shortcut(self):
        local, remote = self.session.create_region(5), self.filled(b"relay", Access.REMOTE_READ)
        connection, _other_end = self.session.pair(Access.REMOTE_READ)
        descriptor = remote.descriptor

        def count_mappings():
            return Path("/proc/self/maps").read_text().count("memfd:rdmabroker-python")

        gc.collect()
        with_both_grants = count_mappings() + 2
        while count_mappings() < with_both_grants:
            connection.read(local, descriptor)
        memoryview(remote)[:] = b"short"
        self.daemon.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, self.daemon.pid, os.WSTOPPED)
            connection.read(local, descriptor, timeout=10)
        finally:
            self.daemon.send_signal(signal.SIGCONT)
        self.assertEqual(bytes(local), b"short")

    def test_memory_is_not_freed_until_the_daemon_has_let_go(self):
        buffer = bytearray(MIB)
        memory = self.session.register(buffer)
        self.daemon.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, self.daemon.pid, os.WSTOPPED)
            self.assertRaises(rdmabroker.Timeout, memory.close)
            memory._view.release()  # only the extension's own reference is left
            self.assertRaises(BufferError, buffer.extend, b"x")
        finally:
            self.daemon.send_signal(signal.SIGCONT)
        memory.close()
        buffer.clear()
