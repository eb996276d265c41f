; What differs between operating systems: Linux.

@CLOCK_MONOTONIC = private constant i32 1
@SIG_SETMASK = private constant i32 2
@MAP_FOR_STACK = private constant i32 u0x24022  ; MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK

declare i32 @pthread_getattr_np(ptr, ptr) nounwind
declare i32 @pthread_attr_getstack(ptr, ptr, ptr) nounwind

define internal void @advise_huge_pages(ptr %start, i64 %bytes) nounwind {
  call void @advise(ptr %start, i64 %bytes, i32 14)  ; MADV_HUGEPAGE
  ret void
}

; The lowest address of the calling thread's own stack, or null if that is unknown.
define internal ptr @thread_stack_floor() nounwind {
entry:
  %attributes = alloca [16 x i64]
  %floor.slot = alloca ptr
  %size.slot = alloca i64
  %self = call ptr @pthread_self()
  %error = call i32 @pthread_getattr_np(ptr %self, ptr %attributes)
  %is_known = icmp eq i32 %error, 0
  br i1 %is_known, label %known, label %unknown

known:
  call i32 @pthread_attr_getstack(ptr %attributes, ptr %floor.slot, ptr %size.slot)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %floor = load ptr, ptr %floor.slot
  ret ptr %floor

unknown:
  ret ptr null
}
