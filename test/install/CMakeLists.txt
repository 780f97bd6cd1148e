# A consumer's project, with the installed version in VERSION.
cmake_minimum_required(VERSION 3.19)
project(consumer C CXX)

foreach(unsuitable 999 0.0.1...0.1 0.1...<${VERSION})
  find_package(NuDAPL ${unsuitable} QUIET)
  if(NuDAPL_FOUND)
    message(FATAL_ERROR "${NuDAPL_VERSION} passes for ${unsuitable}")
  endif()
endforeach()
find_package(NuDAPL ${VERSION} EXACT REQUIRED)
find_package(NuDAPL 0.1 REQUIRED)

add_compile_options(-Werror)
add_executable(consumer consumer.c)
add_executable(literals literals.cpp plain.cpp)
target_link_libraries(consumer NuDAPL::dat2)
target_link_libraries(literals NuDAPL::dat2)
