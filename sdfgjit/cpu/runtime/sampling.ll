; Counts and times callbacks, under the GIL. Each has the tally that its function's address selects; two may share one.
; Reading the clock would slow a short callback, so a short one that is timed stands for the next 63 too.

; The calls, their nanoseconds, and the calls to go before one is timed. sampling.py has the same layout and hash.
%Tally = type { i64, i64, i64 }

@sdfgjit_tallies = global [4096 x %Tally] zeroinitializer

define internal ptr @tallied_call(ptr %function, ptr %arguments, i64 %count) nounwind {
entry:
  %address = ptrtoint ptr %function to i64
  %aligned = lshr i64 %address, 4
  %position = and i64 %aligned, 4095
  %untimed.slot = getelementptr %Tally, ptr @sdfgjit_tallies, i64 %position, i32 2
  %untimed = load i64, ptr %untimed.slot
  %is_due = icmp eq i64 %untimed, 0
  br i1 %is_due, label %timed, label %plain

plain:
  %fewer = sub i64 %untimed, 1
  store i64 %fewer, ptr %untimed.slot
  %result = call ptr @PyObject_Vectorcall(ptr %function, ptr %arguments, i64 %count, ptr null)
  ret ptr %result

timed:
  %start = call i64 @sdfgjit_nanoseconds()
  %timed_result = call ptr @PyObject_Vectorcall(ptr %function, ptr %arguments, i64 %count, ptr null)
  %end = call i64 @sdfgjit_nanoseconds()
  %elapsed = sub i64 %end, %start
  %is_short = icmp slt i64 %elapsed, 10000
  %skipped = select i1 %is_short, i64 63, i64 0
  store i64 %skipped, ptr %untimed.slot
  %weight = add i64 %skipped, 1
  %calls.slot = getelementptr %Tally, ptr @sdfgjit_tallies, i64 %position, i32 0
  %calls = load i64, ptr %calls.slot
  %calls.new = add i64 %calls, %weight
  store i64 %calls.new, ptr %calls.slot
  %time.slot = getelementptr %Tally, ptr @sdfgjit_tallies, i64 %position, i32 1
  %time = load i64, ptr %time.slot
  %weighted = mul i64 %elapsed, %weight
  %time.new = add i64 %time, %weighted
  store i64 %time.new, ptr %time.slot
  ret ptr %timed_result
}
