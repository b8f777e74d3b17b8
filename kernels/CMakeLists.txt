# The contract, and what planning needs to know of the back ends.
weft_library(kernels PUBLIC weft_layouts FOLDERS cuda/steps)
target_sources(weft_kernels PRIVATE cpu/staging.cpp)

file(GLOB sources CONFIGURE_DEPENDS cpu/*.cpp)
list(FILTER sources EXCLUDE REGEX "/staging.cpp$")
add_library(weft_cpu_kernels STATIC ${sources})
target_link_libraries(weft_cpu_kernels PUBLIC weft_kernels PRIVATE Threads::Threads)

# The innermost loops are built once for each instruction set. They are optimized in every build
# type, since they rely on inlining, and never contracted, so that the last elements of a run are
# rounded like the others.
file(GLOB loops CONFIGURE_DEPENDS cpu/simd/*.cpp)
set(sse2_flags "")
set(avx2_flags -mavx2 -mfma -mbmi)
set(avx512_flags -mavx512f -mavx512dq -mfma -mbmi -mbmi2)
foreach(isa sse2 avx2 avx512)
  add_library(weft_loops_${isa} OBJECT ${loops})
  target_include_directories(weft_loops_${isa} PRIVATE ${weft_SOURCE_DIR})
  target_compile_definitions(weft_loops_${isa} PRIVATE WEFT_ISA=${isa})
  target_compile_options(weft_loops_${isa} PRIVATE ${${isa}_flags} -O2 -ffp-contract=off
                                                   -fno-math-errno -falign-loops=32)
  target_sources(weft_cpu_kernels PRIVATE $<TARGET_OBJECTS:weft_loops_${isa}>)
endforeach()
