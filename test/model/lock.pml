/*
 * dapl_common/runtime/lock.[ch]: no two threads are inside, and none sleeps for ever.
 *
 * The owner's stores to `inside` have no fence, so they wait in a buffer for any time. Every other
 * access is atomic or a load, and the mutex is taken as sound: mutex.pml checks that.
 *
 * Faults: NO_BARRIER NO_SECOND_LOOK NO_WAKE
 */
#define THREADS 3
#define NOBODY THREADS

byte owner = NOBODY, entered;
bool mutex, inside[THREADS], asleep;
byte revokers[THREADS];
chan buffer[THREADS] = [2] of { bool };

inline drain(thread) {
	do
	:: nempty(buffer[thread]) -> buffer[thread]?inside[thread]
	:: empty(buffer[thread]) -> break
	od
}

inline critical_section() {
	entered++;
	assert(entered == 1);
	entered--
}

inline release_as_owner() {
	buffer[_pid]!false;
#ifndef NO_WAKE
	if
	:: revokers[_pid] -> d_step { drain(_pid); asleep = false }
	:: else
	fi
#endif
}

inline revoke(other) {
	owner = NOBODY;
	revokers[other]++;
#ifndef NO_BARRIER
	d_step { drain(other); skip };
#endif
	do
	:: inside[other] -> asleep = inside[other]; !asleep
	:: else -> break
	od;
	revokers[other]--
}

inline hold_mutex() {
	critical_section();
	if
	:: owner = _pid
	:: skip
	fi;
	mutex = false
}

inline by_mutex() {
	atomic { !mutex -> mutex = true; drain(_pid) };
	last = owner;
	if
	:: last != NOBODY && last != _pid -> revoke(last)
	:: else
	fi;
	last = 0;
	hold_mutex()
}

/* `inside` then has a value that no revoker waits on, which here is false. */
inline try_by_mutex() {
	buffer[_pid]!false;
	if
	:: atomic { !mutex -> mutex = true; drain(_pid) };
		if
		:: owner == NOBODY && !revokers[_pid] -> hold_mutex()
		:: else -> mutex = false; release_as_owner(); by_mutex()
		fi
	:: mutex -> release_as_owner(); by_mutex()
	fi
}

active [THREADS] proctype thread()
{
	byte turns, last;
	bool was_owner;

	do
	:: turns == 3 -> break
	:: turns < 3 ->
		turns++;
#ifdef NO_SECOND_LOOK
		was_owner = owner == _pid;
#endif
		buffer[_pid]!true;
		if
#ifdef NO_SECOND_LOOK
		:: was_owner -> critical_section(); release_as_owner()
#else
		:: owner == _pid -> critical_section(); release_as_owner()
#endif
		:: else -> try_by_mutex()
		fi
	od
}

active proctype memory()
{
end:	do
	:: buffer[0]?inside[0]
	:: buffer[1]?inside[1]
	:: buffer[2]?inside[2]
	od
}
