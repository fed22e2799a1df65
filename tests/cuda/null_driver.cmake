# Writes a libcuda that accepts compiled code and runs none, with the names of the toolkit's stub.
# Without a driver cuDNN offers no engines.   cmake -DNM=... -DSTUB=... -DOUT=... -P this
execute_process(COMMAND ${NM} -D --defined-only ${STUB} OUTPUT_VARIABLE symbols)
string(REGEX MATCHALL " cu[A-Z][A-Za-z0-9_]*" names "${symbols}")
list(REMOVE_DUPLICATES names)
set(text "static int handle;\n")
foreach(name ${names})
  if(name MATCHES "^ cu(LibraryLoadData|LibraryGetKernel|KernelGetFunction)$")
    string(APPEND text "int${name}(void **out) { *out = &handle; return 0; }\n")
  elseif(name MATCHES "^ cu(Library|Kernel|Func|Module)")
    string(APPEND text "int${name}(void) { return 0; }\n")
  else()
    string(APPEND text "int${name}(void) { return 34; }\n") # CUDA_ERROR_STUB_LIBRARY
  endif()
endforeach()
file(WRITE ${OUT} "${text}")
