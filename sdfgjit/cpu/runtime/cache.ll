; The cache of large dead buffers, whose pages are already mapped: a list through their headers, newest first.
; While it holds any, a thread called the sweeper gives those that nobody has wanted for a while back to the system.

@sdfgjit_cache_limit = global i64 0  ; in bytes, set when the runtime is loaded
@sdfgjit_cached_bytes = global i64 0
@cache_head = internal global ptr null
@cache_locked = internal global i64 0
@has_sweeper = internal global i1 false  ; guarded by the lock

@IDLE_NANOSECONDS = private constant i64 2000000000
@SWEEP_MICROSECONDS = private constant i32 200000

; Remove and return the newest buffer that fits, or null.
;
; After a miss the caller asks malloc, so as many cached bytes are freed first, and the cache does not add to peak
; memory. The last MiB is exempt: otherwise small temporaries of different sizes would evict each other for ever.
define internal ptr @cache_take(i64 %bytes) nounwind {
entry:
  %locked = call i1 @cache_lock()
  br i1 %locked, label %search, label %none

search:
  %link = phi ptr [ @cache_head, %entry ], [ %next.field, %inspect ]
  %buffer = load ptr, ptr %link
  %cached = load i64, ptr @sdfgjit_cached_bytes
  %at_end = icmp eq ptr %buffer, null
  br i1 %at_end, label %miss, label %inspect

inspect:
  %next.field = getelementptr %Header, ptr %buffer, i64 -1, i32 0
  %fits = call i1 @fits(ptr %buffer, i64 %bytes)
  br i1 %fits, label %hit, label %search

hit:
  %next = load ptr, ptr %next.field
  store ptr %next, ptr %link
  %capacity = call i64 @capacity(ptr %buffer)
  %remaining = sub i64 %cached, %capacity
  store i64 %remaining, ptr @sdfgjit_cached_bytes
  store atomic i64 0, ptr @cache_locked release, align 8
  ret ptr %buffer

miss:
  %reduced = sub i64 %cached, %bytes
  %budget = call i64 @llvm.smax.i64(i64 %reduced, i64 1048576)
  call void @cache_trim_and_unlock(i64 %budget, i64 0)
  br label %none

none:
  ret ptr null
}

define internal void @cache_put(ptr %buffer) nounwind {
entry:
  %locked = call i1 @cache_lock()
  br i1 %locked, label %push, label %free

push:
  %next.field = getelementptr %Header, ptr %buffer, i64 -1, i32 0
  %head = load ptr, ptr @cache_head
  store ptr %head, ptr %next.field
  store ptr %buffer, ptr @cache_head
  %now = call i64 @sdfgjit_nanoseconds()
  %since.field = getelementptr %Header, ptr %buffer, i64 -1, i32 6
  store i64 %now, ptr %since.field
  %is_swept = load i1, ptr @has_sweeper
  br i1 %is_swept, label %trim, label %start_sweeper

start_sweeper:
  %started = call i1 @start_thread(ptr @sweep, ptr null)
  store i1 %started, ptr @has_sweeper
  br label %trim

trim:  ; Without a sweeper nothing is kept, since it might stay for ever.
  %may_keep = load i1, ptr @has_sweeper
  %limit = load i64, ptr @sdfgjit_cache_limit
  %budget = select i1 %may_keep, i64 %limit, i64 0
  call void @cache_trim_and_unlock(i64 %budget, i64 0)
  ret void

free:
  call void @free_buffer(ptr %buffer)
  ret void
}

