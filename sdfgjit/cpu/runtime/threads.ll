; The thread pool.
;
; The threads that serve one call are its team. The caller is member 0, and member t > 0 is always the same worker,
; so chunk t finds its data in the same cache call after call. Each worker has a mailbox whose state says who owns
; that chunk:
;
;   0 idle    --> 1 posted    the caller has filled in the mailbox
;   1 posted  --> 2 running   the worker won the race for the chunk
;   1 posted  --> 0 idle      the caller won it, and runs the chunk itself
;   2 running --> 0 idle      the worker is done, and will not touch the call's data again
;
; Chunks beyond the team's size are claimed from a shared counter.

; task, context, chunks, size of the team
%Job = type { ptr, ptr, i64, i64 }

; 0: state, 1: job, 2: the worker's own chunk, 3: padding; this much is the mailbox, alone in its 128 bytes.
; 4: whether the worker sleeps, 5: pthread_mutex_t, 6: pthread_cond_t, with room for those of any platform.
%Worker = type { i64, %Job, i64, [10 x i64], i64, [15 x i64], [16 x i64] }

@workers = internal global [256 x %Worker] zeroinitializer, align 128  ; by member; entry 0 is unused
@next_chunk = internal global [16 x i64] zeroinitializer, align 128    ; one counter, padded against false sharing
@pool_busy = internal global i64 0, align 128                          ; guards everything else
@pool_size = internal global i64 1                                     ; counting the caller
@pool_limit = internal global i64 256

; Call task(context, chunk) once for each chunk in [0, chunks), on at most `threads` threads.
define void @sdfgjit_parallel(ptr %task, ptr %context, i64 %chunks, i64 %threads) nounwind {
entry:
  %wanted = call i64 @llvm.smin.i64(i64 %chunks, i64 %threads)
  %several = icmp sgt i64 %wanted, 1
  br i1 %several, label %claim_pool, label %serial

claim_pool:
  %was_busy = atomicrmw xchg ptr @pool_busy, i64 1 acquire
  %claimed = icmp eq i64 %was_busy, 0
  br i1 %claimed, label %parallel, label %serial

parallel:
  %team = call i64 @grow_pool(i64 %wanted)
  %job.0 = insertvalue %Job poison, ptr %task, 0
  %job.1 = insertvalue %Job %job.0, ptr %context, 1
  %job.2 = insertvalue %Job %job.1, i64 %chunks, 2
  %job = insertvalue %Job %job.2, i64 %team, 3
  store atomic i64 %team, ptr @next_chunk monotonic, align 8
  call void @post_job(%Job %job, i64 %team)
  ; With the fence in @sleep_until_woken: either a worker sees its job, or we see that it sleeps.
  fence seq_cst
  call void @wake_team(i64 %team)
  call void @run_share(%Job %job, i64 0)
  call void @take_over_unstarted(ptr %task, ptr %context, i64 %team)
  call void @join_team(ptr %context, i64 %team)
  store atomic i64 0, ptr @pool_busy release, align 8
  ret void

serial:
  %chunk = phi i64 [ 0, %entry ], [ 0, %claim_pool ], [ %following, %run ]
  %more = icmp slt i64 %chunk, %chunks
  br i1 %more, label %run, label %done

run:
  call void %task(ptr %context, i64 %chunk)
  %following = add i64 %chunk, 1
  br label %serial

done:
  ret void
}

; The child of a fork() has none of the workers; it starts its own when it needs them.
define void @sdfgjit_threads_after_fork() nounwind {
  store i64 1, ptr @pool_size
  store i64 256, ptr @pool_limit
  store atomic i64 0, ptr @pool_busy release, align 8
  ret void
}

; Run a member's own chunk, then unclaimed ones until none is left.
define internal void @run_share(%Job %job, i64 %member) nounwind {
entry:
  %task = extractvalue %Job %job, 0
  %context = extractvalue %Job %job, 1
  %chunks = extractvalue %Job %job, 2
  %team = extractvalue %Job %job, 3
  %has_extra = icmp sgt i64 %chunks, %team
  br label %run

run:
  %chunk = phi i64 [ %member, %entry ], [ %claimed, %claim ]
  call void %task(ptr %context, i64 %chunk)
  br i1 %has_extra, label %claim, label %done

claim:
  %claimed = atomicrmw add ptr @next_chunk, i64 1 monotonic
  %exists = icmp slt i64 %claimed, %chunks
  br i1 %exists, label %run, label %done

done:
  ret void
}

; ---- The caller's side ----

define internal void @post_job(%Job %job, i64 %team) nounwind {
entry:
  br label %loop

loop:
  %member = phi i64 [ 1, %entry ], [ %following, %post ]
  %more = icmp slt i64 %member, %team
  br i1 %more, label %post, label %done

post:
  %worker = getelementptr %Worker, ptr @workers, i64 %member
  %job.field = getelementptr %Worker, ptr %worker, i64 0, i32 1
  store %Job %job, ptr %job.field
  store atomic i64 1, ptr %worker release, align 8
  %following = add i64 %member, 1
  br label %loop

done:
  ret void
}

