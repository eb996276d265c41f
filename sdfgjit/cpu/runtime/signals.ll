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
  call void @sdfgjit_fetch_exception(ptr %error)
  br label %release

release:
  call void @PyGILState_Release(i32 %gil)
  br label %done

done:
  %exception = load ptr, ptr %error
  ret ptr %exception
}

; Polls, and returns the status to leave with: 0 to go on, or `status` after a handler's exception, which is put into
; `outputs`. A task passes the status that it shares with the others, and leaves as soon as one of them has set that.
define i64 @sdfgjit_poll_for(ptr %shared, ptr %outputs, i64 %status) nounwind {
entry:
  %own = alloca i64
  store i64 0, ptr %own
  %is_alone = icmp eq ptr %shared, null
  %outcome = select i1 %is_alone, ptr %own, ptr %shared
  %known = load atomic i64, ptr %outcome monotonic, align 8
  %is_over = icmp ne i64 %known, 0
  br i1 %is_over, label %follow, label %poll

poll:
  %exception = call ptr @sdfgjit_poll()
  %raised = icmp ne ptr %exception, null
  br i1 %raised, label %claim, label %follow

follow:
  ret i64 %known

claim:
  %exchange = cmpxchg ptr %outcome, i64 0, i64 %status monotonic monotonic
  %is_first = extractvalue { i64, i1 } %exchange, 1
  br i1 %is_first, label %report, label %done

report:
  %exception.slot = getelementptr ptr, ptr %outputs, i64 1
  store ptr %exception, ptr %exception.slot
  br label %done

done:
  ret i64 %status
}

; Polls for a caller that has only its workers to wait for. A task's context starts with the status that the tasks
; share, and the address of the outputs. Status -1 is the exception of a handler, in every program.
define internal void @poll_for_team(ptr %context) nounwind {
  %outputs.field = getelementptr ptr, ptr %context, i64 1
  %outputs = load ptr, ptr %outputs.field
  call i64 @sdfgjit_poll_for(ptr %context, ptr %outputs, i64 -1)
  ret void
}

; A program that keeps the GIL has a state for it, which codegen/gil.py explains.

@sdfgjit_empty_function = global ptr null  ; a Python function that does nothing

; Takes the GIL unless the state says that it is held. Returns what PyGILState_Ensure has returned.
define i64 @sdfgjit_take_gil(i64 %state) nounwind {
entry:
  %is_held = icmp ne i64 %state, 0
  br i1 %is_held, label %held, label %take

held:
  %earlier = and i64 %state, 1
  ret i64 %earlier

take:
  %gil = call i32 @PyGILState_Ensure()
  %token = zext i32 %gil to i64
  ret i64 %token
}

define void @sdfgjit_give_gil_back(i64 %state) nounwind {
entry:
  %is_held = icmp ne i64 %state, 0
  br i1 %is_held, label %release, label %done

release:
  %token = and i64 %state, 1
  %gil = trunc i64 %token to i32
  call void @PyGILState_Release(i32 %gil)
  br label %done

done:
  ret void
}

; Enters the interpreter, which then serves waiting threads and signals as it does in any loop. Merely releasing the GIL
; for a moment would let neither in. Returns 0, or `status` after an exception, which is put into `outputs`.
define i64 @sdfgjit_share_gil(ptr %outputs, i64 %status) nounwind {
  %function = load ptr, ptr @sdfgjit_empty_function
  %exception.slot = getelementptr ptr, ptr %outputs, i64 1
  %none = call ptr @sdfgjit_call(ptr %function, ptr null, i64 0, ptr %exception.slot)
  call void @Py_DecRef(ptr %none)
  %has_raised = icmp eq ptr %none, null
  %result = select i1 %has_raised, i64 %status, i64 0
  ret i64 %result
}
