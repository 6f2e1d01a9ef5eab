/* The module, and its ways of reading numbers and raising the library's errors. */
#include "native.h"

int as_u64(PyObject *object, void *value)
{
	PyObject *index = PyNumber_Index(object);

	*(uint64_t *)value = index ? PyLong_AsUnsignedLongLong(index) : 0;
	Py_XDECREF(index);
	return !PyErr_Occurred();
}

int as_u32(PyObject *object, void *value)
{
	uint64_t wide;

	if (as_u64(object, &wide) && wide > UINT32_MAX)
		PyErr_Format(PyExc_OverflowError, "%llu does not fit in 32 bits",
			     (unsigned long long)wide);
	*(uint32_t *)value = (uint32_t)wide;
	return !PyErr_Occurred();
}

PyObject *error_new(const struct rbk_error *error)
{
	/* Copy first: a finalizer that runs meanwhile can replace the thread's last error. */
	char operation[64], field[128], message[2048];
	struct rbk_error copy = *error;

	snprintf(operation, sizeof(operation), "%s", error->operation);
	snprintf(field, sizeof(field), "%s", error->field);
	snprintf(message, sizeof(message), "%s", error->message);

	PyObject *module = PyImport_ImportModule("rdmabroker._errors");
	if (!module)
		return NULL;

	PyObject *instance =
		PyObject_CallMethod(module, "from_library", "iiiyyKKy", (int)copy.code, copy.errnum,
				    copy.retry, operation, field, (unsigned long long)copy.value,
				    (unsigned long long)copy.limit, message);
	Py_DECREF(module);
	return instance;
}

bool raise_error(const struct rbk_error *error)
{
	PyObject *instance = error_new(error);

	if (instance)
		PyErr_SetObject((PyObject *)Py_TYPE(instance), instance);
	Py_XDECREF(instance);
	return false;
}

bool raise_code(enum rbk_code code, const char *operation, const char *message)
{
	struct rbk_code_info info = RBK_INIT(rbk_code_info);

	rbk_code_query(code, &info);
	return raise_error(&(struct rbk_error){ .code = code,
						.errnum = info.errnum,
						.retry = info.retry,
						.operation = operation,
						.field = "",
						.message = message });
}

static PyObject *code_info(PyObject *module, PyObject *args)
{
	struct rbk_code_info info = RBK_INIT(rbk_code_info);
	int code;

	if (!PyArg_ParseTuple(args, "i", &code))
		return NULL;
	if (rbk_code_query((enum rbk_code)code, &info) < 0)
		Py_RETURN_NONE;
	return Py_BuildValue("sii", info.name, info.errnum, info.retry);
}

static struct PyModuleDef definition = {
	PyModuleDef_HEAD_INIT,
	.m_name = "rdmabroker._native",
	.m_size = -1,
	.m_methods = (PyMethodDef[]){ { "code_info", code_info, METH_VARARGS, NULL }, { 0 } },
};

static const struct {
	const char *name;
	long value;
} constants[] = {
#define CONSTANT(name) { #name, RBK_##name }
	CONSTANT(REGION_KEEP),		CONSTANT(REGION_READ_ONLY),
	CONSTANT(REGION_EXCLUSIVE),	CONSTANT(REGION_CREATED),
	CONSTANT(REGION_UNCLEAN),	CONSTANT(TRANSPORT_IWARP),
	CONSTANT(TRANSPORT_ROCE),	CONSTANT(TRANSPORT_INFINIBAND),
	CONSTANT(DATAPATH_DIRECT),	CONSTANT(EVENT_CONNECT_REQUEST),
	CONSTANT(EVENT_CONNECTED),	CONSTANT(EVENT_CONNECT_FAILED),
	CONSTANT(EVENT_DISCONNECTED),	CONSTANT(EVENT_QP_ERROR),
	CONSTANT(EVENT_LISTENER_ERROR), CONSTANT(EVENT_SESSION_LOST),
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
	PyObject *module = PyModule_Create(&definition);
	PyObject *mapping_type = module ? PyType_FromSpec(&mapping_spec) : NULL;

	handle_type = mapping_type ? (PyTypeObject *)PyType_FromSpec(&handle_spec) : NULL;

	bool ok = handle_type && PyModule_AddType(module, handle_type) == 0 &&
		  PyModule_AddType(module, (PyTypeObject *)mapping_type) == 0 &&
		  PyModule_AddFunctions(module, call_methods) == 0 &&
		  PyModule_AddFunctions(module, transfer_methods) == 0 &&
		  PyModule_AddFunctions(module, dlpack_methods) == 0;

	for (size_t i = 0; ok && i < sizeof(constants) / sizeof(*constants); i++)
		ok = PyModule_AddIntConstant(module, constants[i].name, constants[i].value) == 0;
	Py_XDECREF(mapping_type);
	if (!ok)
		Py_CLEAR(module);
	return module;
}