define internal void @wake_team(i64 %team) nounwind {
entry:
  br label %loop

loop:
  %previous = phi i64 [ 0, %entry ], [ %member, %check ], [ %member, %wake ]
  %member = add i64 %previous, 1
  %more = icmp slt i64 %member, %team
  br i1 %more, label %check, label %done

check:
  %sleeping.field = getelementptr %Worker, ptr @workers, i64 %member, i32 4
  %sleeping = load atomic i64, ptr %sleeping.field monotonic, align 8
  %awake = icmp eq i64 %sleeping, 0
  br i1 %awake, label %loop, label %wake

wake:  ; Clearing the flag here spares later calls the system call while the worker is still getting up.
  %mutex = getelementptr %Worker, ptr @workers, i64 %member, i32 5
  %condition = getelementptr %Worker, ptr @workers, i64 %member, i32 6
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i64 0, ptr %sleeping.field monotonic, align 8
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_signal(ptr %condition)
  br label %loop

done:
  ret void
}

; Run the chunks of workers that are asleep or descheduled, instead of waiting for them.
define internal void @take_over_unstarted(ptr %task, ptr %context, i64 %team) nounwind {
entry:
  br label %loop

loop:
  %previous = phi i64 [ 0, %entry ], [ %member, %check ], [ %member, %race ], [ %member, %run ]
  %member = add i64 %previous, 1
  %more = icmp slt i64 %member, %team
  br i1 %more, label %check, label %done

check:  ; A plain load first, since even a failed exchange would take the cache line from the worker.
  %worker = getelementptr %Worker, ptr @workers, i64 %member
  %state = load atomic i64, ptr %worker monotonic, align 8
  %posted = icmp eq i64 %state, 1
  br i1 %posted, label %race, label %loop

race:
  %exchange = cmpxchg ptr %worker, i64 1, i64 0 monotonic monotonic
  %won = extractvalue { i64, i1 } %exchange, 1
  br i1 %won, label %run, label %loop

run:
  call void %task(ptr %context, i64 %member)
  br label %loop

done:
  ret void
}

define internal void @join_team(ptr %context, i64 %team) nounwind {
entry:
  br label %loop

loop:
  %previous = phi i64 [ 0, %entry ], [ %member, %wait ]
  %member = add i64 %previous, 1
  %more = icmp slt i64 %member, %team
  br i1 %more, label %wait, label %done

wait:
  %worker = getelementptr %Worker, ptr @workers, i64 %member
  %is_idle = call i1 @await_state(ptr %worker, i64 0, i64 20000000)
  br i1 %is_idle, label %loop, label %poll

poll:  ; The worker's chunk may be the one that never ends.
  call void @poll_for_team(ptr %context)
  br label %wait

done:
  ret void
}

; Start workers until the pool has `wanted` members, and return how many of those it has.
define internal i64 @grow_pool(i64 %wanted) nounwind {
entry:
  br label %loop

loop:
  %size = load i64, ptr @pool_size
  %limit = load i64, ptr @pool_limit
  %team = call i64 @llvm.smin.i64(i64 %wanted, i64 %limit)
  %short = icmp slt i64 %size, %team
  br i1 %short, label %start, label %done

start:
  %started = call i1 @start_worker(i64 %size)
  br i1 %started, label %count, label %give_up

count:
  %grown = add i64 %size, 1
  store i64 %grown, ptr @pool_size
  br label %loop

give_up:  ; For good, or every call would pay for failing again.
  store i64 %size, ptr @pool_limit
  br label %loop

done:
  ret i64 %team
}

define internal i1 @start_worker(i64 %member) nounwind {
  ; After a fork() the entry holds whatever the parent's worker left there.
  %worker = getelementptr %Worker, ptr @workers, i64 %member
  call ptr @memset(ptr %worker, i32 0, i64 ptrtoint (ptr getelementptr (%Worker, ptr null, i64 1) to i64))
  %member.field = getelementptr %Worker, ptr %worker, i64 0, i32 2
  %mutex = getelementptr %Worker, ptr %worker, i64 0, i32 5
  %condition = getelementptr %Worker, ptr %worker, i64 0, i32 6
  store i64 %member, ptr %member.field
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  %started = call i1 @start_thread(ptr @serve, ptr %worker)
  ret i1 %started
}

; Run life(argument) on a thread that nobody joins; false if there is none to be had.
define internal i1 @start_thread(ptr %life, ptr %argument) nounwind {
entry:
  %thread.slot = alloca ptr
  %attributes = alloca [16 x i64]
  %blocked = alloca [16 x i64]
  %saved = alloca [16 x i64]
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 8388608)

  ; The thread inherits this mask, which leaves signals to Python's threads. SIGSEGV stays open for faulthandler.
  %set_mask = load i32, ptr @SIG_SETMASK
  call i32 @sigfillset(ptr %blocked)
  call i32 @sigdelset(ptr %blocked, i32 11)
  call i32 @pthread_sigmask(i32 %set_mask, ptr %blocked, ptr %saved)
  %error = call i32 @pthread_create(ptr %thread.slot, ptr %attributes, ptr %life, ptr %argument)
  call i32 @pthread_sigmask(i32 %set_mask, ptr %saved, ptr null)

  call i32 @pthread_attr_destroy(ptr %attributes)
  %started = icmp eq i32 %error, 0
  br i1 %started, label %detach, label %done

