# weft::weft, the shared library for users' programs, and its public headers.

# Released programs depend on everything in these, so add to the list with care.
set(public_headers
    launch/main.h
    launch/task.h
    launch/weft.h
    layouts/error.h
    layouts/shape.h
    kernels/dtype.h
    models/convolution.h
    models/cross_attention.h
    models/experts.h
    models/layers.h
    models/routing.h
    runtime/data/dataset.h
    runtime/data/objective.h
    runtime/data/sizes.h
    runtime/data/tokenizer.h
    runtime/graph/tensor.h
    runtime/ops/decoder.h
    runtime/ops/gradients.h
    runtime/ops/logging.h
    runtime/ops/ops.h
    runtime/ops/spatial.h
    runtime/optimizers/optimizer.h
    runtime/tasks/model.h
    runtime/tasks/task.h
    runtime/train/model.h
    runtime/train/optimizer.h
    runtime/train/session.h)

# The copies include each other through weft/, which keeps names like models/ out of users' paths.
set(WEFT_INCLUDE_DIR ${weft_BINARY_DIR}/include)
foreach(header ${public_headers})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(REPLACE "#include \"" "#include \"weft/" text "${text}")
  string(REPLACE "weft/launch/weft.h" "weft/weft.h" text "${text}")
  string(REGEX REPLACE "^launch/(weft|task)" "\\1" header ${header})
  file(CONFIGURE OUTPUT ${WEFT_INCLUDE_DIR}/weft/${header} CONTENT "@text@" @ONLY)
endforeach()

# The folders with public functions go in whole, and the linker takes what they need of the others.
set(whole layouts graph ops data optimizers tasks train models launch)
list(TRANSFORM whole REPLACE ".+" "$<TARGET_OBJECTS:weft_\\0>")
add_library(weft SHARED ${whole})
add_library(weft::weft ALIAS weft)
set_target_properties(weft PROPERTIES LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION}
                                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_libraries(weft PRIVATE weft_launch)
target_compile_features(weft PUBLIC cxx_std_20)
target_include_directories(weft SYSTEM INTERFACE $<BUILD_INTERFACE:${WEFT_INCLUDE_DIR}>
                                                 $<INSTALL_INTERFACE:include>)
if(TARGET weft_cuda)
  add_dependencies(weft weft_cuda)
endif()
