; Further stack for a thread that has too little left. A segment is a mapping whose lowest bytes are a guard.

declare ptr @llvm.stacksave.p0()
declare void @llvm.stackrestore.p0(ptr)
declare ptr @PyGILState_GetThisThreadState() nounwind

; From Python 3.14 on, the interpreter compares addresses with the bounds of its stack. These tell it of other bounds.
@sdfgjit_set_python_stack = global ptr null
@sdfgjit_reset_python_stack = global ptr null

; Thread-specific keys for the stack in use: its lowest usable address, and its size if it is a segment, or else 0.
@floor_key = internal global i64 0
@segment_size_key = internal global i64 0

; One idle segment of the usual size, so that calls which keep crossing a stack's end need no system calls.
@spare_segment = internal global ptr null
@USUAL_SEGMENT_BYTES = private constant i64 8388608
@GUARD_BYTES = private constant i64 65536

define void @sdfgjit_prepare_stacks() nounwind {
  call i32 @pthread_key_create(ptr @floor_key, ptr null)
  call i32 @pthread_key_create(ptr @segment_size_key, ptr null)
  ret void
}

; The lowest usable address of the stack in use.
define ptr @sdfgjit_stack_floor() nounwind {
entry:
  %key = load i64, ptr @floor_key
  %known = call ptr @pthread_getspecific(i64 %key)
  %is_new = icmp eq ptr %known, null
  br i1 %is_new, label %ask, label %done

ask:  ; If the system cannot tell, there counts as being no room at all.
  %told = call ptr @thread_stack_floor()
  %is_unknown = icmp eq ptr %told, null
  %found = select i1 %is_unknown, ptr inttoptr (i64 u0x4000000000000000 to ptr), ptr %told
  call i32 @pthread_setspecific(i64 %key, ptr %found)
  br label %done

done:
  %floor = phi ptr [ %known, %entry ], [ %found, %ask ]
  ret ptr %floor
}

; The result of function(first, second), which gets at least `bytes` of stack; or `failure` if there is no such memory.
define i64 @sdfgjit_with_stack(ptr %function, ptr %first, ptr %second, i64 %bytes, i64 %failure) nounwind {
entry:
  %floor = call ptr @sdfgjit_stack_floor()
  %needed = getelementptr i8, ptr %floor, i64 %bytes
  %here = call ptr @llvm.stacksave.p0()
  %has_room = icmp ugt ptr %here, %needed
  br i1 %has_room, label %in_place, label %elsewhere

in_place:
  %result = call i64 %function(ptr %first, ptr %second)
  ret i64 %result

elsewhere:
  %other = call i64 @on_segment(ptr %function, ptr %first, ptr %second, i64 %bytes, i64 %failure)
  ret i64 %other
}

; Likewise, but always on a new segment. It has twice the bytes, so that a recursion gets somewhere before the next.
define internal i64 @on_segment(ptr %function, ptr %first, ptr %second, i64 %bytes, i64 %failure) nounwind {
entry:
  %usual = load i64, ptr @USUAL_SEGMENT_BYTES
  %guard = load i64, ptr @GUARD_BYTES
  %doubled = shl i64 %bytes, 1
  %aligned = and i64 %doubled, -65536
  %size = call i64 @llvm.smax.i64(i64 %aligned, i64 %usual)
  %segment = call ptr @take_segment(i64 %size)
  %missing = icmp eq ptr %segment, null
  br i1 %missing, label %failed, label %run

run:
  %outer_floor = call ptr @sdfgjit_stack_floor()
  %key = load i64, ptr @segment_size_key
  %outer_word = call ptr @pthread_getspecific(i64 %key)
  %outer_size = ptrtoint ptr %outer_word to i64
  %floor = getelementptr i8, ptr %segment, i64 %guard
  %top = getelementptr i8, ptr %segment, i64 %size
  call void @note_stack(ptr %floor, i64 %size)
  %result = call i64 @call_at(ptr %top, ptr %function, ptr %first, ptr %second, i64 1)
  call void @note_stack(ptr %outer_floor, i64 %outer_size)
  call void @drop_segment(ptr %segment, i64 %size)
  ret i64 %result

failed:
  ret i64 %failure
}