detach:
  %thread = load ptr, ptr %thread.slot
  call i32 @pthread_detach(ptr %thread)
  br label %done

done:
  ret i1 %started
}

; ---- The worker's side ----

; A worker's life. It ends with the process.
define internal ptr @serve(ptr %worker) nounwind {
entry:
  %job.field = getelementptr %Worker, ptr %worker, i64 0, i32 1
  %member.field = getelementptr %Worker, ptr %worker, i64 0, i32 2
  %member = load i64, ptr %member.field
  br label %wait

wait:  ; 150 us bridge the serial code between the parallel loops of a program.
  %posted = call i1 @await_state(ptr %worker, i64 1, i64 150000)
  br i1 %posted, label %race, label %sleep

race:
  %exchange = cmpxchg ptr %worker, i64 1, i64 2 acquire monotonic
  %won = extractvalue { i64, i1 } %exchange, 1
  br i1 %won, label %run, label %wait

run:
  %job = load %Job, ptr %job.field
  call void @run_share(%Job %job, i64 %member)
  store atomic i64 0, ptr %worker release, align 8
  br label %wait

sleep:
  call void @sleep_until_woken(ptr %worker)
  br label %wait
}

define internal void @sleep_until_woken(ptr %worker) nounwind {
entry:
  %sleeping.field = getelementptr %Worker, ptr %worker, i64 0, i32 4
  %mutex = getelementptr %Worker, ptr %worker, i64 0, i32 5
  %condition = getelementptr %Worker, ptr %worker, i64 0, i32 6
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i64 1, ptr %sleeping.field monotonic, align 8
  fence seq_cst
  %state = load atomic i64, ptr %worker monotonic, align 8
  %posted = icmp eq i64 %state, 1
  br i1 %posted, label %done, label %sleep

sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  %sleeping = load atomic i64, ptr %sleeping.field monotonic, align 8
  %woken = icmp eq i64 %sleeping, 0
  br i1 %woken, label %done, label %sleep

done:
  store atomic i64 0, ptr %sleeping.field monotonic, align 8
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret void
}

; ---- Waiting ----

; Wait for a mailbox to reach a state; false if `patience` nanoseconds pass first. After 30 us of spinning it yields
; between looks, because the thread that it waits for may need this very CPU.
define internal i1 @await_state(ptr %worker, i64 %wanted, i64 %patience) nounwind {
entry:
  %at_once = call i1 @spin_for_state(ptr %worker, i64 %wanted, i64 64)
  br i1 %at_once, label %reached, label %start_clock

start_clock:
  %start = call i64 @sdfgjit_nanoseconds()
  br label %look

look:
  %spins = phi i64 [ 64, %start_clock ], [ 64, %keep_waiting ], [ 1, %yield ]
  %seen = call i1 @spin_for_state(ptr %worker, i64 %wanted, i64 %spins)
  br i1 %seen, label %reached, label %check_clock

check_clock:
  %now = call i64 @sdfgjit_nanoseconds()
  %waited = sub i64 %now, %start
  %expired = icmp sgt i64 %waited, %patience
  br i1 %expired, label %timed_out, label %keep_waiting

keep_waiting:
  %long = icmp sgt i64 %waited, 30000
  br i1 %long, label %yield, label %look

yield:
  call i32 @sched_yield()
  br label %look

reached:
  ret i1 true

timed_out:
  ret i1 false
}

define internal i1 @spin_for_state(ptr %worker, i64 %wanted, i64 %spins) nounwind {
entry:
  br label %look

look:
  %left = phi i64 [ %spins, %entry ], [ %fewer, %pause ]
  %state = load atomic i64, ptr %worker acquire, align 8
  %seen = icmp eq i64 %state, %wanted
  br i1 %seen, label %done, label %pause

pause:
  call void @relax()
  %fewer = sub i64 %left, 1
  %again = icmp sgt i64 %fewer, 0
  br i1 %again, label %look, label %done

done:
  ret i1 %seen
}

define i64 @sdfgjit_nanoseconds() nounwind {
  %timespec = alloca { i64, i64 }
  %clock = load i32, ptr @CLOCK_MONOTONIC
  call i32 @clock_gettime(i32 %clock, ptr %timespec)
  %time = load { i64, i64 }, ptr %timespec
  %seconds = extractvalue { i64, i64 } %time, 0
  %fraction = extractvalue { i64, i64 } %time, 1
  %whole = mul i64 %seconds, 1000000000
  %total = add i64 %whole, %fraction
  ret i64 %total
}
