; What differs between operating systems: Linux.

@CLOCK_MONOTONIC = private constant i32 1
@SIG_SETMASK = private constant i32 2

declare i32 @getpagesize() nounwind
declare i32 @madvise(ptr, i64, i32) nounwind

; Only a hint, so failure is ignored.
define internal void @advise_huge_pages(ptr %start, i64 %bytes) nounwind {
  %page.32 = call i32 @getpagesize()
  %page = zext i32 %page.32 to i64
  %address = ptrtoint ptr %start to i64
  %into_page = urem i64 %address, %page
  %skipped = sub i64 %page, %into_page
  %first_page = getelementptr i8, ptr %start, i64 %skipped
  %length = sub i64 %bytes, %skipped
  call i32 @madvise(ptr %first_page, i64 %length, i32 14)  ; MADV_HUGEPAGE
  ret void
}
