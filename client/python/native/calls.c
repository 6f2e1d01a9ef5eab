/* One function for each call of the library that the package makes. */
#include "native.h"

#include <fcntl.h>

#define FUNCTION(name) static PyObject *name(PyObject *module, PyObject *args)
#define PARSE(...) PyArg_ParseTuple(args, __VA_ARGS__)
#define HANDLE(handle) as_handle, &(handle)
#define OPTIONAL(handle) as_optional_handle, &(handle)

static PyObject *none_if(bool ok)
{
	return ok ? Py_NewRef(Py_None) : NULL;
}

FUNCTION(open_session)
{
	struct rbk_open_opts opts = RBK_INIT(rbk_open_opts);
	struct rbk_session *session;

	if (!PARSE("zzzi", &opts.dir, &opts.device, &opts.domain, &opts.timeout_ms))
		return NULL;

	PyThreadState *thread = PyEval_SaveThread();
	int result = rbk_open(&opts, &session);

	PyEval_RestoreThread(thread);
	if (result < 0)
		return none_if(raise_error(rbk_last_error()));
	return (PyObject *)handle_new(KIND_SESSION, session, NULL, NULL);
}

FUNCTION(device)
{
	struct rbk_device_info info = RBK_INIT(rbk_device_info);
	const char *name, *peer;
	struct handle *session;

	if (!PARSE("O&zz", HANDLE(session), &name, &peer) ||
	    (peer && !CALL(session, NULL, rbk_route(session->pointer, peer, &info))))
		return NULL;

	char routed[sizeof(info.name)];
	memcpy(routed, info.name, sizeof(routed));
	if (!CALL(session, NULL, rbk_device_query(session->pointer, peer ? routed : name, &info)))
		return NULL;
	return Py_BuildValue("ssii", info.name, info.address, info.datapath, info.transport);
}

FUNCTION(pd_create)
{
	struct rbk_pd_opts opts = RBK_INIT(rbk_pd_opts);
	struct handle *session;
	struct ibv_pd *pd = NULL;
	bool ok = PARSE("O&s", HANDLE(session), &opts.device) &&
		  CALL(session, NULL, rbk_pd_create(session->pointer, &opts, &pd));

	return ok ? (PyObject *)handle_new(KIND_PD, pd, session, NULL) : NULL;
}

FUNCTION(pd_register)
{
	struct handle *pd, *mr;
	struct ibv_mr *other = NULL;
	bool ok = PARSE("O&O&", HANDLE(pd), HANDLE(mr)) &&
		  CALL(pd, mr, rbk_pd_register(pd->pointer, mr->pointer, &other));

	return ok ? (PyObject *)handle_new(KIND_MR, other, pd, NULL) : NULL;
}

static int get_region(struct rbk_session *session, bool may_open, bool may_create, uint64_t length,
		      uint32_t access, struct rbk_region_opts *opts, struct ibv_mr **mr)
{
	const char *name = opts->name;

	if (!may_open)
		return rbk_region_create(session, length, access, opts, mr);
	opts->name = NULL;
	return may_create ? rbk_region_open_or_create(session, name, length, access, opts, mr)
			  : rbk_region_open(session, name, opts, mr);
}

FUNCTION(region)
{
	struct rbk_region_opts opts = RBK_INIT(rbk_region_opts);
	struct handle *session;
	struct ibv_mr *mr = NULL;
	int may_open, may_create;
	uint64_t length;
	uint32_t access;
	bool ok = PARSE("O&ppO&O&zzzIO&O&", HANDLE(session), &may_open, &may_create, U64(length),
			U32(access), &opts.name, &opts.owner, &opts.device, &opts.flags,
			U64(opts.page_size), U64(opts.linger_ms)) &&
		  CALL(session, NULL,
		       get_region(session->pointer, may_open, may_create, length, access, &opts,
				  &mr));

	return ok ? (PyObject *)handle_new(KIND_MR, mr, session, NULL) : NULL;
}

