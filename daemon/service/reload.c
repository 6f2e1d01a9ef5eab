#include "daemon/service/reload.h"

#include "daemon/base/log.h"
#include "daemon/memory/reserve.h"
#include "daemon/requests/admin.h"
#include "daemon/server/sockets.h"
#include "daemon/service/hotplug.h"
#include "daemon/service/notify.h"
#include "daemon/tenant/admission.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/created-domain.h"

static struct config_source source;
static struct work_queue work_queue;
static struct job job;
static bool running;
static bool asked_again;
/* Those that came before the file was read, and those that came since. */
static struct list answered_by_this = LIST_INIT_STATIC(answered_by_this);
static struct list answered_by_next = LIST_INIT_STATIC(answered_by_next);

static struct config *loaded;
static unsigned int error_count;
static char first_error[512];

static void report(void *unused, const char *message)
{
	if (!error_count++)
		copy_string(first_error, sizeof(first_error), message);
	log_error("%s", message);
}

static void on_request(struct call *call)
{
	call_wait(call, &answered_by_next);
	reload_start();
}

struct config *reload_first(const struct config_source *given)
{
	admin_start(on_request);
	source = *given;
	source.report = report;
	return config_load(&source);
}

static void load(struct job *unused)
{
	error_count = 0;
	loaded = config_load(&source);
}

static int put_in_force(struct error *error)
{
	if (!loaded)
		return error_limit(
			error, RBK_E_BAD_CONFIG, "config", error_count, 0, "%s%s", first_error,
			error_count > 1 ? " (`rdmabrokerd --check-config` shows the other errors)"
					: "");
	if (created_domains_check(loaded, error) < 0 || admission_prepare(loaded, error) < 0 ||
	    sockets_configure(loaded, error) < 0) {
		admission_abandon();
		log_error("%s", error->message);
		config_free(loaded);
		return error_result(error);
	}
	admission_configure(loaded);
	reserve_review();
	hotplug_configure();
	return 0;
}

static void finish(struct job *unused)
{
	struct error error;
	bool failed = put_in_force(&error) < 0;

	if (failed)
		log_error("the configuration was not reloaded, and the old policy stays in force");
	else
		log_info("reloaded %s", source.path);
	audit(NULL, NULL, failed ? "reload-failed" : "reloaded", 0, source.path);
	running = false;
	notify_ready();
	calls_resume(&answered_by_this, failed ? &error : NULL);
	if (asked_again)
		reload_start();
}

void reload_start(void)
{
	asked_again = running;
	if (running)
		return;
	running = true;
	list_take_all(&answered_by_this, &answered_by_next);
	notify_reloading();
	job_submit(&job, &work_queue, NULL, load, finish);
}
