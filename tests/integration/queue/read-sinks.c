/* A read lands in any region with local-write, and gives the peer no right to that region. */
#include "tests/support/faulty.h"
#include "tests/support/memory.h"
#include "tests/support/support.h"

/* Several of the relay's pieces, and no multiple of one. */
#define LENGTH 200001

struct scene {
	struct pair pair;
	struct rbk_descriptor source;
	struct end reader;
};

static struct scene make_scene(void)
{
	if (device_is_iwarp())
		use_faulty_daemon("reads-need-remote-write");

	struct pair pair = make_pair(RBK_OPTS(rbk_qp_opts, .access = REMOTE_ALL, .send_sge = 3));
	struct ibv_mr *source = make_region(pair.b.session, LENGTH, ACCESS_ALL);
	struct ibv_mr *sink = make_region(pair.a.session, 2ULL * LENGTH, IBV_ACCESS_LOCAL_WRITE);

	fill_pattern(source->addr, LENGTH, 1);
	return (struct scene){ pair,
			       describe(source),
			       { pair.a.session, pair.a.qp, sink, sink->addr, describe(sink) } };
}

TEST(local_write_is_enough_and_the_peer_still_cannot_write)
{
	struct scene scene = make_scene();
	struct end *reader = &scene.reader;

	assert_ok(rbk_post_read(reader->qp, 7, reader->mr, reader->bytes + 3, LENGTH, &scene.source,
				0));
	assert_ok(rbk_post_write(reader->qp, 8, scene.pair.a.mr, scene.pair.a.bytes, 8,
				 &scene.pair.b.region, 0));

	struct ibv_wc wc = expect_success(reader->qp->send_cq);
	assert_int_equal(wc.wr_id, 7);
	assert_int_equal(wc.opcode, IBV_WC_RDMA_READ);
	assert_int_equal(wc.byte_len, LENGTH);
	assert_int_equal(expect_success(reader->qp->send_cq).wr_id, 8);
	assert_pattern(reader->bytes + 3, LENGTH, 1);
	assert_true(is_zero(reader->bytes, 3) && is_zero(reader->bytes + 3 + LENGTH, LENGTH - 3));

	reader->region.rkey = reader->mr->lkey;
	assert_access_fails(IBV_WR_RDMA_WRITE, &scene.pair.b, &reader->region);
}

TEST(a_read_is_scattered)
{
	struct scene scene = make_scene();
	const struct end *reader = &scene.reader;
	struct ibv_send_wr *request = make_request(IBV_WR_RDMA_READ, reader, 0, &scene.source);
	const uint8_t *expected = make_pattern(LENGTH, 1);

	request->sg_list =
		(struct ibv_sge[]){ sge_at(&scene.pair.a, 0, 5), sge_at(reader, LENGTH, 70000),
				    sge_at(reader, 0, LENGTH - 70005) };
	request->num_sge = 3;
	post(reader, request);
	expect_success(reader->qp->send_cq);
	assert_memory_equal(scene.pair.a.bytes, expected, 5);
	assert_memory_equal(reader->bytes + LENGTH, expected + 5, 70000);
	assert_memory_equal(reader->bytes, expected + 70005, LENGTH - 70005);
}

TEST(a_read_past_the_end_of_its_sink_fails)
{
	struct scene scene = make_scene();
	struct ibv_send_wr *request =
		make_request(IBV_WR_RDMA_READ, &scene.reader, 100, &scene.source);

	request->sg_list->addr += 2 * LENGTH - 99;
	post(&scene.reader, request);
	expect_completion(scene.reader.qp->send_cq, IBV_WC_LOC_PROT_ERR);
}

TEST(the_readmes_program_and_the_doctor_work_by_iwarps_rule, NEEDS_VERBS)
{
	if (!device_is_iwarp())
		test_not_applicable("only iWARP has that rule");
	use_faulty_daemon("reads-need-remote-write");
	assert_string_equal(run_ok("first")->out, "Hello over RDMA\n");
	json_object *checks = json_parse(run("rdmabrokerctl", "doctor", "--json")->out);
	assert_string_equal(json_text(json_find(checks, "checks", "check", "loopback"), "result"),
			    "ok");
}