; The allocation of a size that LLVM does not know makes it address this frame by the frame pointer, which stays.
define internal i64 @call_at(ptr %top, ptr %function, ptr %first, ptr %second, i64 %one) nounwind noinline {
  %anchor = alloca i8, i64 %one
  store volatile i8 0, ptr %anchor
  %outer = call ptr @llvm.stacksave.p0()
  call void @llvm.stackrestore.p0(ptr %top)
  %result = call i64 %function(ptr %first, ptr %second)
  call void @llvm.stackrestore.p0(ptr %outer)
  ret i64 %result
}

define internal void @note_stack(ptr %floor, i64 %segment_size) nounwind {
entry:
  %floor_key = load i64, ptr @floor_key
  call i32 @pthread_setspecific(i64 %floor_key, ptr %floor)
  %size_key = load i64, ptr @segment_size_key
  %size_word = inttoptr i64 %segment_size to ptr
  call i32 @pthread_setspecific(i64 %size_key, ptr %size_word)
  %set = load ptr, ptr @sdfgjit_set_python_stack
  %python_cares = icmp ne ptr %set, null
  br i1 %python_cares, label %find_thread, label %done

find_thread:
  %thread = call ptr @PyGILState_GetThisThreadState()
  %is_foreign = icmp eq ptr %thread, null
  br i1 %is_foreign, label %done, label %tell

tell:
  %is_own_stack = icmp eq i64 %segment_size, 0
  br i1 %is_own_stack, label %own_stack, label %segment

own_stack:
  %reset = load ptr, ptr @sdfgjit_reset_python_stack
  call void %reset(ptr %thread)
  br label %done

segment:
  %guard = load i64, ptr @GUARD_BYTES
  %usable = sub i64 %segment_size, %guard
  call i32 %set(ptr %thread, ptr %floor, i64 %usable)
  br label %done

done:
  ret void
}

; A segment, or null.
define internal ptr @take_segment(i64 %size) nounwind {
entry:
  %usual = load i64, ptr @USUAL_SEGMENT_BYTES
  %is_usual = icmp eq i64 %size, %usual
  br i1 %is_usual, label %reuse, label %map

reuse:
  %spare = atomicrmw xchg ptr @spare_segment, ptr null acquire
  %has_spare = icmp ne ptr %spare, null
  br i1 %has_spare, label %done, label %map

map:
  %flags = load i32, ptr @MAP_FOR_STACK
  %new = call ptr @mmap(ptr null, i64 %size, i32 3, i32 %flags, i32 -1, i64 0)  ; PROT_READ | PROT_WRITE
  %failed = icmp eq ptr %new, inttoptr (i64 -1 to ptr)
  br i1 %failed, label %done, label %protect

protect:
  %guard = load i64, ptr @GUARD_BYTES
  call i32 @mprotect(ptr %new, i64 %guard, i32 0)
  br label %done

done:
  %segment = phi ptr [ %spare, %reuse ], [ null, %map ], [ %new, %protect ]
  ret ptr %segment
}

define internal void @drop_segment(ptr %segment, i64 %size) nounwind {
entry:
  %usual = load i64, ptr @USUAL_SEGMENT_BYTES
  %is_usual = icmp eq i64 %size, %usual
  br i1 %is_usual, label %keep, label %unmap

keep:
  %exchange = cmpxchg ptr @spare_segment, ptr null, ptr %segment release monotonic
  %is_kept = extractvalue { ptr, i1 } %exchange, 1
  br i1 %is_kept, label %done, label %unmap

unmap:
  call i32 @munmap(ptr %segment, i64 %size)
  br label %done

done:
  ret void
}
