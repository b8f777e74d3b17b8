# The contract, and what planning needs to know of the back ends.
weft_library(kernels PUBLIC weft_layouts FOLDERS cuda/steps)
target_sources(weft_kernels PRIVATE cpu/staging.cpp)

file(GLOB sources CONFIGURE_DEPENDS cpu/*.cpp)
list(FILTER sources EXCLUDE REGEX "/staging.cpp$")
add_library(weft_cpu_kernels STATIC ${sources})
target_link_libraries(weft_cpu_kernels PUBLIC weft_kernels PRIVATE Eigen3::Eigen Threads::Threads)
weft_compile_together(weft_cpu_kernels cpu ${sources})
# It configures Eigen before it includes it.
set_source_files_properties(cpu/portable_gemm.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The innermost loops are built once for each instruction set. They are optimized in every build
# type, since they rely on inlining.
file(GLOB loops CONFIGURE_DEPENDS cpu/simd/*.cpp)
set(sets portable)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(APPEND sets avx2 avx512)
endif()
set(portable_flags -DWEFT_LANES=4)
set(avx2_flags -DWEFT_LANES=8 -mavx2 -mfma -mbmi)
set(avx512_flags -DWEFT_LANES=16 -mavx512f -mavx512dq -mfma -mbmi -mbmi2)
foreach(isa ${sets})
  add_library(weft_loops_${isa} OBJECT ${loops})
  target_include_directories(weft_loops_${isa} PRIVATE ${weft_SOURCE_DIR})
  target_compile_definitions(weft_loops_${isa} PRIVATE WEFT_ISA=${isa})
  target_compile_options(weft_loops_${isa} PRIVATE ${${isa}_flags} -O2 -fno-math-errno
                                                   -falign-loops=32)
  target_sources(weft_cpu_kernels PRIVATE $<TARGET_OBJECTS:weft_loops_${isa}>)
endforeach()
