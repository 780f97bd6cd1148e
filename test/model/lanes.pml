/*
 * dapl_common/object/group.c, memory/keys.c and memory/rmr.c together. Two threads work on two
 * endpoints, with a region and with a window of the first endpoint, which its peer can invalidate.
 * Meanwhile others move the endpoints between lanes, and free the region and the window.
 *
 * No two threads are in an endpoint, nothing is touched once it is gone, the window is unbound
 * once, and there is no deadlock.
 *
 * Faults: NO_SECOND_LOOK WINDOW_STAYS_BEHIND FREE_SKIPS_LANES UNBIND_HOLDS_NOTHING SAME_EPOCHS
 */
#define REGION 0
#define WINDOW 1
#define NOBODY 9

byte adapter = NOBODY, holder[2] = NOBODY;
byte lane_of[2], users[2]; /* by endpoint */

/* By key. What is done under keys_mutex is one step. */
bool published[2] = true, gone[2];
byte lanes[2];
bool known[4]; /* by lane and key */
byte epoch[2] = { 0, 1 };
byte last_epoch = 1, unbinds;
byte posted_epoch = NOBODY; /* of a request with the region, queued on the second endpoint */

inline hold(lane) { atomic { holder[lane] == NOBODY || holder[lane] == _pid -> holder[lane] = _pid } }
inline lock_adapter() { atomic { adapter == NOBODY -> adapter = _pid } }

inline unlock_all() {
	d_step {
		holder[0] = (holder[0] == _pid -> NOBODY : holder[0]);
		holder[1] = (holder[1] == _pid -> NOBODY : holder[1]);
		adapter = (adapter == _pid -> NOBODY : adapter)
	}
}

inline drop(lane, key) {
	d_step {
		assert(holder[lane] == _pid);
		known[2 * lane + key] = false;
#ifdef SAME_EPOCHS
		epoch[lane]++
#else
		last_epoch++;
		epoch[lane] = last_epoch
#endif
	}
}

inline drop_if_used(lane, key) {
	if
	:: used & (1 << lane) ->
		/* On the data path lane_hold() does nothing. */
		if
		:: adapter == _pid -> hold(lane)
		:: else
		fi;
		drop(lane, key)
	:: else
	fi
}

inline withdraw(key) {
	d_step { published[key] = false; used = lanes[key]; lanes[key] = 0 };
#ifndef FREE_SKIPS_LANES
	drop_if_used(0, key);
	drop_if_used(1, key);
#endif
	d_step { used = 0; gone[key] = true }
}

inline unbind() {
	if
	:: !gone[WINDOW] -> unbinds++; assert(unbinds == 1); withdraw(WINDOW)
	:: else
	fi
}

inline find(lane, key) {
	d_step {
		if
		:: !known[2 * lane + key] && published[key] ->
			known[2 * lane + key] = true;
			lanes[key] = lanes[key] | 1 << lane
		:: else
		fi;
		found = known[2 * lane + key]
	}
}

inline touch_if_found(key) {
	if
	:: found -> assert(!gone[key])
	:: else
	fi
}

inline enter(endpoint) {
	do
	:: lane = lane_of[endpoint];
		hold(lane);
		if
#ifdef NO_SECOND_LOOK
		:: break
#else
		:: lane == lane_of[endpoint] -> break
		:: else -> unlock_all()
#endif
		fi
	od;
	atomic { users[endpoint]++; assert(users[endpoint] == 1 && lane == lane_of[endpoint]) }
}

active [2] proctype data_path()
{
	byte lane, used, calls;
	bool found;

	do
	:: calls == 2 -> break
	:: calls < 2 ->
		calls++;
		enter(_pid);
		if
		:: _pid == 0 -> find(lane, REGION); touch_if_found(REGION)
		:: _pid == 0 -> find(lane, WINDOW); touch_if_found(WINDOW)
		:: _pid == 0 ->
			find(lane, WINDOW);
			if
			:: found -> unbind()
			:: else
			fi
		:: _pid == 1 && posted_epoch == epoch[lane] -> assert(!gone[REGION])
		:: _pid == 1 && posted_epoch != epoch[lane] ->
			find(lane, REGION);
			touch_if_found(REGION);
			posted_epoch = (found -> epoch[lane] : posted_epoch)
		fi;
		d_step { users[_pid]--; found = false; lane = 0 };
		unlock_all()
	od
}

inline move(endpoint) {
	from = lane_of[endpoint];
	hold(1 - from);
	hold(from);
	assert(!users[endpoint]);
	lane_of[endpoint] = 1 - from;
#ifndef WINDOW_STAYS_BEHIND
	if
	:: endpoint == 0 && !gone[WINDOW] -> lanes[WINDOW] = lanes[WINDOW] & ~(1 << from); drop(from, WINDOW)
	:: else
	fi
#endif
}

active proctype mover()
{
	byte moves, from;

	do
	:: moves < 3 ->
		moves++;
		lock_adapter();
		if
		:: move(0)
		:: move(1)
		fi;
		from = 0;
		unlock_all()
	:: break
	od
}

active [2] proctype freer()
{
	byte used;

	lock_adapter();
	if
	:: _pid % 2 -> withdraw(REGION)
	:: else ->
#ifndef UNBIND_HOLDS_NOTHING
		if
		:: !gone[WINDOW] -> hold(lane_of[0])
		:: else
		fi;
#endif
		unbind()
	fi;
	unlock_all()
}
