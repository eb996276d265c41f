; Lets Python handle its signals in the middle of a long call.

declare i32 @PyErr_CheckSignals() nounwind
declare ptr @pthread_self() nounwind

@sdfgjit_main_thread = global ptr null
@signals_checked = internal global i64 0  ; when; only the main thread uses it

; How many trips a loop may make before it calls this again, which should take about a millisecond.
; `pace` is the loop's own: the last answer, and when that was given. If a handler raises, the answer is 0, and `error`
; gets a reference to the exception.
define i64 @sdfgjit_poll(ptr %pace, ptr %error) nounwind {
entry:
  %now = call i64 @sdfgjit_nanoseconds()
  %then.field = getelementptr i64, ptr %pace, i64 1
  %then = load i64, ptr %then.field
  store i64 %now, ptr %then.field
  %trips = load i64, ptr %pace
  %elapsed = sub i64 %now, %then
  %is_soon = icmp slt i64 %elapsed, 250000
  %more = shl i64 %trips, 3
  %fewer = lshr i64 %trips, 1
  %wanted = select i1 %is_soon, i64 %more, i64 %fewer
  %positive = call i64 @llvm.smax.i64(i64 %wanted, i64 1)
  %allowed = call i64 @llvm.smin.i64(i64 %positive, i64 65536)
  store i64 %allowed, ptr %pace
  %self = call ptr @pthread_self()
  %main = load ptr, ptr @sdfgjit_main_thread
  %is_main = icmp eq ptr %self, %main
  br i1 %is_main, label %look, label %go_on

look:  ; Waiting for the GIL can take milliseconds, so this is done ten times a second.
  %checked = load i64, ptr @signals_checked
  %since = sub i64 %now, %checked
  %is_due = icmp sgt i64 %since, 100000000
  br i1 %is_due, label %check, label %go_on

check:
  store i64 %now, ptr @signals_checked
  %gil = call i32 @PyGILState_Ensure()
  %outcome = call i32 @PyErr_CheckSignals()
  %raised = icmp ne i32 %outcome, 0
  br i1 %raised, label %stop, label %release

stop:
  call void @fetch_exception(ptr %error)
  br label %release

release:
  call void @PyGILState_Release(i32 %gil)
  %answer = select i1 %raised, i64 0, i64 %allowed
  ret i64 %answer

go_on:
  ret i64 %allowed
}
