#include "tests/support/json.h"

#include <string.h>

#include "tests/support/check.h"
#include "tests/support/defer.h"

static void release(void *object)
{
	json_object_put(object);
}

json_object *json_parse(const char *text)
{
	json_tokener *tokener = json_tokener_new();

	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);

	json_object *object = json_tokener_parse_ex(tokener, text, (int)strlen(text) + 1);
	if (!object)
		fail_test("not JSON (%s):\n%s",
			  json_tokener_error_desc(json_tokener_get_error(tokener)), text);
	json_tokener_free(tokener);
	defer(release, object);
	return object;
}

json_object *json_member(json_object *object, const char *key, json_type type)
{
	json_object *member;

	if (!json_object_object_get_ex(object, key, &member) || !json_object_is_type(member, type))
		fail_test("no %s \"%s\" in %s", json_type_to_name(type), key,
			  json_object_to_json_string(object));
	return member;
}

const char *json_text(json_object *object, const char *key)
{
	return json_object_get_string(json_member(object, key, json_type_string));
}

uint64_t json_number(json_object *object, const char *key)
{
	return json_object_get_uint64(json_member(object, key, json_type_int));
}

bool json_flag(json_object *object, const char *key)
{
	return json_object_get_boolean(json_member(object, key, json_type_boolean));
}

size_t json_count(json_object *object, const char *key)
{
	return json_object_array_length(json_member(object, key, json_type_array));
}

json_object *json_item(json_object *object, const char *key, size_t index)
{
	if (index >= json_count(object, key))
		fail_test("\"%s\" has no item %zu in %s", key, index,
			  json_object_to_json_string(object));
	return json_object_array_get_idx(json_member(object, key, json_type_array), index);
}

json_object *json_find(json_object *object, const char *key, const char *member, const char *value)
{
	for (size_t i = 0; i < json_count(object, key); i++) {
		json_object *item = json_item(object, key, i);
		const char *text = json_object_get_string(json_object_object_get(item, member));

		if (text && !strcmp(text, value))
			return item;
	}
	return NULL;
}

const char *json_joined(json_object *object, const char *key)
{
	const char *list = "";

	for (size_t i = 0; i < json_count(object, key); i++)
		list = format("%s%s%s", list, i ? "," : "",
			      json_object_get_string(json_item(object, key, i)));
	return list;
}
