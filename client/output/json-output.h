/*
 * Building and printing JSON. Each function takes over the values that it is given, and treats
 * NULL as a failed allocation, so only the last call of a chain needs a check.
 */
#pragma once

#include <json.h>
#include <stdio.h>

json_object *json_with(json_object *object, const char *key, json_object *value);
json_object *json_with_null(json_object *object, const char *key);
json_object *json_append(json_object *array, json_object *value);

/* Writes the value on one line, then `ending`. Returns an exit status. */
int json_write(FILE *stream, json_object *value, const char *ending);
