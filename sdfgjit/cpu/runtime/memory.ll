; Reference-counted buffers.
;
; A buffer is known by its data pointer, which is 64-byte aligned and directly follows its header. Any thread may
; call these functions, but counts are not atomic: two threads must not retain or release one buffer at once.
; Pointer values below 65536 are null or tags, and stand for no buffer. Odd ones stand for objects; see objects.ll.

; 0: next buffer in the cache, 1: the block from malloc, 2: capacity, 3: size last requested, 4: reference count,
; 5: the Python object that it keeps alive, if any (see objects.ll), 6: when it entered the cache
%Header = type { ptr, ptr, i64, i64, i64, ptr, i64 }

; The number of live buffers is the sum of these. It is spread over cache lines so that threads do not contend for it.
@sdfgjit_live_counts = global [64 x [8 x i64]] zeroinitializer, align 64

@large_blocks_made = internal global i64 0

; A size times an extent, or the largest integer if that is more. A negative extent counts as 0.
define i64 @sdfgjit_size_times(i64 %size, i64 %extent) nounwind {
  %is_negative = icmp slt i64 %extent, 0
  %count = select i1 %is_negative, i64 0, i64 %extent
  %both = call { i64, i1 } @llvm.smul.with.overflow.i64(i64 %size, i64 %count)
  %product = extractvalue { i64, i1 } %both, 0
  %overflows = extractvalue { i64, i1 } %both, 1
  %result = select i1 %overflows, i64 u0x7FFFFFFFFFFFFFFF, i64 %product
  ret i64 %result
}

; Replace `old` by a buffer of `bytes` bytes with one reference and any content; null if there is no such memory.
define ptr @sdfgjit_allocate(ptr %old, i64 %bytes) nounwind {
entry:
  %is_buffer = icmp uge ptr %old, inttoptr (i64 65536 to ptr)
  br i1 %is_buffer, label %inspect_old, label %check_size

inspect_old:
  %old_count.field = getelementptr %Header, ptr %old, i64 -1, i32 4
  %old_count = load i64, ptr %old_count.field
  %counted_once = icmp eq i64 %old_count, 1
  %old_object.field = getelementptr %Header, ptr %old, i64 -1, i32 5
  %old_object = load ptr, ptr %old_object.field
  %unlent = icmp eq ptr %old_object, null
  %unshared = and i1 %counted_once, %unlent
  %fits = call i1 @fits(ptr %old, i64 %bytes)
  %reusable = and i1 %unshared, %fits
  br i1 %reusable, label %reuse, label %release_old

reuse:
  %size.field = getelementptr %Header, ptr %old, i64 -1, i32 3
  store i64 %bytes, ptr %size.field
  ret ptr %old

release_old:
  call void @sdfgjit_release(ptr %old)
  br label %check_size

check_size:  ; Unsigned, to refuse negative sizes along with those that padding would overflow.
  %possible = icmp ult i64 %bytes, u0x4000000000000000
  br i1 %possible, label %obtain, label %failed

obtain:
  %new = call ptr @obtain_buffer(i64 %bytes)
  %missing = icmp eq ptr %new, null
  br i1 %missing, label %failed, label %register

register:
  call void @register_buffer(ptr %new, i64 %bytes)
  ret ptr %new

failed:
  ret ptr null
}

; Make a buffer live, with one reference.
define internal void @register_buffer(ptr %buffer, i64 %bytes) nounwind {
  %size.field = getelementptr %Header, ptr %buffer, i64 -1, i32 3
  store i64 %bytes, ptr %size.field
  %count.field = getelementptr %Header, ptr %buffer, i64 -1, i32 4
  store i64 1, ptr %count.field
  %object.field = getelementptr %Header, ptr %buffer, i64 -1, i32 5
  store ptr null, ptr %object.field
  call void @count_live(ptr %buffer, i64 1)
  ret void
}

