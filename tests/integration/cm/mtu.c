/* Two ports with different MTUs, at the ends of a virtual cable. */
#include "tests/integration/queue/qp-helpers.h"

#define TRANSFER_BYTES 65536

static void remove_ports(void *unused)
{
	(void)unused;
	run_ok("sh", "-ec",
	       "rdma link delete narrow; rdma link delete wide; ip link delete narrow0");
}

/* Both addresses are this machine's, so each end must accept packets from a local source. */
static void add_ports(void)
{
	static const char links[] = "link add narrow0 mtu 1500 type veth peer name wide0 mtu 4400\n"
				    "address add 198.51.100.1/24 dev narrow0\n"
				    "address add 198.51.100.2/24 dev wide0\n"
				    "link set narrow0 up\n"
				    "link set wide0 up\n";

	assert_status(run_with(.argv = LIST("ip", "-batch", "-"), .input = links), 0);
	run_ok("sh", "-ec",
	       "for port in narrow wide; do\n"
	       "echo 1 >/proc/sys/net/ipv4/conf/${port}0/accept_local\n"
	       "rdma link add $port type rxe netdev ${port}0\n"
	       "done");
	defer(remove_ports, NULL);
}

static struct end end_on(const char *device)
{
	struct rbk_session *session = open_session(.device = device);
	struct ibv_mr *mr = make_region(session, TRANSFER_BYTES, ACCESS_ALL);

	return (struct end){ session, make_qp(session, .access = REMOTE_ALL), mr, mr->addr,
			     describe(mr) };
}

static void assert_transfer(const struct end *from, const struct end *to, unsigned seed)
{
	fill_pattern(from->bytes, TRANSFER_BYTES, seed);
	post(from, make_request(IBV_WR_RDMA_WRITE, from, TRANSFER_BYTES, &to->region));
	expect_success(from->qp->send_cq);
	assert_pattern(to->bytes, TRANSFER_BYTES, seed);
}

static void assert_both_numbers_given(int result)
{
	assert_int_equal(result, -EINVAL);
	assert_contains(rbk_last_error()->message, "4096", "1024");
}

TEST(both_ends_use_the_lower_and_more_is_refused, NEEDS_VERBS | NEEDS_GUEST)
{
	require_driver("rxe");
	add_ports();
	daemon_use(start_daemon(.device = "narrow", .args = LIST("--device", "wide")));

	struct pair pair = { end_on("narrow"), end_on("wide") };
	struct rbk_endpoint narrow = endpoint_of(pair.a.qp, NULL);
	assert_int_equal(narrow.mtu, 1024);
	assert_int_equal(endpoint_of(pair.b.qp, NULL).mtu, 4096);

	assert_both_numbers_given(
		rbk_qp_endpoint(pair.a.qp, TUNING(.mtu = 4096), &(struct rbk_endpoint){ 0 }));
	endpoint_of(pair.b.qp, TUNING(.mtu = 4096));
	assert_both_numbers_given(rbk_qp_connect(pair.b.qp, &narrow));

	join_by_hand(&pair, NULL, NULL);
	assert_int_equal(qp_info(pair.a.qp).mtu, 1024);
	assert_int_equal(qp_info(pair.b.qp).mtu, 1024);
	assert_transfer(&pair.a, &pair.b, 1);
	assert_transfer(&pair.b, &pair.a, 2);
}
