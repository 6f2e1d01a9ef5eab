/* rdmabroker._native: what Python cannot do itself. _native.pyi describes each function. */
#pragma once

#ifndef Py_LIMITED_API
#define Py_LIMITED_API 0x030b0000
#endif
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <errno.h>
#include <rdmabroker.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

/* Python fixes the signatures of its callbacks. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

enum kind {
	KIND_SESSION,
	KIND_PD,
	KIND_DEFAULT_PD,
	KIND_MR,
	KIND_WINDOW,
	KIND_QP,
	KIND_LISTENER,
	KIND_REQUEST
};

/*
 * An object of the library. Its fields change only under the GIL, and no Python code runs while a
 * thread counts among `users`. So a finalizer or a signal handler can close it without deadlock.
 */
struct handle {
	PyObject base;
	enum kind kind;
	void *pointer;		     /* NULL once destroyed */
	struct handle *session;	     /* itself, for a session */
	struct handle *needs[2];     /* what must be destroyed after it */
	unsigned int users;	     /* calls that have released the GIL */
	LIST_HEAD(, handle) windows; /* of a region, also those that are being made or dropped */
	LIST_ENTRY(handle) link;
	bool closing;
	pid_t pid;
	PyObject *memory; /* a memoryview of the program's own memory, while a device may use it */
};

extern PyTypeObject *handle_type;
extern PyType_Spec handle_spec, mapping_spec;
extern PyMethodDef call_methods[], transfer_methods[], dlpack_methods[];

/* For "O&". The second gives NULL for None. */
int as_handle(PyObject *object, void *handle);
int as_optional_handle(PyObject *object, void *handle);

/* For "O&" too. The formats "K" and "I" would drop the bits that do not fit, without a word. */
int as_u64(PyObject *object, void *value);
int as_u32(PyObject *object, void *value);
#define U64(value) as_u64, &(value)
#define U32(value) as_u32, &(value)

/* `parent` and `other` may be NULL. If this fails, the object lasts until its session ends. */
struct handle *handle_new(enum kind kind, void *pointer, struct handle *parent,
			  struct handle *other);
/* Raises unless both are open. `other` may be NULL. */
bool handles_enter(struct handle *handle, struct handle *other);
void handles_leave(struct handle *handle, struct handle *other);

/* Gives the error as an instance of rdmabroker.Error. */
PyObject *error_new(const struct rbk_error *error);
/* These raise, and give false. */
bool raise_error(const struct rbk_error *error);
bool raise_code(enum rbk_code code, const char *operation, const char *message);

/* Makes a call of the library without the GIL, while nobody can destroy the two handles. */
#define CALL(handle, other, call)                                                                  \
	({                                                                                         \
		bool ok_ = handles_enter(handle, other);                                           \
		if (ok_) {                                                                         \
			PyThreadState *thread_ = PyEval_SaveThread();                              \
			int result_ = (call);                                                      \
			PyEval_RestoreThread(thread_);                                             \
			handles_leave(handle, other);                                              \
			ok_ = result_ >= 0 || raise_error(rbk_last_error());                       \
		}                                                                                  \
		ok_;                                                                               \
	})

/* Another thread may clear `pointer` only while the handle has no users. */
static inline void *pointer_of(const struct handle *handle)
{
	return handle ? handle->pointer : NULL;
}
