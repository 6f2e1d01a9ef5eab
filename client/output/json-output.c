#include "client/output/json-output.h"

#include "client/cli/report.h"

static json_object *discard(json_object *container, json_object *value)
{
	json_object_put(container);
	json_object_put(value);
	return NULL;
}

json_object *json_with(json_object *object, const char *key, json_object *value)
{
	if (!object || !value || json_object_object_add(object, key, value) < 0)
		return discard(object, value);
	return object;
}

json_object *json_with_null(json_object *object, const char *key)
{
	if (!object || json_object_object_add(object, key, NULL) < 0)
		return discard(object, NULL);
	return object;
}

json_object *json_append(json_object *array, json_object *value)
{
	if (!array || !value || json_object_array_add(array, value) < 0)
		return discard(array, value);
	return array;
}

int json_write(FILE *stream, json_object *value, const char *ending)
{
	int style = JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
	const char *text = value ? json_object_to_json_string_ext(value, style) : NULL;
	int status = text ? 0 : fail_no_memory();

	if (text)
		fprintf(stream, "%s%s", text, ending);
	json_object_put(value);
	return status;
}
