; What Python 3.12 lays out otherwise than common.ll says.

; One word holds either a dict, or one less than the address of the values.
define internal ptr @py.values(ptr %object, ptr %keys) alwaysinline {
  %either = call ptr @py.pointer(ptr %object, i64 -24)
  %address = ptrtoint ptr %either to i64
  %has_no_dict = trunc i64 %address to i1
  br i1 %has_no_dict, label %own, label %dict
own:
  %values = getelementptr i8, ptr %either, i64 1
  ret ptr %values
dict:
  %found = call ptr @py.values_in_dict(ptr %either, ptr %keys)
  ret ptr %found
}
