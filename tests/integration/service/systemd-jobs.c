/* Domains for jobs: tied to systemd's scopes, and made by the Slurm prolog. */
#include <sys/stat.h>

#include "tests/integration/service/systemd-helpers.h"
#include "tests/support/cgroup.h"
#include "tests/support/support.h"

#define SCRIPTS "/usr/share/doc/rdmabroker/examples/slurm/"
#define SLURM_SCOPE "/system.slice/slurmstepd.scope"
#define SLUID "sEKNKTV3WPV500"

static uint64_t pinned(void)
{
	return service_status()->pinned_bytes;
}

/* Each job takes all that the host has, so the second runs only if the first has left nothing. */
TEST(a_scopes_regions_end_with_it, NEEDS_SYSTEMD)
{
	start_service(.config = "[broker]\nmax-pinned = 1M\n[default]\nmax-pinned = 4K",
		      .confined = true);
	for (int job = 0; job < 2; job++) {
		const char *script = format(
			"rdmabrokerctl domain create render cgroup=/system.slice/render%d.scope "
			"max-pinned=1M && rdmabrokerctl create data --size 1M && rdmabrokerctl "
			"regions",
			job);

		assert_contains(run_ok("systemd-run", "--scope", format("--unit=render%d", job),
				       "sh", "-c", script)
					->out,
				"render", "data");
		wait_until(pinned() == 0);
	}
}

/* With the environment that slurmd gives it: no PATH. */
static struct process *run_script(const char *name, int job, const char *variable)
{
	return run("env", "-i", format("SLURM_JOB_ID=%d", job), "SLURMD_NODENAME=node1",
		   variable ? variable : "SLURM_JOB_UID=1", format(SCRIPTS "%s", name));
}

/* As slurmstepd does. The job's own cgroup may be there already. */
static const char *make_step(const char *job)
{
	const char *path = SLURM_SCOPE;

	for (const char *const *part = LIST(job, "step_extern", "slurm"); *part; part++) {
		path = format("%s/%s", path, *part);
		if (!file_exists(format(CGROUP_MOUNT "%s", path)))
			assert_sys(mkdir(format(CGROUP_MOUNT "%s", path), 0755));
	}
	return path;
}

static void remove_job(const char *job)
{
	remove_cgroup(format(SLURM_SCOPE "/%s/step_extern/slurm", job));
	remove_cgroup(format(SLURM_SCOPE "/%s/step_extern", job));
	remove_cgroup(format(SLURM_SCOPE "/%s", job));
}

static void keep_the_whole_quota(void *job)
{
	struct rbk_session *session;
	struct ibv_mr *mr;

	enter_cgroup(make_step(job));
	become_member(OTHER_UID);
	assert_ok(rbk_open(NULL, &session));
	assert_ok(rbk_region_create(
		session, MIB, IBV_ACCESS_LOCAL_WRITE,
		RBK_OPTS(rbk_region_opts, .name = "data", .flags = RBK_REGION_KEEP), &mr));
	assert_int_equal(rbk_region_create(session, 1, IBV_ACCESS_LOCAL_WRITE, NULL, &mr), -EDQUOT);
	_exit(0);
}

static void stop_scope(void *unused)
{
	(void)unused;
	systemctl("stop", "slurmstepd.scope");
}

static void start_slurms_scope(void)
{
	process_await_output(start("systemd-run", "--scope", "--unit=slurmstepd",
				   "--property=Delegate=yes", "sh", "-c",
				   "echo started; exec sleep infinity"),
			     "started");
	defer(stop_scope, NULL);
}

TEST(slurms_prolog_gives_each_job_of_a_user_its_own_quota, NEEDS_SYSTEMD)
{
	start_service(.config = "[default]\nmax-pinned = 1M");
	assert_contains(assert_status(run_script("prolog", 1, NULL), 1)->err, "cgroup/v2");
	start_slurms_scope();

	/* PrologFlags=Contain: the prolog comes before the cgroup. */
	assert_status(run_script("prolog", 1, NULL), 0);
	run_as(0, keep_the_whole_quota, "job_1");

	/* PrologFlags=RunInJob, which a Slurm that has SLUIDs must use. */
	assert_contains(assert_status(run_script("prolog", 2, "SLURM_JOB_SLUID=" SLUID), 1)->err,
			"RunInJob");
	enter_cgroup(make_step(SLUID));
	assert_status(run_script("prolog", 2, "SLURM_JOB_SLUID=" SLUID), 0);
	enter_cgroup("/");
	run_as(0, keep_the_whole_quota, SLUID);
	assert_int_equal(pinned(), 2 * MIB);

	/* Job 2 ends as usual, and leaves its epilog nothing to do. */
	remove_job(SLUID);
	wait_until(pinned() == MIB);
	assert_string_equal(assert_status(run_script("epilog", 2, NULL), 0)->err, "");

	/* The cgroup of job 1 stays. It is requeued with no epilog, and then ends with one. */
	assert_status(run_script("prolog", 1, NULL), 0);
	run_as(0, keep_the_whole_quota, "job_1");
	assert_status(run_script("epilog", 1, NULL), 0);
	wait_until(pinned() == 0);
}
