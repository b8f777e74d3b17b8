add_library(weft_kernel_cases STATIC attention_cases.cpp cases.cpp formula_cases.cpp harness.cpp
                                     reference.cpp)
target_link_libraries(weft_kernel_cases PUBLIC weft_kernels PRIVATE Eigen3::Eigen)
# The tables only describe calls; optimizing them would triple the time to build them.
set_source_files_properties(attention_cases.cpp cases.cpp formula_cases.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)

weft_test(kernels SOURCES cpu_test.cpp cpu_device_test.cpp sparse_test.cpp
          LIBRARIES weft_kernel_cases weft_cpu_kernels weft_device)
