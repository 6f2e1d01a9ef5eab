#include "lib/extended/cq-ex.h"

#include <inttypes.h>

#include "lib/queue/queues.h"

static struct cq *cq_of_ex(struct ibv_cq_ex *extended)
{
	return cq_of(ibv_cq_ex_to_cq(extended));
}

static int next_poll(struct ibv_cq_ex *extended)
{
	struct cq *cq = cq_of_ex(extended);
	int count = ibv_poll_cq(&cq->verbs, 1, &cq->current);

	if (count < 1)
		return count ? -count : ENOENT;
	extended->wr_id = cq->current.wr_id;
	extended->status = cq->current.status;
	return 0;
}

static void end_poll(struct ibv_cq_ex *extended)
{
	pthread_mutex_unlock(&cq_of_ex(extended)->current_lock);
}

static int start_poll(struct ibv_cq_ex *extended, struct ibv_poll_cq_attr *attr)
{
	struct cq *cq = cq_of_ex(extended);

	/* A child of fork() may have inherited the lock held. Polling refuses it. */
	if (!*cq->unforked)
		return next_poll(extended);
	pthread_mutex_lock(&cq->current_lock);

	int result = next_poll(extended);
	if (result)
		end_poll(extended);
	return result;
}

#define READER(type, field)                                                                        \
	static type read_##field(struct ibv_cq_ex *extended)                                       \
	{                                                                                          \
		return cq_of_ex(extended)->current.field;                                          \
	}

READER(enum ibv_wc_opcode, opcode)
READER(uint32_t, vendor_err)
READER(uint32_t, byte_len)
READER(__be32, imm_data)
READER(uint32_t, qp_num)
READER(uint32_t, src_qp)
READER(unsigned int, wc_flags)
READER(uint32_t, slid)
READER(uint8_t, sl)
READER(uint8_t, dlid_path_bits)

/* No CQ can be made with these fields. A program that reads them anyway gets zeros. */
#define ABSENT(type, field)                                                                        \
	static type read_##field(struct ibv_cq_ex *extended)                                       \
	{                                                                                          \
		return 0;                                                                          \
	}

ABSENT(uint64_t, time)
ABSENT(uint16_t, cvlan)
ABSENT(uint32_t, flow_tag)

static void read_tm_info(struct ibv_cq_ex *extended, struct ibv_wc_tm_info *info)
{
	*info = (struct ibv_wc_tm_info){ 0 };
}

static void fill_slots(struct ibv_cq_ex *cq)
{
	cq->start_poll = start_poll;
	cq->next_poll = next_poll;
	cq->end_poll = end_poll;
	cq->read_opcode = read_opcode;
	cq->read_vendor_err = read_vendor_err;
	cq->read_byte_len = read_byte_len;
	cq->read_imm_data = read_imm_data;
	cq->read_qp_num = read_qp_num;
	cq->read_src_qp = read_src_qp;
	cq->read_wc_flags = read_wc_flags;
	cq->read_slid = read_slid;
	cq->read_sl = read_sl;
	cq->read_dlid_path_bits = read_dlid_path_bits;
	cq->read_completion_ts = cq->read_completion_wallclock_ns = read_time;
	cq->read_cvlan = read_cvlan;
	cq->read_flow_tag = read_flow_tag;
	cq->read_tm_info = read_tm_info;
}

static int check_attr(const struct ibv_cq_init_attr_ex *attr, struct error *error)
{
	if (!attr)
		return api_null("cq_attr", error);

	uint64_t unknown_fields = attr->wc_flags & ~(uint64_t)IBV_WC_STANDARD_FLAGS;
	if (unknown_fields)
		return error_set(error, RBK_E_UNSUPPORTED, "wc_flags",
				 "a brokered CQ has only the fields of IBV_WC_STANDARD_FLAGS, and "
				 "no timestamps; leave out %#" PRIx64,
				 unknown_fields);
	if (attr->comp_mask & ~(uint32_t)IBV_CQ_INIT_ATTR_MASK_FLAGS)
		return error_set(error, RBK_E_UNSUPPORTED, "comp_mask",
				 "a brokered CQ takes no parent domain; "
				 "give only IBV_CQ_INIT_ATTR_MASK_FLAGS");
	if (attr->comp_mask && attr->flags & ~(uint32_t)IBV_CREATE_CQ_ATTR_SINGLE_THREADED)
		return error_set(error, RBK_E_UNSUPPORTED, "flags",
				 "a brokered CQ cannot ignore an overrun; "
				 "give only IBV_CREATE_CQ_ATTR_SINGLE_THREADED");
	return 0;
}

struct ibv_cq_ex *cq_ex_create(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	struct device *device = device_of(context);
	struct error error;
	struct ibv_cq *made;

	if (check_attr(attr, &error) < 0) {
		api_fail("ibv_create_cq_ex", &error);
		return NULL;
	}
	if (rbk_cq_create(device->session, attr->cqe,
			  RBK_OPTS(rbk_cq_opts, .device = device->info.name,
				   .cq_context = attr->cq_context, .channel = attr->channel,
				   .vector = attr->comp_vector),
			  &made) < 0)
		return NULL;

	struct cq *cq = cq_of(made);
	pthread_mutex_init(&cq->current_lock, NULL);
	fill_slots(&cq->extended);
	return &cq->extended;
}
