"""Regions, their views, and the program's own memory."""

import ctypes
import errno
import fcntl
import gc
import os
import pickle
import subprocess
import sys
import weakref

import rdmabroker
from rdmabroker import Access, Descriptor
from support import READ_WRITE, TestCase, once


def versioned_tensor(capsule):
    """Gives the major version, the flags and the data pointer of a DLPack 1.0 capsule."""
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi))

    class Head(ctypes.Structure):
        _fields_ = [("version", ctypes.c_uint32 * 2), ("pointers", ctypes.c_void_p * 2),
                    ("flags", ctypes.c_uint64), ("data", ctypes.c_void_p)]

    head = Head.from_address(get(capsule, b"dltensor_versioned"))
    return head.version[0], head.flags, head.data


class Regions(TestCase):
    def test_a_kept_region_has_its_bytes_in_the_next_session(self):
        with rdmabroker.Session() as first:
            region = first.open_or_create_region("python-kept", 5000)
            self.assertTrue(region.created)
            memoryview(region)[-5:] = b"hello"
        with self.session.open_region("python-kept", readonly=True) as again:
            self.assertEqual((again.name, len(again), again.unclean), ("python-kept", 5000, False))
            self.assertEqual(bytes(again)[-5:], b"hello")
            self.assertTrue(memoryview(again).readonly)
        self.session.delete_region("python-kept")

    @once
    def test_an_ordinary_exit_is_no_crash(self):
        subprocess.run([sys.executable, "-c", "import numpy, rdmabroker\n"
                        "region = rdmabroker.Session().open_or_create_region('python-exit', 1)\n"
                        "array = numpy.from_dlpack(region)"], check=True)
        with self.session.open_region("python-exit") as region:
            self.assertFalse(region.unclean)
        self.session.delete_region("python-exit")

    def test_views_outlive_their_region_and_session(self):
        first, second = self.filled(b"first"), self.filled(b"second")
        named = self.session.create_region(4, name="python-view")
        views = [memoryview(region) for region in (first, second, named)]
        first.close()
        self.session.close()
        del first, second, named
        others = [self.filled(b"other", session=self.new_session()) for _ in views]
        self.assertEqual([bytes(view) for view in views], [b"first", b"second", bytes(4)])
        views[0][:] = b"mine!"
        self.assertEqual({bytes(other) for other in others}, {b"other"})

    @once
    def test_the_last_reference_releases_a_region(self):
        view = memoryview(self.session.create_region(1, name="python-dropped"))
        self.session.open_region("python-dropped").close()
        cycle = [view]
        cycle.append(cycle)
        del view, cycle
        gc.collect()
        with self.fails("no-such-region"):
            self.session.open_region("python-dropped")

    @once
    def test_numpy_sees_a_region_without_a_copy(self):
        import numpy

        region = self.session.create_region(numpy.uint64(16))
        arrays = [numpy.asarray(region), numpy.frombuffer(region, numpy.uint8),
                  numpy.ndarray(16, numpy.uint8, buffer=region), numpy.from_dlpack(region)]
        arrays[0][:] = range(16)
        alive = weakref.ref(region)
        self.session.close()
        del region
        while arrays:
            self.assertEqual(arrays.pop(0).tolist(), list(range(16)))
        self.assertIsNone(alive())

    @once
    def test_a_read_only_region_is_read_only_to_every_consumer(self):
        import numpy

        writer = self.session.create_region(8, name="python-read-only")
        reader = self.new_session().open_region("python-read-only", readonly=True)
        array, tensor = numpy.asarray(reader), numpy.from_dlpack(reader)
        memoryview(writer)[0] = 7
        self.assertEqual((array[0], tensor[0], array.flags.writeable), (7, 7, False))
        for region, flags in (reader, 1), (writer, 0):
            self.assertEqual(versioned_tensor(region.__dlpack__(max_version=(1, 0))),
                             (1, flags, numpy.asarray(region).ctypes.data))
        self.assertEqual(versioned_tensor(reader.__dlpack__(max_version=(1, 0), copy=True))[1], 2)

        class Careless:
            __dlpack_device__ = reader.__dlpack_device__

            def __dlpack__(self, **options):
                return reader.__dlpack__()

        old = numpy.from_dlpack(Careless())
        ctypes.memset(old.ctypes.data, 9, 8)
        self.assertEqual(bytes(writer), b"\7" + bytes(7))

    @once
    def test_a_region_that_is_a_part_of_its_memfd_shows_that_part(self):
        class Options(ctypes.Structure):
            _fields_ = [("size", ctypes.c_size_t), ("name", ctypes.c_char_p)]

        library = ctypes.CDLL("librdmabroker.so.0")
        session, mr = ctypes.c_void_p(), ctypes.c_void_p()
        offset = 2 * os.sysconf("SC_PAGESIZE") + 10
        fd = os.memfd_create("part", os.MFD_ALLOW_SEALING)
        self.addCleanup(os.close, fd)
        os.pwrite(fd, b"part" + bytes(offset), offset)
        fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        self.assertEqual(library.rbk_open(None, ctypes.byref(session)), 0)
        self.addCleanup(library.rbk_close, session)
        options = Options(ctypes.sizeof(Options), b"python-part")
        self.assertEqual(library.rbk_region_import(session, fd, ctypes.c_uint64(offset), ctypes.c_uint64(4),
                                                   1, ctypes.byref(options), ctypes.byref(mr)), 0)
        self.assertEqual(bytes(self.session.open_region("python-part")), b"part")


