/* What the path of a process's cgroup says of it. */
#include "daemon/cgroup/names.h"
#include "tests/runner/test.h"

#define UID "0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0ff"
#define SLICE_UID "0f1e2d3c_4b5a_4978_8695_a4b3c2d1e0ff"
#define OTHER_UID "11111111-2222-4333-8444-555555555555"
#define HASH "0123456789abcdef0123456789abcdef"

TEST(a_pod_is_found_under_both_drivers_and_in_every_class)
{
	/* kubepods, the pod's cgroup, what is below it, and its UID. */
	static const char *const cases[][4] = {
		{ "", "/kubepods/pod" UID, "/c0ffee", UID },
		{ "", "/kubepods/burstable/pod" UID, "", UID },
		{ "", "/kubepods/besteffort/pod" HASH, "/c0ffee", HASH },
		{ "", "/kubepods/pod" UID, "/c0ffee/kubepods/pod" OTHER_UID, UID },
		{ "", "/kubepods.slice/kubepods-pod" SLICE_UID ".slice", "/crio-c0ffee.scope",
		  UID },
		{ "",
		  "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" SLICE_UID
		  ".slice",
		  "/cri-containerd-c0ffee.scope/init.scope", UID },
		{ "",
		  "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod" HASH ".slice",
		  "/docker-c0ffee.scope", HASH },
		{ "/node/kubepods", "/node/kubepods/burstable/pod" UID, "/c0ffee", UID },
		{ "/k.slice/k-kubepods.slice",
		  "/k.slice/k-kubepods.slice/k-kubepods-pod" SLICE_UID ".slice", "/c.scope", UID },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct pod pod;
		char path[512];

		snprintf(path, sizeof(path), "%s%s", cases[i][1], cases[i][2]);
		assert_true(cgroup_pod(path, cases[i][0], &pod));
		assert_string_equal(pod.cgroup, cases[i][1]);
		assert_string_equal(pod.uid, cases[i][3]);
	}
}

TEST(a_cgroup_that_is_only_named_like_a_pod_is_none)
{
	static const char *const paths[] = {
		NULL,
		"/",
		"/kubepods",
		"/kubepods/burstable",
		"/kubepods/pod",
		"/kubepods/pod1234",
		"/kubepods/pod" UID "0",
		"/kubepods/pod" UID ".x",
		"/kubepods/other/pod" UID,
		"/kubepods2/pod" UID,
		"/docker/c0ffee/kubepods/pod" UID,
		"/kubepods.slice/kubepods-pod" SLICE_UID ".scope",
		"/kubepods.slice/kubepods-burstable.slice/kubepods-besteffort-pod" SLICE_UID
		".slice",
		"/user.slice/user-7.slice/user@7.service/kubepods.slice/kubepods-pod" HASH ".slice",
	};
	struct pod pod;

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		if (cgroup_pod(paths[i], "", &pod))
			fail_msg("%s passed for a pod", paths[i]);
	assert_false(cgroup_pod("/kubepods/pod" UID, "/node/kubepods", &pod));
}

TEST(an_origin_is_a_pod_a_job_or_a_unit)
{
	static const char *const cases[][2] = {
		{ NULL, "" },
		{ "/", "" },
		{ "/docker/c0ffee/sshd.service", "" },
		{ "/init.scope", "unit:init.scope" },
		{ "/system.slice/a.service/b.service", "unit:a.service" },
		{ "/system.slice/a\033[2J.service", "unit:a\\x1b[2J.service" },
		{ "/user.slice/user-7.slice/session-3.scope", "unit:session-3.scope" },
		{ "/user.slice/user-7.slice/user@7.service/app.slice/b.service",
		  "unit:user@7.service/b.service" },
		{ "/system.slice/slurmstepd.scope/job_42/step_0/user/task_0", "job:42" },
		{ "/system.slice/n1_slurmstepd.scope/sEKNKTV3WPV500/step_0", "job:sEKNKTV3WPV500" },
		{ "/system.slice/slurmstepd.scope/system", "unit:slurmstepd.scope" },
		{ "/system.slice/slurmstepd.scope", "unit:slurmstepd.scope" },
		{ "/user.slice/user@7.service/slurmstepd.scope/job_42",
		  "unit:user@7.service/slurmstepd.scope" },
		{ "/kubepods.slice/kubepods-pod" SLICE_UID ".slice/crio-c0ffee.scope", "pod:" UID },
	};
	char origin[ORIGIN_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cgroup_origin(cases[i][0], "", origin);
		assert_string_equal(origin, cases[i][1]);
	}
}
