# Chooses the GPU architectures to compile for. It runs no program and reads no setting, so `cmake -P` can test it.
#
#   winnow_choose_cuda_architectures(RESULT NOTES NVCC_LIST text GPUS text PROCESSOR name ALL bool)
#
#   NVCC_LIST  What `nvcc --list-gpu-arch` printed.
#   GPUS       What `nvidia-smi --query-gpu=compute_cap --format=csv,noheader` printed. Other lines are ignored.
#   PROCESSOR  The CPU that the build is for, as in CMAKE_SYSTEM_PROCESSOR.
#   ALL        Whether to compile for every generation, whichever GPUs are installed.
#
# RESULT is set to a value for CMAKE_CUDA_ARCHITECTURES, which is empty if the build can use no GPU. NOTES is set to a
# list of sentences: one for each kind of GPU that gets no machine code, and at least one if RESULT is empty.
function(winnow_choose_cuda_architectures result_variable notes_variable)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "NVCC_LIST;GPUS;PROCESSOR;ALL" "")
  set(oldest_supported 75)

  string(REGEX MATCHALL "compute_[0-9]+" known "${arg_NVCC_LIST}")
  list(TRANSFORM known REPLACE "compute_" "")
  list(SORT known COMPARE NATURAL)

  string(REGEX MATCHALL "[^\r\n]+" gpus "${arg_GPUS}")
  list(FILTER gpus INCLUDE REGEX "^[0-9]+\\.[0-9]$")
  list(REMOVE_DUPLICATES gpus)
  list(SORT gpus COMPARE NATURAL)

  set(result "")
  set(notes "")
  if(gpus AND NOT arg_ALL)
    foreach(gpu IN LISTS gpus)
      string(REPLACE "." "" architecture ${gpu})
      set(nearest "")
      foreach(candidate IN LISTS known)
        if(candidate GREATER_EQUAL oldest_supported AND candidate LESS_EQUAL architecture)
          set(nearest ${candidate})
        endif()
      endforeach()

      if(architecture LESS oldest_supported)
        list(APPEND notes "A GPU of compute capability ${gpu} is older than the 7.5 that the kernels need")
      elseif(NOT nearest)
        list(APPEND notes "This nvcc cannot compile for a GPU of compute capability ${gpu}")
      elseif(nearest EQUAL architecture)
        list(APPEND result ${architecture})
      else()
        list(APPEND notes
          "This nvcc does not know compute capability ${gpu}, so that GPU gets PTX for compute_${nearest}")
        if(NOT nearest IN_LIST result)  # An entry without a suffix has PTX already.
          list(APPEND result ${nearest}-virtual)
        endif()
      endif()
    endforeach()
    list(REMOVE_DUPLICATES result)
  else()
    # Jetson's GPUs come only with Arm CPUs. Orin is 87, and Thor is 110, or 101 before CUDA 13.
    if(arg_ALL AND arg_PROCESSOR MATCHES "^(aarch64|arm64)$")
      set(wanted 75 80 86 87 89 90 100 101 110 120)
    elseif(arg_ALL)
      set(wanted 75 80 86 89 90 100 120)
    elseif(arg_PROCESSOR MATCHES "^(aarch64|arm64)$")
      set(wanted 87 90)  # An Orin may have no nvidia-smi to report it.
    else()
      set(wanted 90)
    endif()

    foreach(architecture IN LISTS wanted)
      if(architecture IN_LIST known)
        list(APPEND result ${architecture})
      endif()
    endforeach()
    if(result)
      # Machine code for each, and PTX of the newest for the generations to come.
      list(POP_BACK result newest)
      list(TRANSFORM result APPEND -real)
      list(APPEND result ${newest})
    else()
      list(JOIN wanted ", " names)
      list(APPEND notes "This nvcc lists none of the architectures ${names}")
    endif()
  endif()

  set(${result_variable} "${result}" PARENT_SCOPE)
  set(${notes_variable} "${notes}" PARENT_SCOPE)
endfunction()
