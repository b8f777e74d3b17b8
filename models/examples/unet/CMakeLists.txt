cmake_minimum_required(VERSION 3.22)
project(unet LANGUAGES CXX)

set(WEFT_GIT_URL "" CACHE STRING "A repository to fetch weft from, instead of an installed weft")
set(WEFT_GIT_TAG HEAD CACHE STRING "The commit, tag or branch to fetch")

if(WEFT_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(weft GIT_REPOSITORY ${WEFT_GIT_URL} GIT_TAG ${WEFT_GIT_TAG})
  FetchContent_MakeAvailable(weft)
else()
  find_package(weft REQUIRED)
endif()

add_executable(unet unet.cpp)
target_link_libraries(unet PRIVATE weft::weft)
