/* IBV_WR_ATOMIC_WRITE, which few devices have. */
#include "tests/support/support.h"

/* Soft-RoCE has it from Linux 6.2. */
static bool device_writes_atomically(void)
{
	struct ibv_device_attr_ex attr = { 0 };

	if (driver_is("local"))
		return true;

	struct ibv_context *context = open_stock_device();
	assert_int_equal(ibv_query_device_ex(context, NULL, &attr), 0);
	assert_int_equal(ibv_close_device(context), 0);
	return attr.device_cap_flags_ex & 1ULL << 40;
}

TEST(it_writes_eight_bytes_or_is_refused_when_posted)
{
	struct pair pair = make_pair(NULL);
	struct ibv_send_wr *request = make_request(IBV_WR_ATOMIC_WRITE, &pair.a, 8, &pair.b.region);
	uint64_t value = 0x0123456789abcdef;

	/* It needs no registered memory. */
	*request->sg_list = (struct ibv_sge){ (uintptr_t)&value, sizeof(value) };
	if (!device_writes_atomically()) {
		assert_refused(rbk_post_send_list(pair.a.qp, request, NULL), EINVAL,
			       RBK_E_BAD_WORK_REQUEST, "opcode 15");
		return;
	}
	post(&pair.a, request);
	assert_int_equal(expect_success(pair.a.qp->send_cq).opcode, IBV_WC_ATOMIC_WRITE);
	assert_memory_equal(pair.b.bytes, &value, sizeof(value));

	request->sg_list->length = 4;
	assert_refused(rbk_post_send_list(pair.a.qp, request, NULL), EINVAL, RBK_E_BAD_WORK_REQUEST,
		       "exactly 8");
	request->sg_list->length = 8;
	request->wr.rdma.remote_addr += 4;
	assert_refused(rbk_post_send_list(pair.a.qp, request, NULL), EINVAL, RBK_E_BAD_WORK_REQUEST,
		       "misaligned");
}
