/*
 * libcard.so is a model of the drivers of real cards, made from reading them. It stands between a
 * provider and libibverbs, so the software device under it still moves the data. The variable CARD
 * names the personality. This is what a case can set and observe beyond that.
 */
#ifndef TEST_CARDS_CARD_H
#define TEST_CARDS_CARD_H

#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Of every port, unless a case says otherwise; the subnet manager knows of no other. */
#define CARD_LID 5
#define CARD_PKEYS 4
#define CARD_VECTORS 8

enum roce_versions {
	ROCE_V1 = 1,
	ROCE_V2 = 2,
};

/* A field that is 0 leaves the personality's own. */
struct card_port {
	uint16_t lid;
	uint16_t pkeys[CARD_PKEYS];
	bool needs_grh;
	bool lacks_ipoib, link_local_only;
	unsigned int versions; /* enum roce_versions */
	unsigned int gaps;     /* at the start of the GID table, after its first address */
};

/* Calls that can take long on a card. */
enum card_call {
	CALL_NONE,
	CALL_CREATE_QP,
	CALL_RESOLVE, /* of a neighbour, for a QP or an address handle */
	CALL_CONNECT,
	CALL_ACCEPT,
	CALL_STOP_QP,
	CALL_FLUSH, /* is no call: the entries of stopped QPs are late */
	CALL_DESTROY_QP,
	CALL_DESTROY_CQ,
};

struct card {
	struct card_port port; /* of devices that are opened from now on */

	/* The next such call sets `holding`, and goes on when a case has cleared that. */
	_Atomic enum card_call hold;
	atomic_bool holding;
	atomic_bool holds_all; /* not only the next */

	atomic_int failing_polls; /* this many of those that find entries lose them, and fail */
	atomic_bool fails_only_datagrams; /* only those of UD queue pairs count */
	atomic_int lost_arps;		  /* this many resolutions time out */
	atomic_bool refuses_resize;
	atomic_bool changing_state; /* posts are refused, although a query still says RTS */
	atomic_bool delays_ready;   /* cma's last handshake message, until card_send_ready */

	atomic_int resizes, last_vector, held;
	atomic_int probes, probes_of_used_qps; /* empty writes */
	atomic_int vain_event_reads;
	atomic_int polls_during_flush; /* that is held, by other threads than began it */
	atomic_int lost_packets;       /* datagrams, and connections whose every packet is lost */
};

extern struct card card;

/* What `card.probes` was at this thread's last poll, when it held the provider's lock. */
int card_probes_at_last_poll(void);
void card_send_ready(void);
/* Raises an event of the port on every open device, which becomes `card.port` first. */
void card_port_event(enum ibv_event_type type);

#endif