FUNCTION(region_import)
{
	struct rbk_region_opts opts = RBK_INIT(rbk_region_opts);
	struct handle *session;
	struct ibv_mr *mr = NULL;
	uint64_t length;
	uint32_t access;
	int fd;
	bool ok = PARSE("O&iO&O&z", HANDLE(session), &fd, U64(length), U32(access), &opts.device) &&
		  CALL(session, NULL,
		       rbk_region_import(session->pointer, fd, 0, length, access, &opts, &mr));

	return ok ? (PyObject *)handle_new(KIND_MR, mr, session, NULL) : NULL;
}

FUNCTION(region_delete)
{
	struct handle *session;
	const char *name;

	return none_if(PARSE("O&s", HANDLE(session), &name) &&
		       CALL(session, NULL, rbk_region_delete(session->pointer, name)));
}

FUNCTION(region_query)
{
	struct rbk_region_info info = RBK_INIT(rbk_region_info);
	struct handle *mr;
	void *address = NULL;

	if (!PARSE("O&", HANDLE(mr)) || !CALL(mr, NULL,
					      (address = ((struct ibv_mr *)mr->pointer)->addr,
					       rbk_region_query(mr->pointer, &info))))
		return NULL;
	return Py_BuildValue("ssKIIKN", info.name, info.device, (unsigned long long)info.length,
			     info.access, info.flags, (unsigned long long)info.page_size,
			     PyLong_FromVoidPtr(address));
}

FUNCTION(region_fd)
{
	struct handle *mr;
	int fd = -1;

	return PARSE("O&", HANDLE(mr)) && CALL(mr, NULL, rbk_region_fd(mr->pointer, &fd))
		       ? PyLong_FromLong(fd)
		       : NULL;
}

/* The library shows a session's default PD only through an object that is in it. */
static int find_default_pd(struct rbk_session *session, const char *name, struct ibv_pd **pd)
{
	struct ibv_mr *mr;
	int result =
		rbk_region_create(session, 1, 0, RBK_OPTS(rbk_region_opts, .device = name), &mr);

	if (result < 0)
		return result;
	*pd = mr->pd;
	return rbk_region_release(mr);
}

FUNCTION(default_pd)
{
	struct handle *session;
	struct ibv_pd *pd = NULL;
	const char *name;
	bool ok = PARSE("O&s", HANDLE(session), &name) &&
		  CALL(session, NULL, find_default_pd(session->pointer, name, &pd));

	return ok ? (PyObject *)handle_new(KIND_DEFAULT_PD, pd, session, NULL) : NULL;
}

FUNCTION(memory_register)
{
	struct handle *pd, *handle = NULL;
	struct ibv_mr *mr = NULL;
	PyObject *source;
	uint32_t access;
	Py_buffer view;

	if (!PARSE("O&OO&", HANDLE(pd), &source, U32(access)))
		return NULL;

	/* One of our own, which nobody else can release. */
	PyObject *memory = PyMemoryView_FromObject(source);
	if (!memory || PyObject_GetBuffer(memory, &view, PyBUF_SIMPLE) < 0) {
		Py_XDECREF(memory);
		return NULL;
	}

	bool ok = CALL(pd, NULL,
		       rbk_memory_register(pd->pointer, view.buf, (uint64_t)view.len,
					   (uintptr_t)view.buf, access, &mr));

	PyBuffer_Release(&view);
	if (ok)
		handle = handle_new(KIND_MR, mr, pd, NULL);
	else
		Py_DECREF(memory);
	if (handle)
		handle->memory = memory;
	return (PyObject *)handle;
}

FUNCTION(window_create)
{
	struct rbk_window_opts opts = RBK_INIT(rbk_window_opts);
	struct rbk_window *window = NULL;
	struct handle *mr, *pd;
	uint64_t offset, length;
	uint32_t access;
	bool ok = PARSE("O&O&O&O&O&O&", HANDLE(mr), OPTIONAL(pd), U64(offset), U64(length),
			U32(access), U64(opts.lifetime_ms)) &&
		  CALL(mr, pd,
		       (opts.pd = pointer_of(pd),
			rbk_window_create(mr->pointer, offset, length, access, &opts, &window)));

	return ok ? (PyObject *)handle_new(KIND_WINDOW, window, mr, pd) : NULL;
}

