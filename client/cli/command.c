#include "client/cli/command.h"

#include <stdio.h>

#include "proto/text.h"
#include "proto/wire.h"

const struct option_spec option_specs[OPTION_COUNT] = {
	[OPTION_SIZE] = { "size", "SIZE", "bytes, or a size such as 64K or 1.5GiB",
			  .type = VALUE_SIZE },
	[OPTION_LISTEN] = { "listen", "ADDR:PORT",
			    .help = "no ADDR means every address, and port 0 a free port" },
	[OPTION_ALLOW] = { "allow", "CIDR",
			   .help = "admit only peers in this network; may be repeated" },
	[OPTION_MAX_PEERS] = { "max-peers", "N",
			       "at a time (default: up to half of the free quota)",
			       .type = VALUE_INTEGER, .if_zero = "give 1 or more" },
	[OPTION_PUT_TIMEOUT] = { "put-timeout", "SECONDS",
				 "drop a put that is silent for this long (default: 30)",
				 .type = VALUE_SECONDS },
	[OPTION_QP_ACCESS] = { "qp-access", "FLAGS",
			       "what peers may do (default: the remote rights served)",
			       .type = VALUE_ACCESS },
	[OPTION_OFFSET] = { "offset", "SIZE", "where the window starts (default: 0)",
			    .type = VALUE_SIZE },
	[OPTION_LENGTH] = { "length", "SIZE", "the window's length (default: to the end)",
			    .type = VALUE_SIZE },
	[OPTION_ACCESS] = { "access", "FLAGS", "the rights to grant", .type = VALUE_ACCESS },
	[OPTION_TTL] = { "ttl", "SECONDS", "the window's lifetime (default: until stopped)",
			 .type = VALUE_SECONDS },
	[OPTION_PAGE_SIZE] = { "page-size", "2M|1G", "use huge pages of this size",
			       .type = VALUE_SIZE, .if_zero = "give 2M or 1G, or leave it out" },
	[OPTION_NUMA_NODE] = { "numa-node", "N", "take the memory from this NUMA node",
			       .type = VALUE_INTEGER },
	[OPTION_LINGER] = { "linger", "SECONDS", "delete it once nobody has held it for this long",
			    .type = VALUE_SECONDS },
	[OPTION_OWNER] = { "owner", "DOMAIN", .help = "use the region that this domain shares" },
	[OPTION_WRITABLE] = { "writable", NULL, .help = "let the domain write to it too" },
	[OPTION_ALL] = { "all", NULL, .help = "copy the whole region, not only the file in it" },
	[OPTION_FILTER] = { "filter", "COLUMN=VALUE",
			    .help = "only rows that match; VALUE may have * ? [ ]" },
	[OPTION_COLUMNS] = { "columns", "LIST",
			     .help = "or -o: these columns, +LIST to add them, or all" },
	[OPTION_NO_HEADINGS] = { "no-headings", NULL, .help = "leave out the line of headings" },
	[OPTION_OWN] = { "own", NULL,
			 .help = "only your domain, with its keys, even as a monitor" },
	[OPTION_INTERVAL] = { "interval", "SECONDS", "between two samples (default: 2)",
			      .type = VALUE_SECONDS },
	[OPTION_SAMPLES] = { "count", "N", "print this many samples, and exit",
			     .type = VALUE_INTEGER, .if_zero = "give 1 or more" },
	[OPTION_SORT] = { "sort", "COLUMN", .help = "a column's heading (default: PINNED)" },
	/* Every process outside the daemon's pid namespace has the pid 0. */
	[OPTION_PID] = { "pid", "PID", "every session of this process", .type = VALUE_INTEGER,
			 .if_zero = "give a process's id" },
	[OPTION_PRIVATE] = { "private", NULL,
			     .help = "give the program a daemon of its own, on the device local" },
	[OPTION_RUNTIME_DIR] = { "runtime-dir", "DIR",
				 "default: $" WIRE_DIR_VARIABLE ", else " WIRE_DEFAULT_DIR,
				 .global = true },
	[OPTION_DOMAIN] = { "domain", "NAME",
			    "act in it, or list only it (or $" WIRE_DOMAIN_VARIABLE ")",
			    .global = true },
	[OPTION_DEVICE] = { "device", "NAME", "use this device, or list only this one",
			    .global = true },
	[OPTION_JSON] = { "json", NULL, "print results as JSON", .global = true },
	[OPTION_HELP] = { "help", NULL, "describe the tool, or a command", .global = true },
	[OPTION_VERSION] = { "version", NULL, "print the version", .global = true },
};

unsigned int command_operand_count(const struct command *command)
{
	unsigned int count = 0;

	while (count < OPERANDS_MAX && command->operands[count])
		count++;
	return count;
}

bool command_takes(const struct command *command, enum option_id id)
{
	if (option_specs[id].global)
		return !command || !(command->refused & OPTION_BIT(id));
	return command && (command->required | command->optional) & OPTION_BIT(id);
}

struct synopsis option_synopsis(const struct option_spec *spec)
{
	struct synopsis result;

	snprintf(result.text, sizeof(result.text), "--%s", spec->name);
	if (spec->value)
		text_append(result.text, sizeof(result.text), " ", spec->value);
	return result;
}

static void add_word(struct synopsis *synopsis, const char *word, bool optional)
{
	text_append(synopsis->text, sizeof(synopsis->text), optional ? " [" : " ", word);
	if (optional)
		text_append(synopsis->text, sizeof(synopsis->text), "", "]");
}

struct synopsis command_synopsis(const struct command *command)
{
	unsigned int count = command_operand_count(command);
	struct synopsis result = { "" };

	add_word(&result, command->name, false);
	for (unsigned int i = 0; i < count; i++)
		add_word(&result, command->operands[i], i >= count - command->optional_operands);
	for (unsigned int id = 0; id < OPTION_COUNT; id++)
		if ((command->required | command->optional) & OPTION_BIT(id))
			add_word(&result, option_synopsis(&option_specs[id]).text,
				 command->optional & OPTION_BIT(id));
	if (command->takes_settings)
		add_word(&result, "[KEY=VALUE]...", false);
	if (command->runs_program)
		add_word(&result, "-- PROGRAM [ARGUMENT]...", false);
	return result;
}