define void @sdfgjit_retain(ptr %buffer) nounwind {
entry:
  %is_buffer = icmp uge ptr %buffer, inttoptr (i64 65536 to ptr)
  br i1 %is_buffer, label %classify, label %done

classify:
  %address = ptrtoint ptr %buffer to i64
  %is_object = trunc i64 %address to i1
  br i1 %is_object, label %count_in_python, label %increment

count_in_python:
  call void @count_object(ptr %buffer, ptr @Py_IncRef)
  br label %done

increment:
  %count.field = getelementptr %Header, ptr %buffer, i64 -1, i32 4
  %count = load i64, ptr %count.field
  %more = add i64 %count, 1
  store i64 %more, ptr %count.field
  br label %done

done:
  ret void
}

define void @sdfgjit_release(ptr %buffer) nounwind {
entry:
  %is_buffer = icmp uge ptr %buffer, inttoptr (i64 65536 to ptr)
  br i1 %is_buffer, label %classify, label %done

classify:
  %address = ptrtoint ptr %buffer to i64
  %is_object = trunc i64 %address to i1
  br i1 %is_object, label %count_in_python, label %decrement

count_in_python:
  call void @count_object(ptr %buffer, ptr @Py_DecRef)
  br label %done

decrement:
  %count.field = getelementptr %Header, ptr %buffer, i64 -1, i32 4
  %count = load i64, ptr %count.field
  %fewer = sub i64 %count, 1
  store i64 %fewer, ptr %count.field
  %dead = icmp eq i64 %fewer, 0
  br i1 %dead, label %inspect, label %done

inspect:
  %object.field = getelementptr %Header, ptr %buffer, i64 -1, i32 5
  %object = load ptr, ptr %object.field
  %plain = icmp eq ptr %object, null
  br i1 %plain, label %dispose, label %hand_over

hand_over:
  call void @drop_object(ptr %buffer)
  br label %done

dispose:
  call void @count_live(ptr %buffer, i64 -1)
  %capacity = call i64 @capacity(ptr %buffer)
  %large = call i1 @is_large(i64 %capacity)
  br i1 %large, label %keep, label %free

keep:
  call void @cache_put(ptr %buffer)
  br label %done

free:
  call void @free_buffer(ptr %buffer)
  br label %done

done:
  ret void
}

define i64 @sdfgjit_buffer_size(ptr %buffer) nounwind {
  %size.field = getelementptr %Header, ptr %buffer, i64 -1, i32 3
  %size = load i64, ptr %size.field
  ret i64 %size
}

define internal i64 @capacity(ptr %buffer) nounwind {
  %capacity.field = getelementptr %Header, ptr %buffer, i64 -1, i32 2
  %capacity = load i64, ptr %capacity.field
  ret i64 %capacity
}

; From 128 KiB on, malloc may map fresh pages for a block, and each of them faults when it is first touched.
define internal i1 @is_large(i64 %capacity) nounwind {
  %large = icmp uge i64 %capacity, 131072
  ret i1 %large
}

; Whether a buffer holds `bytes` bytes and wastes at most a quarter of that plus 1 KiB.
define internal i1 @fits(ptr %buffer, i64 %bytes) nounwind {
  %capacity = call i64 @capacity(ptr %buffer)
  %enough = icmp ule i64 %bytes, %capacity
  %waste = sub i64 %capacity, %bytes
  %quarter = lshr i64 %bytes, 2
  %tolerated = add i64 %quarter, 1024
  %snug = icmp ule i64 %waste, %tolerated
  %fits = and i1 %enough, %snug
  ret i1 %fits
}

define internal void @count_live(ptr %buffer, i64 %change) nounwind {
  %address = ptrtoint ptr %buffer to i64
  %hash = mul i64 %address, u0x9E3779B97F4A7C15
  %line = lshr i64 %hash, 58
  %counter = getelementptr [8 x i64], ptr @sdfgjit_live_counts, i64 %line
  atomicrmw add ptr %counter, i64 %change monotonic
  ret void
}

; Whole cache lines, and at least one: NumPy wants a byte even for an empty array.
define internal i64 @capacity_for(i64 %bytes) nounwind {
  %nonzero = call i64 @llvm.smax.i64(i64 %bytes, i64 1)
  %rounded_up = add i64 %nonzero, 63
  %capacity = and i64 %rounded_up, -64
  ret i64 %capacity
}

