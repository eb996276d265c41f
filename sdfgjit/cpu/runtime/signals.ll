; Lets Python handle its signals in the middle of a long call.

declare i32 @PyErr_CheckSignals() nounwind

@sdfgjit_main_thread = global ptr null
@signals_checked = internal global i64 0  ; when; only the main thread uses it

; Runs the handlers of pending signals. The result is a reference to the exception that one raises, or null.
define ptr @sdfgjit_poll() nounwind {
entry:
  %error = alloca ptr
  store ptr null, ptr %error
  %self = call ptr @pthread_self()
  %main = load ptr, ptr @sdfgjit_main_thread
  %is_main = icmp eq ptr %self, %main
  br i1 %is_main, label %look, label %done

look:  ; Waiting for the GIL can take milliseconds, so this is done ten times a second.
  %now = call i64 @sdfgjit_nanoseconds()
  %checked = load i64, ptr @signals_checked
  %since = sub i64 %now, %checked
  %is_due = icmp sgt i64 %since, 100000000
  br i1 %is_due, label %check, label %done

check:
  store i64 %now, ptr @signals_checked
  %gil = call i32 @PyGILState_Ensure()
  %outcome = call i32 @PyErr_CheckSignals()
  %raised = icmp ne i32 %outcome, 0
  br i1 %raised, label %fetch, label %release

fetch:
  call void @fetch_exception(ptr %error)
  br label %release

release:
  call void @PyGILState_Release(i32 %gil)
  br label %done

done:
  %exception = load ptr, ptr %error
  ret ptr %exception
}

; Polls for a caller that has only its workers to wait for. A task's context starts with the status that the tasks
; share, and the address of the outputs. Status -1 is the exception of a handler, in every program.
define internal void @poll_for_team(ptr %context) nounwind {
entry:
  %exception = call ptr @sdfgjit_poll()
  %raised = icmp ne ptr %exception, null
  br i1 %raised, label %claim, label %done

claim:
  %exchange = cmpxchg ptr %context, i64 0, i64 -1 monotonic monotonic
  %is_first = extractvalue { i64, i1 } %exchange, 1
  br i1 %is_first, label %report, label %done

report:
  %outputs.field = getelementptr ptr, ptr %context, i64 1
  %outputs = load ptr, ptr %outputs.field
  %exception.slot = getelementptr ptr, ptr %outputs, i64 1
  store ptr %exception, ptr %exception.slot
  br label %done

done:
  ret void
}
