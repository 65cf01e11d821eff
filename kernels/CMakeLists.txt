find_package(hwy 1.0 CONFIG REQUIRED)

add_library(winnow_kernels STATIC
  common/direct_uploads.cc
  common/padding.cc
  common/status.cc
  cpu/context.cc
  cpu/helpers.cc
  cpu/radix_sort.cc
  cpu/threads.cc
  detect/cpu.cc
  detect/cpu_find.cc
  detect/options.cc
  detect/planner.cc
  detect/request.cc
  detect/scene.cc
  fuse/fuse.cc
  masks/cpu.cc
  masks/cpu_paint.cc
  masks/request.cc
  masks/writer.cc
  nms/cpu.cc
  nms/cpu_boxes.cc
  nms/cpu_connect.cc
  nms/cpu_read.cc
  nms/cpu_soften.cc
  nms/cpu_suppress.cc
  nms/padded.cc
  nms/planner.cc
  nms/request.cc
  reduce/cpu.cc
  reduce/cpu_fold.cc
  reduce/planner.cc
  reduce/request.cc)
winnow_library(kernels)
target_include_directories(winnow_kernels PRIVATE .)
target_link_libraries(winnow_kernels PUBLIC winnow::types PRIVATE hwy::hwy)

# One answer on every device needs each float operation rounded on its own. Nothing here reads errno or the
# floating-point exception flags, and saying so lets loops vectorize without changing a result.
target_compile_options(winnow_kernels PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno;-fno-trapping-math>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-fmad=false>")

# Highway compiles each of these files once for each instruction set. CPUs without AVX2 are too rare to pay for, and get
# the portable code. SVE's vectors have no size, so they cannot be members of a struct.
set(instruction_sets "HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR")
set_source_files_properties(detect/cpu_find.cc masks/cpu_paint.cc nms/cpu_read.cc nms/cpu_soften.cc
  nms/cpu_suppress.cc reduce/cpu_fold.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(WINNOW_SANITIZE)
  target_compile_options(winnow_kernels PRIVATE -O1)  # Instrumented, they are too slow to run unoptimised.
else()
  string(APPEND instruction_sets "|HWY_AVX3")
endif()
target_compile_definitions(winnow_kernels PUBLIC "$<BUILD_INTERFACE:HWY_DISABLED_TARGETS=(~(${instruction_sets}))>")
winnow_optimise(3 winnow_kernels)
winnow_guide_fuzzer(winnow_kernels)

if(WINNOW_HAS_CUDA)
  target_sources(winnow_kernels PRIVATE
    cuda/batch.cc
    cuda/context.cc
    cuda/device.cc
    cuda/device_scope.cc
    cuda/pinned.cc
    cuda/queue.cc
    cuda/runtime.cc
    cuda/write_bytes.cu
    detect/cuda.cc
    detect/cuda_enqueue.cc
    detect/cuda_finish.cu
    detect/cuda_select.cu
    detect/cuda_trim.cu
    masks/cuda.cc
    masks/cuda_early.cc
    masks/cuda_encode.cu
    masks/cuda_enqueue.cc
    masks/cuda_lay_out.cu
    masks/cuda_paint.cu
    nms/cuda.cc
    nms/cuda_any_overlap.cu
    nms/cuda_enqueue.cc
    nms/cuda_matrix.cu
    nms/cuda_padded.cu
    nms/cuda_soften.cu
    nms/cuda_upright_iou.cu
    reduce/cuda.cc
    reduce/cuda_fold.cu
    reduce/cuda_softmax.cu
    reduce/cuda_top_k.cu)
  target_link_libraries(winnow_kernels PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
else()
  target_sources(winnow_kernels PRIVATE cuda/absent.cc)
endif()
