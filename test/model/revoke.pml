/*
 * providers/shm/late.c and target.c: each request is done once and in order, by the target or by
 * its initiator. Two writes and a send are posted, and the oldest write may be taken back at any time.
 *
 * Faults: NO_SECOND_LOOK IGNORES_TAKING IGNORES_ACKED KEEPS_LATER_STAMPS
 */
#define REQUESTS 3
#define WRITES 2

mtype = { none, firm, revocable };
mtype stamp[REQUESTS + 1] = none;
byte request[REQUESTS], acked, done;
bool taking;

inline perform(which) {
	d_step {
		assert(which == done);
		done++
	}
}

inline publish() {
	request[written] = next;
	stamp[written] = (next < WRITES -> revocable : firm);
	written++;
	next++
}

active proctype initiator()
{
	byte written, next, reaped, head;
	bool too_late;

	do
	:: next < REQUESTS -> publish()
	:: atomic { acked != reaped -> head = head + acked - reaped; reaped = acked }
	:: atomic { reaped != written && stamp[reaped] == revocable -> stamp[reaped] = none };
		too_late = false;
#ifndef IGNORES_TAKING
		too_late = taking;
#endif
#ifndef IGNORES_ACKED
		too_late = too_late || acked != reaped;
#endif
		if
		:: too_late -> stamp[reaped] = revocable
		:: else ->
			do
			:: written == reaped -> break
			:: else ->
				written--;
#ifndef KEEPS_LATER_STAMPS
				stamp[written] = none
#endif
			od;
			/* The direct way may fail, and then the request goes into the ring again. */
			if
			:: perform(head); head++
			:: skip
			fi;
			next = head
		fi
	:: head == REQUESTS -> break
	od;
	assert(done == REQUESTS)
}

active proctype target()
{
	byte received;
	mtype seen;

end:	do
	:: atomic { stamp[received] != none -> seen = stamp[received] };
		do
		:: seen == revocable && !taking ->
			taking = true;
#ifndef NO_SECOND_LOOK
			seen = stamp[received]
#endif
		:: seen == firm || (seen == revocable && taking) ->
			perform(request[received]);
			received++;
			if
			:: seen = stamp[received]
			:: break
			fi
		:: seen == none -> break
		od;
		acked = received;
		taking = false
	od
}
