# weft_library(NAME [PUBLIC lib...] [PRIVATE lib...] [FOLDERS subfolder...])
#
# Makes the static library weft_NAME from the .cpp and .proto files of the current folder and of
# FOLDERS. x/y.proto is included as "x/y.pb.h".
function(weft_library name)
  cmake_parse_arguments(arg "" "" "PUBLIC;PRIVATE;FOLDERS" ${ARGN})
  set(target weft_${name})
  add_library(${target} STATIC)
  foreach(folder . ${arg_FOLDERS})
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.h)
    file(GLOB protos CONFIGURE_DEPENDS ${folder}/*.proto)
    target_sources(${target} PRIVATE ${sources})
    string(MAKE_C_IDENTIFIER ${name}${folder} group)
    weft_compile_together(${target} ${group} ${sources})
    foreach(proto ${protos})
      weft_add_proto(${target} ${proto})
    endforeach()
  endforeach()
  target_sources(${target} PRIVATE CMakeLists.txt)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(${target} PUBLIC ${weft_SOURCE_DIR})
  target_link_libraries(${target} PUBLIC fmt::fmt ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# Compiles the sources as one file. Most of the time of a small file goes into headers and into
# templates that its neighbours use too. So names in unnamed namespaces must differ within a group.
function(weft_compile_together target group)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${WEFT_UNITY} UNITY_BUILD_MODE GROUP)
  set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP ${group})
endfunction()

# For code that runs once before the steps, and so should rather build quickly.
function(weft_set_up_code target)
  if(NOT CMAKE_BUILD_TYPE)
    target_compile_options(${target} PRIVATE -O1)
  endif()
endfunction()

# Makes the generated headers and nothing else, for tests/lint.
add_custom_target(weft_protos)

function(weft_add_proto target proto)
  cmake_path(NORMAL_PATH proto)
  file(RELATIVE_PATH stem ${weft_SOURCE_DIR} ${proto})
  cmake_path(REMOVE_EXTENSION stem)
  set(generated ${weft_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated})
  add_custom_command(
    OUTPUT ${generated}/${stem}.pb.cc ${generated}/${stem}.pb.h
    COMMAND protobuf::protoc -I${weft_SOURCE_DIR} --cpp_out=${generated} ${proto}
    DEPENDS ${proto})
  cmake_path(GET stem FILENAME name)
  add_custom_target(weft_${name}_proto DEPENDS ${generated}/${stem}.pb.h)
  add_dependencies(${target} weft_${name}_proto)
  add_dependencies(weft_protos weft_${name}_proto)
  set_source_files_properties(${generated}/${stem}.pb.cc PROPERTIES COMPILE_OPTIONS "-w;-O1")
  target_sources(${target} PRIVATE ${generated}/${stem}.pb.cc)
  target_include_directories(${target} SYSTEM PUBLIC ${generated})
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf)
endfunction()