; Keep the newest buffers that fit in `budget` bytes, 64 at most so that searches stay short, and free the others.
; Those that entered before the time `earliest` are freed in any case.
define internal void @cache_trim_and_unlock(i64 %budget, i64 %earliest) nounwind {
entry:
  br label %walk

walk:
  %link = phi ptr [ @cache_head, %entry ], [ %next.field, %inspect ], [ %link, %evict ]
  %bytes = phi i64 [ 0, %entry ], [ %more_bytes, %inspect ], [ %bytes, %evict ]
  %count = phi i64 [ 0, %entry ], [ %more_count, %inspect ], [ %count, %evict ]
  %evicted = phi ptr [ null, %entry ], [ %evicted, %inspect ], [ %buffer, %evict ]
  %buffer = load ptr, ptr %link
  %at_end = icmp eq ptr %buffer, null
  br i1 %at_end, label %unlock, label %inspect

inspect:
  %next.field = getelementptr %Header, ptr %buffer, i64 -1, i32 0
  %capacity = call i64 @capacity(ptr %buffer)
  %more_bytes = add i64 %bytes, %capacity
  %more_count = add i64 %count, 1
  %within_budget = icmp sle i64 %more_bytes, %budget
  %within_count = icmp sle i64 %more_count, 64
  %has_room = and i1 %within_budget, %within_count
  %since.field = getelementptr %Header, ptr %buffer, i64 -1, i32 6
  %since = load i64, ptr %since.field
  %is_recent = icmp sge i64 %since, %earliest
  %keep = and i1 %has_room, %is_recent
  br i1 %keep, label %walk, label %evict

evict:
  %next = load ptr, ptr %next.field
  store ptr %next, ptr %link
  store ptr %evicted, ptr %next.field
  br label %walk

unlock:  ; Before freeing, since unmapping can take milliseconds.
  store i64 %bytes, ptr @sdfgjit_cached_bytes
  store atomic i64 0, ptr @cache_locked release, align 8
  br label %drain

drain:
  %victim = phi ptr [ %evicted, %unlock ], [ %next_victim, %free ]
  %drained = icmp eq ptr %victim, null
  br i1 %drained, label %done, label %classify

classify:
  %is_sweep = icmp ne i64 %earliest, 0
  br i1 %is_sweep, label %unmap, label %free

unmap:  ; malloc would keep the pages of a block that lies inside its heap.
  %victim_bytes = call i64 @capacity(ptr %victim)
  call void @advise(ptr %victim, i64 %victim_bytes, i32 4)  ; MADV_DONTNEED
  br label %free

free:
  %next_victim.field = getelementptr %Header, ptr %victim, i64 -1, i32 0
  %next_victim = load ptr, ptr %next_victim.field
  call void @free_buffer(ptr %victim)
  br label %drain

done:
  ret void
}

; The sweeper's life, which ends when it finds the cache empty.
define internal ptr @sweep(ptr %unused) nounwind {
entry:
  %pause = load i32, ptr @SWEEP_MICROSECONDS
  %idle = load i64, ptr @IDLE_NANOSECONDS
  br label %sleep

sleep:
  call i32 @usleep(i32 %pause)
  %locked = call i1 @cache_lock()
  br i1 %locked, label %inspect, label %sleep

inspect:
  %head = load ptr, ptr @cache_head
  %is_empty = icmp eq ptr %head, null
  br i1 %is_empty, label %done, label %trim

trim:
  %now = call i64 @sdfgjit_nanoseconds()
  %earliest = sub i64 %now, %idle
  %limit = load i64, ptr @sdfgjit_cache_limit
  call void @cache_trim_and_unlock(i64 %limit, i64 %earliest)
  br label %sleep

done:
  store i1 false, ptr @has_sweeper
  store atomic i64 0, ptr @cache_locked release, align 8
  ret ptr null
}

; False if the lock stays taken, and the caller then does without the cache. Waiting for ever could hang the child
; of a fork(), where Python frees arrays before it runs the handler below.
define internal i1 @cache_lock() nounwind {
entry:
  br label %try

try:
  %attempts = phi i64 [ 1, %entry ], [ %more_attempts, %yield ]
  %was_locked = atomicrmw xchg ptr @cache_locked, i64 1 acquire
  %locked = icmp eq i64 %was_locked, 0
  br i1 %locked, label %done, label %yield

yield:
  call i32 @sched_yield()
  %more_attempts = add i64 %attempts, 1
  %again = icmp slt i64 %attempts, 100
  br i1 %again, label %try, label %done

done:
  ret i1 %locked
}

; The child of a fork() has no sweeper, and would copy each page that it reuses, so it starts with an empty cache.
; If another thread held the lock, the list may be half updated, and is abandoned.
define void @sdfgjit_cache_after_fork() nounwind {
entry:
  store i1 false, ptr @has_sweeper
  %was_locked = atomicrmw xchg ptr @cache_locked, i64 1 acquire
  %intact = icmp eq i64 %was_locked, 0
  br i1 %intact, label %empty, label %abandon

abandon:
  store ptr null, ptr @cache_head
  br label %empty

empty:
  call void @cache_trim_and_unlock(i64 0, i64 0)
  ret void
}