; A buffer whose size and count are not yet set, or null.
define internal ptr @obtain_buffer(i64 %bytes) nounwind {
entry:
  %capacity = call i64 @capacity_for(i64 %bytes)
  %large = call i1 @is_large(i64 %capacity)
  br i1 %large, label %search_cache, label %make_small

make_small:
  %small = call ptr @make_buffer(i64 %capacity, i64 63, i64 0, i1 false)
  ret ptr %small

search_cache:
  %cached = call ptr @cache_take(i64 %capacity)
  %missed = icmp eq ptr %cached, null
  br i1 %missed, label %make_large, label %hit

hit:
  ret ptr %cached

make_large:
  %new = call ptr @make_large_buffer(i64 %capacity, i1 false)
  ret ptr %new
}

define internal ptr @make_large_buffer(i64 %capacity, i1 %is_zeroed) nounwind {
entry:
  ; Arrays that start at the same offset in a page alias in the processor's load and store queues. Steps of 25 cache
  ; lines visit all 64 offsets and keep successive ones far apart.
  %serial = atomicrmw add ptr @large_blocks_made, i64 1 monotonic
  %offset = mul i64 %serial, 1600
  %new = call ptr @make_buffer(i64 %capacity, i64 4095, i64 %offset, i1 %is_zeroed)
  %made = icmp ne ptr %new, null
  %huge = icmp uge i64 %capacity, 4194304
  %advisable = and i1 %made, %huge
  br i1 %advisable, label %advise, label %done

advise:
  call void @advise_huge_pages(ptr %new, i64 %capacity)
  br label %done

done:
  ret ptr %new
}

; A buffer from malloc whose address agrees with `offset` in the bits of `mask`, or null.
define internal ptr @make_buffer(i64 %capacity, i64 %mask, i64 %offset, i1 %is_zeroed) nounwind {
entry:
  %padded = add i64 %capacity, %mask
  %total = add i64 %padded, ptrtoint (ptr getelementptr (%Header, ptr null, i64 1) to i64)
  br i1 %is_zeroed, label %zeroed, label %plain

zeroed:
  %zeros = call ptr @calloc(i64 %total, i64 1)
  br label %check

plain:
  %garbage = call ptr @malloc(i64 %total)
  br label %check

check:
  %block = phi ptr [ %zeros, %zeroed ], [ %garbage, %plain ]
  %missing = icmp eq ptr %block, null
  br i1 %missing, label %failed, label %place

place:
  %earliest = getelementptr %Header, ptr %block, i64 1
  %address = ptrtoint ptr %earliest to i64
  %distance = sub i64 %offset, %address
  %padding = and i64 %distance, %mask
  %buffer = getelementptr i8, ptr %earliest, i64 %padding
  %block.field = getelementptr %Header, ptr %buffer, i64 -1, i32 1
  %capacity.field = getelementptr %Header, ptr %buffer, i64 -1, i32 2
  store ptr %block, ptr %block.field
  store i64 %capacity, ptr %capacity.field
  ret ptr %buffer

failed:
  ret ptr null
}

define internal void @free_buffer(ptr %buffer) nounwind {
  %block.field = getelementptr %Header, ptr %buffer, i64 -1, i32 1
  %block = load ptr, ptr %block.field
  call void @free(ptr %block)
  ret void
}

; Give the system a hint about the whole pages in a range of at least two. Failure is ignored.
define internal void @advise(ptr %start, i64 %bytes, i32 %advice) nounwind {
  %page.32 = call i32 @getpagesize()
  %page = zext i32 %page.32 to i64
  %first_page = call ptr @next_page(ptr %start)
  %pages = udiv i64 %bytes, %page
  %whole_pages = sub i64 %pages, 1
  %length = mul i64 %whole_pages, %page
  call i32 @madvise(ptr %first_page, i64 %length, i32 %advice)
  ret void
}

; The start of the first page after an address.
define internal ptr @next_page(ptr %place) nounwind {
  %page.32 = call i32 @getpagesize()
  %page = zext i32 %page.32 to i64
  %address = ptrtoint ptr %place to i64
  %into_page = urem i64 %address, %page
  %skipped = sub i64 %page, %into_page
  %start = getelementptr i8, ptr %place, i64 %skipped
  ret ptr %start
}
