; The guard that arrays do not overlap, for programs with too many of them to compare each pair.

; The first address of an array, the one after its last, its position among the operands, and whether it is written.
%Span = type { i64, i64, i64, i64 }

; An array to compare: its place in `objects`, the bytes of an element, and whether it is written.
%Operand = type { i64, i64, i64 }

; Whether no written array overlaps another, except for the pairs in `allowed`. That is a sorted table with
; first * count + second, in both orders, for positions in `operands`. `spans` is room for `count` spans.
define i1 @sdfgjit_are_apart(ptr %objects, ptr %operands, i64 %count, ptr %allowed, i64 %allowed_count,
                             ptr %spans) nounwind {
entry:
  %pair = alloca i64
  br label %measure

measure:
  %position = phi i64 [ 0, %entry ], [ %measured, %measure ]
  call void @measure_span(ptr %objects, ptr %operands, i64 %position, ptr %spans)
  %measured = add i64 %position, 1
  %more = icmp slt i64 %measured, %count
  br i1 %more, label %measure, label %sort

sort:
  call void @qsort(ptr %spans, i64 %count, i64 32, ptr @compare_first_words)
  br label %sweep

sweep:  ; Each span is compared with the following ones that start before its end.
  %earlier = phi i64 [ 0, %sort ], [ %second, %advance ]
  %second = add i64 %earlier, 1
  %first.slot = getelementptr %Span, ptr %spans, i64 %earlier
  %first = load %Span, ptr %first.slot
  br label %scan

scan:
  %later = phi i64 [ %second, %sweep ], [ %following, %classify ], [ %following, %look_up ]
  %following = add i64 %later, 1
  %exists = icmp slt i64 %later, %count
  br i1 %exists, label %inspect, label %advance

inspect:
  %other.slot = getelementptr %Span, ptr %spans, i64 %later
  %other = load %Span, ptr %other.slot
  %end = extractvalue %Span %first, 1
  %start = extractvalue %Span %other, 0
  %overlaps = icmp ult i64 %start, %end
  br i1 %overlaps, label %classify, label %advance

classify:
  %first_written = extractvalue %Span %first, 3
  %other_written = extractvalue %Span %other, 3
  %any_written = or i64 %first_written, %other_written
  %matters = icmp ne i64 %any_written, 0
  br i1 %matters, label %look_up, label %scan

look_up:
  %row = extractvalue %Span %first, 2
  %column = extractvalue %Span %other, 2
  %row_start = mul i64 %row, %count
  %key = add i64 %row_start, %column
  store i64 %key, ptr %pair
  %found = call ptr @bsearch(ptr %pair, ptr %allowed, i64 %allowed_count, i64 8, ptr @compare_first_words)
  %is_allowed = icmp ne ptr %found, null
  br i1 %is_allowed, label %scan, label %done

advance:
  %goes_on = icmp slt i64 %second, %count
  br i1 %goes_on, label %sweep, label %done

done:
  %are_apart = phi i1 [ false, %look_up ], [ true, %advance ]
  ret i1 %are_apart
}

; An empty array gets the span from 0 to 0, which overlaps nothing.
define internal void @measure_span(ptr %objects, ptr %operands, i64 %position, ptr %spans) nounwind {
entry:
  %operand.slot = getelementptr %Operand, ptr %operands, i64 %position
  %operand = load %Operand, ptr %operand.slot
  %place = extractvalue %Operand %operand, 0
  %item_bytes = extractvalue %Operand %operand, 1
  %is_written = extractvalue %Operand %operand, 2
  %object.slot = getelementptr ptr, ptr %objects, i64 %place
  %object = load ptr, ptr %object.slot
  %array = load %Array, ptr %object
  %data = extractvalue %Array %array, 1
  %rank = extractvalue %Array %array, 2
  %shape = extractvalue %Array %array, 3
  %strides = extractvalue %Array %array, 4
  %address = ptrtoint ptr %data to i64
  %after_first = add i64 %address, %item_bytes
  br label %test

test:
  %axis = phi i32 [ 0, %entry ], [ %next, %step ]
  %low = phi i64 [ %address, %entry ], [ %lower, %step ]
  %high = phi i64 [ %after_first, %entry ], [ %higher, %step ]
  %more = icmp slt i32 %axis, %rank
  br i1 %more, label %step, label %done

step:
  %extent.slot = getelementptr i64, ptr %shape, i32 %axis
  %extent = load i64, ptr %extent.slot
  %stride.slot = getelementptr i64, ptr %strides, i32 %axis
  %stride = load i64, ptr %stride.slot
  %last = sub i64 %extent, 1
  %reach = mul i64 %last, %stride
  %down = call i64 @llvm.smin.i64(i64 %reach, i64 0)
  %up = call i64 @llvm.smax.i64(i64 %reach, i64 0)
  %lower = add i64 %low, %down
  %higher = add i64 %high, %up
  %next = add i32 %axis, 1
  %is_empty = icmp eq i64 %extent, 0
  br i1 %is_empty, label %done, label %test

done:
  %start = phi i64 [ %low, %test ], [ 0, %step ]
  %end = phi i64 [ %high, %test ], [ 0, %step ]
  %span.0 = insertvalue %Span poison, i64 %start, 0
  %span.1 = insertvalue %Span %span.0, i64 %end, 1
  %span.2 = insertvalue %Span %span.1, i64 %position, 2
  %span = insertvalue %Span %span.2, i64 %is_written, 3
  %span.slot = getelementptr %Span, ptr %spans, i64 %position
  store %Span %span, ptr %span.slot
  ret void
}

define internal i32 @compare_first_words(ptr %left, ptr %right) nounwind {
  %x = load i64, ptr %left
  %y = load i64, ptr %right
  %order = call i32 @llvm.ucmp.i32.i64(i64 %x, i64 %y)
  ret i32 %order
}
