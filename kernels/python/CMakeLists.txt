find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

if(SKBUILD_SABI_COMPONENT)
  set(abi STABLE_ABI)
endif()
nanobind_add_module(_core ${abi} NOMINSIZE NB_SUPPRESS_WARNINGS
  binding/detect.cc binding/fuse.cc binding/module.cc binding/nms.cc binding/options.cc binding/outputs.cc
  binding/reduce.cc)
get_target_property(runtime _core LINK_LIBRARIES)
list(FILTER runtime INCLUDE REGEX "^nanobind")
set_target_properties(${runtime} PROPERTIES UNITY_BUILD OFF)
target_compile_definitions(_core PRIVATE WINNOW_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE winnow::kernels)
# torch brings its own CUDA runtime, and neither may see the other's symbols.
target_link_options(_core PRIVATE -Wl,--exclude-libs,ALL)

if(SKBUILD)
  install(TARGETS _core DESTINATION winnow_ops COMPONENT python)
  return()
endif()

# In a checkout, PYTHONPATH=build/python imports the package as it stands.
set(package ${PROJECT_BINARY_DIR}/python/winnow_ops)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS src/winnow_ops/*.py*)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
