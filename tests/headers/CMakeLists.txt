# Compiles all of the product's headers as one file. Two types of one name then fail here, where in
# separate files the linker would silently mix up their code.
set(folders layouts kernels runtime models launch)
list(TRANSFORM folders REPLACE ".+" "${weft_SOURCE_DIR}/\\0/*.h")
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${folders})
list(FILTER headers EXCLUDE REGEX "/(cuda|simd)/")
list(TRANSFORM headers REPLACE ".+" "#include \"\\0\"\n")
list(JOIN headers "" includes)
file(CONFIGURE OUTPUT all_headers.cpp CONTENT "@includes@" @ONLY)

add_library(weft_all_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/all_headers.cpp)
target_compile_options(weft_all_headers PRIVATE -O0)
target_link_libraries(weft_all_headers PRIVATE weft_launch)
