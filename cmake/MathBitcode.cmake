# Compiles musl's math functions to ${math_bitcode}, from which an artifact takes those that it
# calls. The Python package ziglang has both their source and a compiler.

fusec_find_python_package(ziglang zig)
if(NOT zig)
  message(FATAL_ERROR "Install the ziglang of requirements/dev.txt for ${Python_EXECUTABLE}.")
endif()
set(musl ${zig}/lib/libc/musl)

set(both_precisions ceil cos erf exp expm1 fabs floor fmod log pow rint scalbn sin tanh __rem_pio2
  __math_divzero __math_invalid __math_oflow __math_uflow __math_xflow)
list(TRANSFORM both_precisions APPEND f OUTPUT_VARIABLE single_precision)
set(parts)
foreach(name ${both_precisions} ${single_precision} __cos __cosdf __sin __sindf __rem_pio2_large
    exp_data exp2f_data log_data logf_data pow_data powf_data)
  list(APPEND parts musl/${name}.bc)
  add_custom_command(OUTPUT musl/${name}.bc
    COMMAND ${zig}/zig clang --target=x86_64-linux-musl -D_XOPEN_SOURCE=700 -O2 -w -ffreestanding -ffp-contract=off
      -fno-vectorize -fno-slp-vectorize -fno-stack-protector -fno-asynchronous-unwind-tables
      -nostdinc -I${musl}/arch/generic -I${musl}/src/include -I${musl}/src/internal
      -I${zig}/lib/libc/include/x86_64-linux-musl -I${zig}/lib/libc/include/generic-musl
      -c -emit-llvm ${musl}/src/math/${name}.c -o musl/${name}.bc
    DEPENDS ${musl}/src/math/${name}.c)
endforeach()

set(math_bitcode ${CMAKE_CURRENT_BINARY_DIR}/math.bc)
add_custom_command(OUTPUT ${math_bitcode}
  COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-link ${parts} -o ${math_bitcode}
  DEPENDS ${parts})
