; What differs between operating systems: macOS.

@CLOCK_MONOTONIC = private constant i32 6
@SIG_SETMASK = private constant i32 3
@MAP_FOR_STACK = private constant i32 u0x1002  ; MAP_PRIVATE | MAP_ANON

declare ptr @pthread_get_stackaddr_np(ptr) nounwind
declare i64 @pthread_get_stacksize_np(ptr) nounwind

; macOS has no transparent huge pages.
define internal void @advise_huge_pages(ptr %start, i64 %bytes) nounwind {
  ret void
}

; The lowest address of the calling thread's own stack.
define internal ptr @thread_stack_floor() nounwind {
  %self = call ptr @pthread_self()
  %top = call ptr @pthread_get_stackaddr_np(ptr %self)
  %size = call i64 @pthread_get_stacksize_np(ptr %self)
  %down = sub i64 0, %size
  %floor = getelementptr i8, ptr %top, i64 %down
  ret ptr %floor
}
