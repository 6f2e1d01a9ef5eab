#include "client/output/column.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <string.h>

#include "client/output/json-output.h"
#include "proto/access.h"
#include "proto/qp.h"
#include "proto/text.h"
#include "proto/wire.h"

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
	/* Only a bug in a table of columns leads here, whatever the daemon sends. */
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

static const Rbk__Usage *find_usage(const struct column *column, const ProtobufCMessage *row)
{
	static const Rbk__Usage none = RBK__USAGE__INIT;
	const Rbk__DomainInfo *domain = (const Rbk__DomainInfo *)row;

	for (size_t i = 0; i < domain->n_usage; i++)
		if (strcmp(domain->usage[i]->key, column->field) == 0)
			return domain->usage[i];
	return &none;
}

static struct value column_value(const struct column *column, const ProtobufCMessage *row)
{
	if (column->type == COLUMN_USAGE)
		return (struct value){ find_usage(column, row)->used, "" };
	if (column->type == COLUMN_GIDS)
		return (struct value){ 0, "" };
	return read_field(row, column->field ? column->field : column->name);
}

uint64_t column_number(const struct column *column, const ProtobufCMessage *row)
{
	return column_value(column, row).number;
}

static bool is_set(const ProtobufCMessage *row, const char *field)
{
	struct value value = read_field(row, field);

	return value.number || *value.text;
}

bool column_applies(const struct column *column, const ProtobufCMessage *row)
{
	return (!column->when || is_set(row, column->when)) &&
	       !(column->unless && is_set(row, column->unless));
}

const struct column *column_named(const struct column *columns, const char *name)
{
	for (const struct column *column = columns; column->name; column++)
		if (strcmp(column->name, name) == 0)
			return column;
	abort();
}

static struct size_text amount_text(const Rbk__Usage *usage, uint64_t amount)
{
	struct size_text result = { "unlimited" };

	if (amount != UINT64_MAX && usage->in_bytes)
		return size_format(amount);
	if (amount != UINT64_MAX)
		snprintf(result.text, sizeof(result.text), "%" PRIu64, amount);
	return result;
}

static void format_usage(struct cell *cell, const Rbk__Usage *usage)
{
	snprintf(cell->text, sizeof(cell->text), "%s/%s", amount_text(usage, usage->used).text,
		 amount_text(usage, usage->limit).text);
}

static void format_time(struct cell *cell, uint64_t microseconds)
{
	time_t seconds = (time_t)(microseconds / 1000000);
	struct tm local;
	char clock[32];

	if (!localtime_r(&seconds, &local) || !strftime(clock, sizeof(clock), "%FT%T", &local))
		return;

	long minutes = labs(local.tm_gmtoff) / 60;
	snprintf(cell->text, sizeof(cell->text), "%s.%03" PRIu64 "%c%02ld:%02ld", clock,
		 microseconds / 1000 % 1000, local.tm_gmtoff < 0 ? '-' : '+', minutes / 60,
		 minutes % 60);
}

struct gid_text {
	char text[INET6_ADDRSTRLEN];
};

static struct gid_text gid_text(const Rbk__Gid *gid)
{
	struct gid_text result = { "" };

	if (gid->gid.len == sizeof(union ibv_gid))
		inet_ntop(AF_INET6, gid->gid.data, result.text, sizeof(result.text));
	return result;
}

static void format_gids(struct cell *cell, const Rbk__DeviceInfo *device)
{
	for (size_t i = 0; i < device->n_gids; i++) {
		char entry[64];

		snprintf(entry, sizeof(entry), "%u=%s", device->gids[i]->index,
			 gid_text(device->gids[i]).text);
		text_append(cell->text, sizeof(cell->text), ",", entry);
	}
}

/* Only a daemon that has nothing but RC leaves it out. */
static const char *qp_type_text(uint32_t type)
{
	const struct qp_kind *kind = qp_kind(type ? type : IBV_QPT_RC);

	return kind ? kind->name : "unknown";
}

static const char *datapath_text(uint64_t datapath)
{
	const char *name = datapath_name((enum rbk_datapath)datapath);

	return name ? name : "unknown";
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

	if (!column_applies(column, row))
		return cell;
	switch (column->type) {
	case COLUMN_TIME:
		format_time(&cell, value.number);
		break;
	case COLUMN_GIDS:
		format_gids(&cell, (const Rbk__DeviceInfo *)row);
		break;
	case COLUMN_USAGE:
		format_usage(&cell, find_usage(column, row));
		break;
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
		/* It has none, or a monitor may not see it. */
		if (!value.number)
			break;
		/* fall through */
	case COLUMN_HEX64:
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
	case COLUMN_QP_TYPE:
		copy_string(cell.text, size, qp_type_text((uint32_t)value.number));
		break;
	case COLUMN_DATAPATH:
		copy_string(cell.text, size, datapath_text(value.number));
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

static const char *gid_type_name(uint32_t type)
{
	if (type == IBV_GID_TYPE_IB)
		return "IB";
	return type == IBV_GID_TYPE_ROCE_V1 ? "RoCEv1" : "RoCEv2";
}

static json_object *gids_to_json(const Rbk__DeviceInfo *device)
{
	json_object *list = json_object_new_array();

	for (size_t i = 0; i < device->n_gids; i++) {
		const Rbk__Gid *gid = device->gids[i];
		json_object *entry = json_object_new_object();

		entry = json_with(entry, "index", json_object_new_uint64(gid->index));
		entry = json_with(entry, "gid", json_object_new_string(gid_text(gid).text));
		entry = json_with(entry, "type", json_object_new_string(gid_type_name(gid->type)));
		list = json_append(list, entry);
	}
	return list;
}

static json_object *usage_to_json(const Rbk__Usage *usage)
{
	json_object *object = json_object_new_object();

	object = json_with(object, "used", json_object_new_uint64(usage->used));
	if (usage->limit == UINT64_MAX)
		return json_with_null(object, "limit");
	return json_with(object, "limit", json_object_new_uint64(usage->limit));
}

static json_object *column_to_json(const struct column *column, const ProtobufCMessage *row)
{
	uint64_t number = column_value(column, row).number;

	if (column_is_numeric(column))
		return json_object_new_uint64(number);
	if (column->type == COLUMN_GIDS)
		return gids_to_json((const Rbk__DeviceInfo *)row);
	if (column->type == COLUMN_USAGE)
		return usage_to_json(find_usage(column, row));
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
		object = column_applies(column, row)
				 ? json_with(object, column->name, column_to_json(column, row))
				 : json_with_null(object, column->name);
	return object;
}