static PyObject *descriptor_fields(const struct rbk_descriptor *descriptor)
{
	return Py_BuildValue("KKKII", (unsigned long long)descriptor->address,
			     (unsigned long long)descriptor->length,
			     (unsigned long long)descriptor->generation, descriptor->access,
			     descriptor->rkey);
}

FUNCTION(describe)
{
	struct rbk_descriptor descriptor = { 0 };
	struct handle *handle;

	if (!PARSE("O&", HANDLE(handle)) ||
	    !CALL(handle, NULL,
		  handle->kind == KIND_WINDOW ? rbk_window_describe(handle->pointer, &descriptor)
					      : rbk_region_describe(handle->pointer, &descriptor)))
		return NULL;
	return descriptor_fields(&descriptor);
}

FUNCTION(descriptor_pack)
{
	struct rbk_descriptor descriptor;
	uint8_t packed[RBK_DESCRIPTOR_SIZE];

	if (!PARSE("O&O&O&O&O&", U64(descriptor.address), U64(descriptor.length),
		   U64(descriptor.generation), U32(descriptor.access), U32(descriptor.rkey)))
		return NULL;
	if (rbk_descriptor_pack(&descriptor, packed) < 0)
		return none_if(raise_error(rbk_last_error()));
	return PyBytes_FromStringAndSize((char *)packed, sizeof(packed));
}

FUNCTION(descriptor_unpack)
{
	struct rbk_descriptor descriptor;
	const char *packed;
	Py_ssize_t length;

	if (!PARSE("y#", &packed, &length))
		return NULL;
	if (rbk_descriptor_unpack(packed, (size_t)length, &descriptor) < 0)
		return none_if(raise_error(rbk_last_error()));
	return descriptor_fields(&descriptor);
}

FUNCTION(qp_create)
{
	struct rbk_qp_opts opts = RBK_INIT(rbk_qp_opts, .recv_depth = 1);
	struct ibv_qp *a = NULL, *b = NULL;
	struct handle *session, *pd;
	int is_pair;

	if (!PARSE("O&O&zO&O&p", HANDLE(session), OPTIONAL(pd), &opts.device, U32(opts.access),
		   U32(opts.send_depth), &is_pair) ||
	    !CALL(session, pd,
		  (opts.pd = pointer_of(pd), is_pair ? rbk_qp_pair(session->pointer, &opts, &a, &b)
						     : rbk_qp_create(session->pointer, &opts, &a))))
		return NULL;
	if (!is_pair)
		return Py_BuildValue("(N)", handle_new(KIND_QP, a, session, pd));
	return Py_BuildValue("NN", handle_new(KIND_QP, a, session, pd),
			     handle_new(KIND_QP, b, session, pd));
}

/* A copy, so that a thread can wait on it while another closes the object. */
FUNCTION(wait_fd)
{
	struct handle *handle;
	int fd = -1;

	if (!PARSE("O&", HANDLE(handle)) ||
	    !CALL(handle, NULL,
		  handle->kind == KIND_QP
			  ? rbk_cq_fd(((struct ibv_qp *)handle->pointer)->send_cq, &fd)
			  : rbk_event_fd(handle->pointer, &fd)))
		return NULL;
	fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
	return fd < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(fd);
}

FUNCTION(start_connect)
{
	struct rbk_connect_opts opts = RBK_INIT(rbk_connect_opts);
	const char *address;
	struct handle *qp;
	Py_ssize_t length;

	if (!PARSE("O&sy#i", HANDLE(qp), &address, &opts.private_data, &length, &opts.timeout_ms))
		return NULL;
	opts.private_data_length = (size_t)length;
	return none_if(CALL(qp, NULL, rbk_connect_async(qp->pointer, address, &opts, NULL)));
}

