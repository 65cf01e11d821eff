# The vocabulary that the kernels and the client share.
add_library(winnow_types STATIC head_map.cc layout.cc levels.cc warning.cc)
winnow_library(types)
target_compile_options(winnow_types PRIVATE -ffp-contract=off)
winnow_guide_fuzzer(winnow_types)
