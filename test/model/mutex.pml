/*
 * dapl_common/runtime/fair_mutex.c: no two threads are inside, and none sleeps for ever. A waiter
 * may find itself overdue whenever it is awake.
 *
 * Faults: NO_WAKE SLEEPS_UNANNOUNCED
 */
#define THREADS 3

mtype = { FREE, HELD, CONTENDED, RESERVED };
mtype state = FREE;
byte overdue, entered;
bool asleep[THREADS];

#ifdef SLEEPS_UNANNOUNCED
#define SLEEPS_ON HELD
#else
#define SLEEPS_ON CONTENDED
#endif

inline wake_one() {
	atomic {
		if
		:: asleep[0] -> asleep[0] = false
		:: asleep[1] -> asleep[1] = false
		:: asleep[2] -> asleep[2] = false
		:: else
		fi
	}
}

inline wait() {
	do
	:: seen = state;
		if
		:: seen == FREE || (seen == RESERVED && late) ->
			if
			:: atomic { state == seen -> state = CONTENDED }; break
			:: state != seen
			fi
		:: seen != FREE && !late -> late = true; overdue++
		:: seen == HELD -> state = (state == HELD -> CONTENDED : state)
		:: seen == CONTENDED || seen == SLEEPS_ON || (seen == RESERVED && !late) ->
			asleep[_pid] = state == seen;
			!asleep[_pid]
		fi
	od;
	atomic { overdue = overdue - late; late = false; seen = 0 }
}

inline unlock() {
	if
	:: overdue ->
		state = RESERVED;
#ifndef NO_WAKE
		d_step { asleep[0] = false; asleep[1] = false; asleep[2] = false }
#endif
	:: else ->
		atomic { seen = state; state = FREE };
		if
		:: seen == CONTENDED -> wake_one()
		:: else
		fi
	fi
}

active [THREADS] proctype thread()
{
	mtype seen;
	bool late;
	byte turns;

	do
	:: turns == 2 -> break
	:: turns < 2 ->
		turns++;
		if
		:: atomic { state == FREE -> state = HELD }
		:: state != FREE -> wait()
		fi;
		entered++;
		assert(entered == 1);
		entered--;
		unlock()
	od
}
