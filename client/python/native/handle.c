/* Handles: no object of the library is destroyed while a thread uses it, or used afterwards. */
#include "native.h"

#include <poll.h>

PyTypeObject *handle_type;

static const char *const closed_messages[] = {
	[KIND_SESSION] = "the session is closed",
	[KIND_PD] = "the connection is closed",
	[KIND_DEFAULT_PD] = "the session is closed",
	[KIND_MR] = "the region is closed",
	[KIND_WINDOW] = "the window is closed",
	[KIND_QP] = "the connection is closed",
	[KIND_LISTENER] = "the listener is closed",
	[KIND_REQUEST] = "the request has been answered",
};

int as_handle(PyObject *object, void *handle)
{
	*(PyObject **)handle = object;
	if (Py_TYPE(object) != handle_type)
		PyErr_SetString(PyExc_TypeError, "expected a handle");
	return Py_TYPE(object) == handle_type;
}

int as_optional_handle(PyObject *object, void *handle)
{
	*(PyObject **)handle = NULL;
	return object == Py_None || as_handle(object, handle);
}

struct handle *handle_new(enum kind kind, void *pointer, struct handle *parent,
			  struct handle *other)
{
	struct handle *self = (struct handle *)PyType_GenericAlloc(handle_type, 0);

	if (!self)
		return NULL;
	self->kind = kind;
	self->pointer = pointer;
	self->session = parent ? parent->session : self;
	self->needs[0] = (struct handle *)Py_XNewRef((PyObject *)parent);
	self->needs[1] = (struct handle *)Py_XNewRef((PyObject *)other);
	self->pid = getpid();
	if (kind == KIND_WINDOW)
		LIST_INSERT_HEAD(&parent->windows, self, link);
	return self;
}

static bool check_open(const struct handle *self)
{
	if (self->session->closing)
		self = self->session;
	if (self->closing)
		return raise_code(RBK_E_BAD_HANDLE, "", closed_messages[self->kind]);
	return self->pid == getpid() ||
	       raise_code(RBK_E_FORKED, "",
			  "the session belongs to the parent process; open another in the child");
}

bool handles_enter(struct handle *handle, struct handle *other)
{
	if (!check_open(handle) || (other && !check_open(other)))
		return false;
	if (other && other->session != handle->session)
		return raise_code(RBK_E_INVALID_ARGUMENT, "",
				  "the objects belong to different sessions");
	handle->session->users++;
	handle->users++;
	if (other)
		other->users++;
	return true;
}

void handles_leave(struct handle *handle, struct handle *other)
{
	handle->session->users--;
	handle->users--;
	if (other)
		other->users--;
}

static int destroy(enum kind kind, void *pointer)
{
	switch (kind) {
	case KIND_SESSION:
		rbk_close(pointer);
		return 0;
	case KIND_PD:
		return rbk_pd_destroy(pointer);
	case KIND_DEFAULT_PD:
		return 0;
	case KIND_MR:
		return rbk_region_release(pointer);
	case KIND_WINDOW:
		return rbk_window_revoke(pointer);
	case KIND_QP:
		return rbk_qp_destroy(pointer);
	case KIND_LISTENER:
		return rbk_listener_destroy(pointer);
	case KIND_REQUEST:
		return rbk_reject(pointer, NULL, 0);
	}
	return 0;
}

static bool is_freed_anyway(const struct handle *self)
{
	enum rbk_code code = rbk_last_error()->code;

	return self->kind == KIND_REQUEST || code == RBK_E_DEVICE_FAILURE ||
	       code == RBK_E_SESSION_LOST;
}

/* Gives the handle that must end or fall idle before `self` can be destroyed, if there is one. */
static struct handle *obstacle(struct handle *self)
{
	struct handle *window;

	if (self->users)
		return self;
	LIST_FOREACH(window, &self->windows, link)
	if (window->users || (window->pointer && self->session->pointer))
		return window;
	return NULL;
}

/* Gives the library's result. A child of fork() only frees its copy of the session. */
static int handle_end(struct handle *self)
{
	bool is_forked = self->pid != getpid();

	self->closing = true;
	for (struct handle *other; !is_forked && (other = obstacle(self));) {
		if (!other->users) {
			Py_INCREF((PyObject *)other);

			int result = handle_end(other);

			Py_DECREF((PyObject *)other);
			if (result < 0)
				return result;
			continue;
		}
		/* Once Python is exiting, a daemon thread never comes back from its call. */
		if (!Py_IsInitialized())
			return 0;

		PyThreadState *thread = PyEval_SaveThread();

		poll(NULL, 0, 1);
		PyEval_RestoreThread(thread);
	}
	if (is_forked)
		Py_CLEAR(self->memory);
	if (!self->pointer || !self->session->pointer || (is_forked && self->session != self))
		return 0;

	void *pointer = self->pointer;
	self->pointer = NULL;
	self->users++;
	self->session->users++;

	PyThreadState *thread = PyEval_SaveThread();
	int result = destroy(self->kind, pointer);

	PyEval_RestoreThread(thread);
	handles_leave(self, NULL);
	if (result < 0 && !is_freed_anyway(self))
		self->pointer = pointer;
	/* Only success proves that no device will write there. Otherwise it is never freed. */
	if (result == 0)
		Py_CLEAR(self->memory);
	return result;
}

static PyObject *handle_close(PyObject *object, PyObject *unused)
{
	if (handle_end((struct handle *)object) < 0 && !raise_error(rbk_last_error()))
		return NULL;
	Py_RETURN_NONE;
}

static void handle_dealloc(PyObject *object)
{
	struct handle *self = (struct handle *)object;

	handle_end(self);
	if (self->kind == KIND_WINDOW)
		LIST_REMOVE(self, link);
	Py_XDECREF((PyObject *)self->needs[1]);
	Py_XDECREF((PyObject *)self->needs[0]);
	PyObject_Free(object);
	Py_DECREF((PyObject *)handle_type);
}

static PyObject *handle_check(PyObject *object, PyObject *unused)
{
	return check_open((struct handle *)object) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *handle_is_closed(PyObject *object, PyObject *unused)
{
	const struct handle *self = (struct handle *)object;

	return PyBool_FromLong(self->closing || self->session->closing);
}

static PyObject *handle_key(PyObject *object, PyObject *unused)
{
	return PyLong_FromVoidPtr(((struct handle *)object)->pointer);
}

static PyMethodDef methods[] = {
	{ "close", handle_close, METH_NOARGS, NULL },
	{ "check", handle_check, METH_NOARGS, NULL },
	{ "is_closed", handle_is_closed, METH_NOARGS, NULL },
	{ "key", handle_key, METH_NOARGS, NULL },
	{ 0 },
};

PyType_Spec handle_spec = {
	.name = "rdmabroker._native.Handle",
	.basicsize = sizeof(struct handle),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.slots = (PyType_Slot[]){ { Py_tp_dealloc, handle_dealloc },
				  { Py_tp_methods, methods },
				  { 0 } },
};