class OwnMemory(TestCase):
    def test_a_buffer_is_read_into_and_shared_where_it_is(self):
        buffer = bytearray(b"........")
        if self.refuses_own_memory():
            with self.fails("unsupported"):
                self.session.register(buffer)
            return
        source = self.filled(b"abcd", Access.REMOTE_READ)
        memory = self.session.register(buffer, READ_WRITE)
        a, b = self.session.pair(Access.REMOTE_READ)
        a.read(memory, source.descriptor, offset=1)
        client, peer, server = self.shared(memory, Access.REMOTE_WRITE, offset=6)
        peer.write(self.filled(b"yz", session=client), peer.remote)
        self.assertEqual(buffer, b".abcd.yz")
        self.assertRaises(BufferError, buffer.clear)
        self.session.close()
        buffer.clear()

    @once
    def test_an_array_lives_until_it_is_deregistered(self):
        import numpy

        array = numpy.ones((3, 4), numpy.float32)
        memory, alive = self.session.register(array), weakref.ref(array)
        del array
        self.assertEqual((memory.nbytes, alive().sum()), (48, 12))
        memory.close()
        self.assertIsNone(alive())

    @once
    def test_unsuitable_buffers_are_refused(self):
        import numpy

        self.session.register(numpy.zeros(1, [("Offset", "i8"), ("O", "i8")]))
        for buffer in (numpy.ones(8)[::2], bytearray(), numpy.array([None]), (ctypes.py_object * 1)(),
                       numpy.zeros(1, [("a", "i8"), ("b", "O")])):
            with self.fails("invalid-argument"):
                self.session.register(buffer)
        with self.fails("read-only"):
            self.session.register(b"constant", Access.LOCAL_WRITE | Access.REMOTE_WRITE)
        source = self.filled(b"x", Access.REMOTE_READ)
        with self.fails("read-only"):
            self.session.pair()[0].read(self.session.register(b"constant"), source.descriptor)


@once
class Errors(TestCase):
    def test_an_exception_carries_the_structured_error(self):
        with self.fails("bad-name", OSError) as caught:
            self.session.open_region("n" * 200)
        for error in caught.exception, pickle.loads(pickle.dumps(caught.exception)):
            self.assertEqual((error.code, error.errno, error.retry, error.operation, error.field),
                             (26, errno.EINVAL, False, "rbk_region_open", "name"))
            self.assertEqual((error.value, error.limit), (200, 128))
            self.assertEqual(str(error), f"{error.message} [bad-name]")

    def test_bad_arguments_are_refused(self):
        with self.fails("no-daemon"):
            rdmabroker.Session(os.path.dirname(__file__))
        with self.fails("bad-range"):
            self.session.create_region(0)
        with self.fails("bad-descriptor"):
            Descriptor.unpack(b"junk")
        with self.fails("invalid-argument"):
            self.session.pair(depth=-1)
        self.assertRaises(TypeError, self.session.connect, self.listen().address, data=5)
        self.assertRaises(OverflowError, self.session.create_region, -1)
        self.assertRaises(ValueError, self.session.open_region, "a\0b")

    def test_closed_objects_say_so(self):
        region = self.session.create_region(8, Access.REMOTE_READ)
        window = region.window()
        self.assertEqual(Descriptor.unpack(window.descriptor.pack()), window.descriptor)
        self.assertNotIn("rkey", repr(window.descriptor))
        region.close()
        region.close()
        with self.fails("bad-handle", rdmabroker.Closed):
            window.descriptor
        self.session.close()
        with self.fails("bad-handle", ValueError):
            self.session.create_region(8)
