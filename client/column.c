#include "client/column.h"

#include <inttypes.h>
#include <string.h>

#include "client/json-output.h"
#include "proto/access.h"
#include "proto/qp.h"
#include "proto/text.h"

struct value {
	uint64_t number;
	const char *text;
};

static const ProtobufCFieldDescriptor *find_field(const ProtobufCMessage *message, const char *path)
{
	char name[64];

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(path, "."), path);
	const ProtobufCFieldDescriptor *field =
		protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
	/* Only a mistake in a table of columns leads here, whatever the daemon sends. */
	if (!field)
		abort();
	return field;
}

static struct value read_field(const ProtobufCMessage *message, const char *path)
{
	while (message) {
		const ProtobufCFieldDescriptor *field = find_field(message, path);
		const void *member = (const char *)message + field->offset;

		switch (field->type) {
		case PROTOBUF_C_TYPE_MESSAGE:
			message = *(const ProtobufCMessage *const *)member;
			path += strlen(field->name) + strlen(".");
			break;
		case PROTOBUF_C_TYPE_STRING:
			return (struct value){ 0, *(const char *const *)member };
		case PROTOBUF_C_TYPE_UINT64:
			return (struct value){ *(const uint64_t *)member, "" };
		case PROTOBUF_C_TYPE_UINT32:
		case PROTOBUF_C_TYPE_ENUM:
		case PROTOBUF_C_TYPE_BOOL:
			return (struct value){ *(const uint32_t *)member, "" };
		default:
			abort();
		}
	}
	return (struct value){ 0, "" };
}

static struct value column_value(const struct column *column, const ProtobufCMessage *row)
{
	return read_field(row, column->field ? column->field : column->name);
}

static const char *datapath_name(uint64_t datapath)
{
	if (datapath == RBK_DATAPATH_DIRECT)
		return "direct";
	return datapath == RBK_DATAPATH_RELAY ? "relay" : "unknown";
}

static void format_seconds(struct cell *cell, uint64_t seconds)
{
	unsigned int minutes = (unsigned int)(seconds / 60 % 60);
	unsigned int hours = (unsigned int)(seconds / 3600 % 24);
	uint64_t days = seconds / 3600 / 24;
	char clock[16];

	if (days)
		snprintf(cell->text, sizeof(cell->text), "%" PRIu64 "d", days);
	snprintf(clock, sizeof(clock), "%02u:%02u:%02u", hours, minutes,
		 (unsigned int)(seconds % 60));
	text_append(cell->text, sizeof(cell->text), " ", clock);
}

struct cell column_text(const struct column *column, const ProtobufCMessage *row)
{
	struct value value = column_value(column, row);
	struct cell cell = { "" };
	size_t size = sizeof(cell.text);

	switch (column->type) {
	case COLUMN_TEXT:
		text_escape(cell.text, size, value.text);
		break;
	case COLUMN_NUMBER:
		snprintf(cell.text, size, "%" PRIu64, value.number);
		break;
	case COLUMN_SIZE:
		copy_string(cell.text, size, size_format(value.number).text);
		break;
	case COLUMN_SECONDS:
		format_seconds(&cell, value.number);
		break;
	case COLUMN_KEY:
	case COLUMN_ADDRESS:
		snprintf(cell.text, size, "0x%" PRIx64, value.number);
		break;
	case COLUMN_BOOLEAN:
		copy_string(cell.text, size, value.number ? "yes" : "no");
		break;
	case COLUMN_ACCESS:
		copy_string(cell.text, size, access_format((uint32_t)value.number).text);
		break;
	case COLUMN_QP_STATE:
		copy_string(cell.text, size, qp_state_name((uint32_t)value.number));
		break;
	case COLUMN_DATAPATH:
		copy_string(cell.text, size, datapath_name(value.number));
		break;
	}
	return cell;
}

bool column_is_numeric(const struct column *column)
{
	return column->type == COLUMN_NUMBER || column->type == COLUMN_SIZE ||
	       column->type == COLUMN_SECONDS || column->type == COLUMN_KEY;
}

static json_object *access_to_json(uint64_t access)
{
	json_object *names = json_object_new_array();

	for (const struct access_flag *flag = access_flags; flag->bit; flag++)
		if (access & flag->bit)
			names = json_append(names, json_object_new_string(flag->name));
	return names;
}

static json_object *column_to_json(const struct column *column, const ProtobufCMessage *row)
{
	uint64_t number = column_value(column, row).number;

	if (column_is_numeric(column))
		return json_object_new_uint64(number);
	if (column->type == COLUMN_BOOLEAN)
		return json_object_new_boolean(number != 0);
	if (column->type == COLUMN_ACCESS)
		return access_to_json(number);
	return json_object_new_string(column_text(column, row).text);
}

json_object *columns_to_json(const struct column *columns, const ProtobufCMessage *row)
{
	json_object *object = json_object_new_object();

	for (const struct column *column = columns; column->name; column++)
		object = json_with(object, column->name, column_to_json(column, row));
	return object;
}
