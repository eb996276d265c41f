; Buffers that are about to be filled with zeros. Memory that is new from the system needs no filling, and its pages
; stay unmapped until they are used.

; Like @sdfgjit_allocate. `needs_filling` gets 0 if the buffer is known to hold only zeros, and otherwise 1.
define ptr @sdfgjit_allocate_for_zeros(ptr %old, i64 %bytes, ptr %needs_filling) nounwind {
entry:
  store i64 1, ptr %needs_filling
  %large = call i1 @is_large(i64 %bytes)
  %possible = icmp ult i64 %bytes, u0x4000000000000000
  %is_worthwhile = and i1 %large, %possible
  br i1 %is_worthwhile, label %search_cache, label %ordinary

ordinary:
  %small = call ptr @sdfgjit_allocate(ptr %old, i64 %bytes)
  ret ptr %small

search_cache:
  call void @sdfgjit_release(ptr %old)
  %capacity = call i64 @capacity_for(i64 %bytes)
  %cached = call ptr @cache_take(i64 %capacity)
  %missed = icmp eq ptr %cached, null
  br i1 %missed, label %make, label %inspect

inspect:  ; Filling mapped pages is much cheaper than their faults.
  %is_mapped = call i1 @is_mostly_mapped(ptr %cached, i64 %capacity)
  br i1 %is_mapped, label %register, label %discard

discard:
  call void @free_buffer(ptr %cached)
  br label %make

make:
  store i64 0, ptr %needs_filling
  %new = call ptr @make_large_buffer(i64 %capacity, i1 true)
  %missing = icmp eq ptr %new, null
  br i1 %missing, label %failed, label %register

register:
  %buffer = phi ptr [ %cached, %inspect ], [ %new, %make ]
  call void @register_buffer(ptr %buffer, i64 %bytes)
  ret ptr %buffer

failed:
  ret ptr null
}

; Judged by five pages. Below 4 MiB, asking would cost more than it can save, and the answer is yes.
define internal i1 @is_mostly_mapped(ptr %buffer, i64 %bytes) nounwind {
entry:
  %state = alloca i8
  %step = udiv i64 %bytes, 6
  %is_small = icmp ult i64 %bytes, 4194304
  br i1 %is_small, label %done, label %sample

sample:
  %place = phi ptr [ %buffer, %entry ], [ %next_place, %sample ]
  %left = phi i64 [ 5, %entry ], [ %fewer, %sample ]
  %mapped = phi i8 [ 0, %entry ], [ %more_mapped, %sample ]
  %next_place = getelementptr i8, ptr %place, i64 %step
  %page = call ptr @next_page(ptr %next_place)
  store i8 1, ptr %state
  call i32 @mincore(ptr %page, i64 1, ptr %state)
  %flags = load i8, ptr %state
  %is_resident = and i8 %flags, 1
  %more_mapped = add i8 %mapped, %is_resident
  %is_majority = icmp sge i8 %more_mapped, 3
  %fewer = sub i64 %left, 1
  %again = icmp sgt i64 %fewer, 0
  br i1 %again, label %sample, label %done

done:
  %answer = phi i1 [ true, %entry ], [ %is_majority, %sample ]
  ret i1 %answer
}
