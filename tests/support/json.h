/* Reading a program's JSON. A missing member, or one of another type, fails the test. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

/* The text must be one strictly valid value in UTF-8. */
json_object *json_parse(const char *text);

json_object *json_member(json_object *object, const char *key, json_type type);
const char *json_text(json_object *object, const char *key);
uint64_t json_number(json_object *object, const char *key);
bool json_flag(json_object *object, const char *key);

/* These take the key of an array. */
size_t json_count(json_object *object, const char *key);
json_object *json_item(json_object *object, const char *key, size_t index);
/* The item whose `member` reads as `value`, or NULL: json_find(all, "regions", "name", "a"). */
json_object *json_find(json_object *object, const char *key, const char *member, const char *value);
/* The items, with commas between them. */
const char *json_joined(json_object *object, const char *key);
