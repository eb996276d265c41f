; What Python 3.11 lays out otherwise than common.ll says.

define internal i1 @py.is_immortal(i64 %count) alwaysinline {
  ret i1 false
}

define internal i64 @py.short_sign(ptr %object) alwaysinline {
  %signed_size = call i64 @py.integer(ptr %object, i64 16)
  ret i64 %signed_size
}

define internal ptr @py.values(ptr %object, ptr %keys) alwaysinline {
  %values = call ptr @py.pointer(ptr %object, i64 -32)
  %has_no_dict = icmp ne ptr %values, null
  br i1 %has_no_dict, label %own, label %dict
own:
  ret ptr %values
dict:
  %namespace = call ptr @py.pointer(ptr %object, i64 -24)
  %found = call ptr @py.values_in_dict(ptr %namespace, ptr %keys)
  ret ptr %found
}
