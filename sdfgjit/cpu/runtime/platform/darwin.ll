; What differs between operating systems: macOS.

@CLOCK_MONOTONIC = private constant i32 6
@SIG_SETMASK = private constant i32 3

; macOS has no transparent huge pages.
define internal void @advise_huge_pages(ptr %start, i64 %bytes) nounwind {
  ret void
}
