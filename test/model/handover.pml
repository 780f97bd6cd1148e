/*
 * dapl_common/runtime/progress.c and waiter.c, with a transport that wakes as shm does. Consumers
 * poll, sleep and leave as they like, and the timer fires at any moment. When nothing can move any
 * more, the peer's work has been done, nobody is asleep, and no timer is set.
 *
 * Faults: NO_PUSH TRUSTS_AN_ANSWER NO_UPDATE_ON_QUIT ARMS_WITHOUT_LOOKING
 */
#define CONSUMERS 2
#define NOBODY CONSUMERS
#define UNATTENDED (!polled && leader == NOBODY)

bool lock;
bool polled, asked, slept_on, listening = true, timer_set;
byte poller = NOBODY, leader = NOBODY, followers, finished;
bool joined[CONSUMERS], asleep[CONSUMERS], woken[CONSUMERS];

/* The transport. */
bool alarm = true, wake_fd, work[CONSUMERS], done[CONSUMERS];

inline take() { atomic { !lock -> lock = true } }
inline give() { lock = false }

inline serve_one(i) {
	d_step {
		done[i] = done[i] || work[i];
		woken[i] = woken[i] || (work[i] && asleep[i]);
		work[i] = false
	}
}

inline serve() { serve_one(0); serve_one(1) }

inline arm() {
	alarm = true;
#ifndef ARMS_WITHOUT_LOOKING
	serve()
#endif
}

inline transport_woken() { alarm = false; wake_fd = false; serve() }

inline arm_if_unattended() {
	if
	:: UNATTENDED -> arm()
	:: else
	fi
}

inline update() {
	listening = UNATTENDED;
	alarm = alarm && !(polled && leader == NOBODY);
	arm_if_unattended()
}

inline quit(i) {
	if
	:: joined[i] ->
		joined[i] = false;
		if
		:: leader == i -> leader = NOBODY
		:: else -> followers--
		fi;
#ifndef NO_UPDATE_ON_QUIT
		update()
#endif
	:: else
	fi
}

inline look() {
	was_polled = polled;
	poller = _pid;
	polled = true;
	if
	:: leader != NOBODY -> other = leader; quit(other); woken[other] = asleep[other]; other = 0
	:: leader == NOBODY && !was_polled -> update()
	:: else
	fi;
	asked = false;
	if
	:: was_polled
	:: skip;
#ifndef NO_PUSH
		timer_set = true
#endif
	fi;
	was_polled = false
}

inline join() {
	slept_on = slept_on && !has_wakers;
	joined[_pid] = true;
	has_wakers = !(polled && poller != _pid) && !slept_on;
	if
	:: has_wakers -> slept_on = true; leader = _pid
	:: else -> followers++
	fi;
	polled = polled && !(poller == _pid && followers);
	update()
}

inline doze() {
	asleep[_pid] = true;
	give();
	woken[_pid] || (has_wakers && wake_fd);
	readable = has_wakers && wake_fd;
	take();
	asleep[_pid] = false;
	woken[_pid] = false;
	if
	:: readable && joined[_pid] -> transport_woken()
	:: else
	fi;
	readable = false
}

inline wait() {
	take();
	do
	:: done[_pid] -> break
	:: else ->
		if
		:: !joined[_pid] -> join()
		:: else
		fi;
		if
		:: has_wakers -> arm()
		:: else
		fi;
		if
		:: !done[_pid] -> doze()
		:: else
		fi
	od;
	quit(_pid);
	slept_on = slept_on && !has_wakers;
	has_wakers = false;
	give()
}

active [CONSUMERS] proctype consumer()
{
	bool was_polled, has_wakers, readable;
	byte calls, other;

	do
	:: calls < 3 ->
		calls++;
		take();
		serve();
		if
		:: look()
		:: skip
		fi;
		give()
	:: calls < 3 && !done[_pid] -> calls++; wait()
	:: break
	od;
	calls = 0;
	finished++
}

active [CONSUMERS] proctype peer()
{
	work[_pid - CONSUMERS] = true;
	if
	:: alarm -> wake_fd = true
	:: else
	fi
}

active proctype adapter_thread()
{
end:	do
	:: atomic { timer_set -> timer_set = false };
		if
		:: polled && !asked -> asked = true; timer_set = true
		:: else ->
			take();
			if
			:: polled && asked ->
				if
				:: leader == NOBODY -> serve()
				:: else
				fi;
				polled = false;
				update()
			:: !polled -> arm_if_unattended()
			:: else ->
#ifdef TRUSTS_AN_ANSWER
				skip
#else
				timer_set = true
#endif
			fi;
			give()
		fi
	:: listening && wake_fd && !polled ->
		take();
		if
		:: UNATTENDED -> transport_woken(); arm_if_unattended()
		:: else
		fi;
		give()
	od
}

active proctype judge()
{
	timeout;
	assert(finished == CONSUMERS && done[0] && done[1] && !polled && !slept_on && alarm)
}