/* Accepts with a QP, and rejects without. Either frees the request, whatever the result. */
FUNCTION(answer)
{
	struct rbk_connect_opts opts = RBK_INIT(rbk_connect_opts);
	struct handle *request, *qp;
	Py_ssize_t length;

	if (!PARSE("O&O&y#", HANDLE(request), OPTIONAL(qp), &opts.private_data, &length) ||
	    !handles_enter(request, qp))
		return NULL;
	handles_leave(request, qp);
	opts.private_data_length = (size_t)length;

	struct rbk_request *taken = request->pointer;
	request->pointer = NULL;
	request->closing = true;
	return none_if(CALL(request->session, qp,
			    qp ? rbk_accept_async(taken, qp->pointer, &opts, NULL)
			       : rbk_reject(taken, opts.private_data, (size_t)length)));
}

FUNCTION(start_listening)
{
	struct rbk_listen_opts opts = RBK_INIT(rbk_listen_opts, .flags = RBK_LISTEN_LEAVE_ROOM);
	struct rbk_listener *listener = NULL;
	struct handle *session;
	const char *address;

	if (!PARSE("O&sO&", HANDLE(session), &address, U32(opts.backlog)) ||
	    !CALL(session, NULL, rbk_listen(session->pointer, address, &opts, &listener)))
		return NULL;

	PyObject *granted = PyUnicode_FromString(rbk_listener_address(listener));
	return Py_BuildValue("NN", handle_new(KIND_LISTENER, listener, session, NULL), granted);
}

static PyObject *private_bytes(const struct rbk_private_data *data)
{
	return PyBytes_FromStringAndSize(data ? (const char *)data->bytes : "",
					 data ? (Py_ssize_t)data->length : 0);
}

/* It makes no container: that could start the GC, and let another thread close the session. */
static void read_request(struct handle *session, struct rbk_request *request, PyObject *fields[5])
{
	fields[0] = (PyObject *)handle_new(KIND_REQUEST, request, session, NULL);
	fields[1] = PyUnicode_FromString(rbk_request_device(request));
	fields[2] = PyUnicode_FromString(rbk_request_peer(request));
	fields[3] = PyUnicode_FromString(rbk_request_domain(request));
	fields[4] = private_bytes(rbk_request_data(request));
}

static int take_event(struct rbk_session *session, struct rbk_event **event)
{
	int result = rbk_event_next(session, 0, event);

	return result == -EAGAIN ? 0 : result;
}

FUNCTION(next_event)
{
	struct rbk_event *event = NULL;
	struct handle *session;
	PyObject *fields[5] = { 0 };

	if (!PARSE("O&", HANDLE(session)) ||
	    !CALL(session, NULL, take_event(session->pointer, &event)))
		return NULL;
	if (!event)
		Py_RETURN_NONE;
	if (event->request)
		read_request(session, event->request, fields);

	void *subject = event->qp ? (void *)event->qp : event->listener;
	PyObject *request = event->request ? Py_BuildValue("NNNNN", fields[0], fields[1], fields[2],
							   fields[3], fields[4])
					   : Py_NewRef(Py_None);
	PyObject *error = request && event->error ? error_new(event->error) : Py_NewRef(Py_None);
	PyObject *result = Py_BuildValue("iNNNN", event->type, PyLong_FromVoidPtr(subject), error,
					 private_bytes(event->private_data), request);

	rbk_event_free(event);
	return result;
}

#define ROW(name) { #name, name, METH_VARARGS, NULL }
PyMethodDef call_methods[] = {
	ROW(open_session),
	ROW(device),
	ROW(pd_create),
	ROW(default_pd),
	ROW(pd_register),
	ROW(region),
	ROW(region_import),
	ROW(region_delete),
	ROW(region_query),
	ROW(region_fd),
	ROW(memory_register),
	ROW(window_create),
	ROW(describe),
	ROW(descriptor_pack),
	ROW(descriptor_unpack),
	ROW(qp_create),
	ROW(wait_fd),
	ROW(start_connect),
	ROW(answer),
	ROW(start_listening),
	ROW(next_event),
	{ 0 },
};
