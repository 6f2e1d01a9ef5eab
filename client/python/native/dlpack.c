/* Gives a buffer to a DLPack consumer as a vector of bytes. The layouts are that standard's. */
#include "native.h"

enum {
	DEVICE_CPU = 1,
	TYPE_UINT = 1,
	FLAG_READ_ONLY = 1 << 0,
	FLAG_COPIED = 1 << 1
};

struct tensor {
	void *data;
	int32_t device_type, device_id;
	int32_t dimensions;
	uint8_t type, bits;
	uint16_t lanes;
	int64_t *shape, *strides;
	uint64_t byte_offset;
};

struct unversioned {
	struct tensor tensor;
	void *context;
	void (*deleter)(struct unversioned *self);
};

struct versioned {
	uint32_t major, minor;
	void *context;
	void (*deleter)(struct versioned *self);
	uint64_t flags;
	struct tensor tensor;
};

struct export
{
	struct unversioned unversioned;
	struct versioned versioned;
	int64_t length, stride;
	Py_buffer view;
};

/* A consumer may call this in any thread, and after the interpreter has ended. */
static void export_free(struct export *export)
{
	if (!Py_IsInitialized())
		return;

	PyGILState_STATE state = PyGILState_Ensure();
	PyBuffer_Release(&export->view);
	PyGILState_Release(state);
	free(export);
}

static void delete_unversioned(struct unversioned *self)
{
	export_free(self->context);
}

static void delete_versioned(struct versioned *self)
{
	export_free(self->context);
}

/* A consumer renames the capsule when it takes the tensor. */
static void delete_capsule(PyObject *capsule)
{
	if (PyCapsule_IsValid(capsule, "dltensor"))
		delete_unversioned(PyCapsule_GetPointer(capsule, "dltensor"));
	else if (PyCapsule_IsValid(capsule, "dltensor_versioned"))
		delete_versioned(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
}

static PyObject *dlpack(PyObject *module, PyObject *args)
{
	struct export *export = calloc(1, sizeof(*export));
	int is_versioned, is_copy;

	if (!export)
		return PyErr_NoMemory();
	if (!PyArg_ParseTuple(args, "y*pp", &export->view, &is_versioned, &is_copy)) {
		free(export);
		return NULL;
	}
	export->length = export->view.len;
	export->stride = 1;

	struct tensor tensor = { .data = export->view.buf,
				 .device_type = DEVICE_CPU,
				 .dimensions = 1,
				 .type = TYPE_UINT,
				 .bits = 8,
				 .lanes = 1,
				 .shape = &export->length,
				 .strides = &export->stride };
	uint64_t flags =
		(export->view.readonly ? FLAG_READ_ONLY : 0U) | (is_copy ? FLAG_COPIED : 0U);

	export->unversioned = (struct unversioned){ tensor, export, delete_unversioned };
	export->versioned = (struct versioned){ 1, 0, export, delete_versioned, flags, tensor };

	PyObject *capsule =
		is_versioned
			? PyCapsule_New(&export->versioned, "dltensor_versioned", delete_capsule)
			: PyCapsule_New(&export->unversioned, "dltensor", delete_capsule);
	if (!capsule)
		export_free(export);
	return capsule;
}

PyMethodDef dlpack_methods[] = { { "dlpack", dlpack, METH_VARARGS, NULL }, { 0 } };
