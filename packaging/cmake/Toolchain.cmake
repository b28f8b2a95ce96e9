# Language level, warnings, hardening and sanitizers.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_package(PkgConfig REQUIRED)

# For all of lockgate's own code.
add_library(lockgate_flags INTERFACE)
target_include_directories(lockgate_flags INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(lockgate_flags INTERFACE _GNU_SOURCE LOCKGATE_VERSION="${PROJECT_VERSION}")
target_compile_options(lockgate_flags INTERFACE
  -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wstrict-prototypes -Wmissing-prototypes -Wvla
  -fstack-protector-strong -fstack-clash-protection
  -fno-semantic-interposition -fno-plt # calls stay direct in position-independent code
  $<$<BOOL:${LOCKGATE_WERROR}>:-Werror>)
target_link_options(lockgate_flags INTERFACE LINKER:-z,relro,-z,now LINKER:--as-needed)

# For code that runs outside the sandbox: what runs inside is loaded by an interpreter without the runtimes.
add_library(lockgate_sanitizers INTERFACE)
if(LOCKGATE_SANITIZE OR LOCKGATE_FUZZ)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_compile_definitions(lockgate_sanitizers INTERFACE LOCKGATE_SANITIZED)
  # Instrumented code takes twice as long to compile at -O2.
  target_compile_options(lockgate_sanitizers INTERFACE ${sanitizers} $<$<NOT:$<CONFIG:Debug>>:-O1>
    $<$<BOOL:${LOCKGATE_FUZZ}>:-fsanitize=fuzzer-no-link>)
  target_link_options(lockgate_sanitizers INTERFACE ${sanitizers})
else()
  target_compile_options(lockgate_flags INTERFACE $<$<NOT:$<CONFIG:Debug>>:-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2>)
endif()
