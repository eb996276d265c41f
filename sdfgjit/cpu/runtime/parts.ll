; The way into a part of a program that has no code yet, or whose unoptimized code has spent its credit.

declare i32 @fegetenv(ptr) nounwind
declare i32 @fesetenv(ptr) nounwind

; A part's record. 0: the code to call, 1: the credit, 2: the optimized code or null,
; 3: a Python callable that provides code or credit, 4: its argument.
%Record = type { ptr, i64, ptr, ptr, ptr }

; Runs the part, once it is ready. If Python raises instead, the status is -1, and the exception is in the outputs.
define i64 @sdfgjit_enter(ptr %context, ptr %outputs, ptr %record) nounwind {
entry:
  %environment = alloca [64 x i8], align 16
  %optimized.field = getelementptr %Record, ptr %record, i64 0, i32 2
  %optimized = load atomic ptr, ptr %optimized.field acquire, align 8
  %is_optimized = icmp ne ptr %optimized, null
  br i1 %is_optimized, label %run, label %ask

ask:  ; The program's floating-point flags must not depend on whether it has compiled.
  call i32 @fegetenv(ptr %environment)
  %gil = call i32 @PyGILState_Ensure()
  %callable.field = getelementptr %Record, ptr %record, i64 0, i32 3
  %callable = load ptr, ptr %callable.field
  %argument.field = getelementptr %Record, ptr %record, i64 0, i32 4
  %result = call ptr @PyObject_Vectorcall(ptr %callable, ptr %argument.field, i64 1, ptr null)
  %raised = icmp eq ptr %result, null
  br i1 %raised, label %fetch, label %release

fetch:
  %exception.slot = getelementptr ptr, ptr %outputs, i64 1
  call void @sdfgjit_fetch_exception(ptr %exception.slot)
  br label %release

release:
  call void @Py_DecRef(ptr %result)
  call void @PyGILState_Release(i32 %gil)
  call i32 @fesetenv(ptr %environment)
  %provided = load atomic ptr, ptr %record acquire, align 8
  br i1 %raised, label %failed, label %run

run:
  %code = phi ptr [ %optimized, %entry ], [ %provided, %release ]
  %status = call i64 %code(ptr %context, ptr %outputs, ptr %record)
  ret i64 %status

failed:
  ret i64 -1
}
