/*
 * A mapping of a region's memfd, with the buffer protocol. It is apart from the library's, and
 * lasts as long as the object: numpy.ndarray(buffer=...) keeps the object but releases the buffer.
 */
#include "native.h"

#include <sys/mman.h>

struct mapping {
	PyObject base;
	char *start;
	size_t size;
	Py_ssize_t skip, length;
	bool is_writable;
};

static int mapping_init(PyObject *object, PyObject *args, PyObject *keywords)
{
	struct mapping *self = (struct mapping *)object;
	int fd, is_writable, is_private;
	Py_ssize_t size, skip, length;
	long long offset;

	if (!PyArg_ParseTuple(args, "iLnnnpp", &fd, &offset, &size, &skip, &length, &is_writable,
			      &is_private))
		return -1;
	if (self->start || skip < 0 || length < 0 || size < skip || length > size - skip) {
		PyErr_SetString(PyExc_ValueError, "mapped already, or the range is not inside");
		return -1;
	}

	char *start = mmap(NULL, (size_t)size, is_writable ? PROT_READ | PROT_WRITE : PROT_READ,
			   is_private ? MAP_PRIVATE | MAP_NORESERVE : MAP_SHARED, fd, offset);
	if (start == MAP_FAILED) {
		PyErr_SetFromErrno(PyExc_OSError);
		return -1;
	}
	self->start = start;
	self->size = (size_t)size;
	self->skip = skip;
	self->length = length;
	self->is_writable = is_writable;
	return 0;
}

static int mapping_get_buffer(PyObject *object, Py_buffer *view, int flags)
{
	const struct mapping *self = (struct mapping *)object;

	return PyBuffer_FillInfo(view, object, self->start ? self->start + self->skip : NULL,
				 self->length, !self->is_writable, flags);
}

static void mapping_dealloc(PyObject *object)
{
	const struct mapping *self = (struct mapping *)object;
	PyTypeObject *type = Py_TYPE(object);

	if (self->start)
		munmap(self->start, self->size);
	((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
	Py_DECREF((PyObject *)type);
}

PyType_Spec mapping_spec = {
	.name = "rdmabroker._native.Mapping",
	.basicsize = sizeof(struct mapping),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
	.slots = (PyType_Slot[]){ { Py_tp_new, PyType_GenericNew },
				  { Py_tp_init, mapping_init },
				  { Py_tp_dealloc, mapping_dealloc },
				  { Py_bf_getbuffer, mapping_get_buffer },
				  { 0 } },
};
