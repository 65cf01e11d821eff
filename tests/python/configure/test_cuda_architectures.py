"""Which GPU architectures a build is for, given what nvcc knows and which GPUs are installed. Nothing is compiled."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not (shutil.which("cmake") and shutil.which("ninja")), reason="needs CMake and Ninja")

MODULES = Path(__file__).resolve().parents[3] / "cmake"

CUDA_12_4 = [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90]
CUDA_12_8 = [*CUDA_12_4, 100, 101, 120]
CUDA_13_0 = [75, 80, 86, 87, 88, 89, 90, 100, 110, 103, 120, 121]  # In the order that nvcc prints them.
NO_DRIVER = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.\n"
TOO_OLD = "A GPU of compute capability 7.0 is older than the 7.5 that the kernels need"


def nvcc_list(architectures):
    return "".join(f"compute_{architecture}\n" for architecture in architectures)


@pytest.fixture
def choose(tmp_path):
    """Returns the architectures, separated by spaces, and the list of notes."""

    def run(known, gpus="", processor="x86_64", every_generation=False):
        script = tmp_path / "choose.cmake"
        script.write_text(f"""
            cmake_minimum_required(VERSION 3.25)
            include("{MODULES}/CudaArchitectures.cmake")
            winnow_choose_cuda_architectures(result notes
              NVCC_LIST "{nvcc_list(known)}" GPUS "{gpus}" PROCESSOR {processor} ALL {every_generation})
            message(STATUS "${{result}}|${{notes}}")
        """)
        output = subprocess.check_output(["cmake", "-P", script], text=True)
        result, notes = output.removeprefix("-- ").strip().split("|")
        return result.replace(";", " "), notes.split(";") if notes else []

    return run


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [("9.0\n", "90"), ("7.5\n", "75"), ("12.0\r\n8.6\r\n12.0\r\n", "86 120"), ("[N/A]\n8.9\n", "89")],
)
def test_each_known_gpu_gets_machine_code(choose, gpus, expected):
    assert choose(CUDA_13_0, gpus) == (expected, [])


@pytest.mark.parametrize(
    ("known", "gpus", "expected", "unknown"),
    [
        (CUDA_12_4, "12.0\n", "90-virtual", ["12.0"]),
        (CUDA_12_4, "12.0\n8.6\n10.0\n", "86 90-virtual", ["10.0", "12.0"]),
        (CUDA_12_4, "12.0\n9.0\n", "90", ["12.0"]),
        (CUDA_13_0, "10.1\n", "100-virtual", ["10.1"]),
        (CUDA_13_0, "11.1\n", "110-virtual", ["11.1"]),
    ],
)
def test_an_unknown_gpu_gets_the_newest_ptx_that_it_can_run(choose, known, gpus, expected, unknown):
    result, notes = choose(known, gpus)
    assert result == expected
    assert len(notes) == len(unknown)
    for note, gpu in zip(notes, unknown):
        assert f"compute capability {gpu}, so that GPU gets PTX" in note


@pytest.mark.parametrize("known", [CUDA_12_4, CUDA_13_0])
def test_a_gpu_too_old_for_the_kernels_is_left_out(choose, known):
    assert choose(known, "7.0\n") == ("", [TOO_OLD])
    assert choose(known, "7.0\n8.0\n") == ("80", [TOO_OLD])


def test_a_gpu_too_old_for_nvcc_is_left_out(choose):
    assert choose([80, 90], "7.5\n") == ("", ["This nvcc cannot compile for a GPU of compute capability 7.5"])


@pytest.mark.parametrize("gpus", ["", NO_DRIVER, "[N/A]\n"])
def test_without_a_gpu_the_build_is_for_a_default(choose, gpus):
    assert choose(CUDA_13_0, gpus) == ("90", [])
    assert choose(CUDA_13_0, gpus, "aarch64") == ("87-real 90", [])


def test_an_nvcc_that_lists_nothing_is_named_as_the_cause(choose):
    assert choose([]) == ("", ["This nvcc lists none of the architectures 90"])


@pytest.mark.parametrize(
    ("known", "processor", "expected"),
    [
        (CUDA_12_4, "x86_64", "75-real 80-real 86-real 89-real 90"),
        (CUDA_13_0, "x86_64", "75-real 80-real 86-real 89-real 90-real 100-real 120"),
        (CUDA_12_4, "aarch64", "75-real 80-real 86-real 87-real 89-real 90"),
        (CUDA_12_8, "aarch64", "75-real 80-real 86-real 87-real 89-real 90-real 100-real 101-real 120"),
        (CUDA_13_0, "aarch64", "75-real 80-real 86-real 87-real 89-real 90-real 100-real 110-real 120"),
    ],
)
def test_all_architectures_are_those_that_nvcc_knows_whatever_is_installed(choose, known, processor, expected):
    assert choose(known, "7.0\n", processor, every_generation=True) == (expected, [])


@pytest.fixture
def configure_beside_a_v100(tmp_path):
    """Configures a project that holds only Cuda.cmake, with stand-ins for CUDA 13's nvcc and for nvidia-smi."""
    programs = {
        "nvcc": f'[ "$1" = --version ] && echo "release 13.0, V13.0.88" || echo "{nvcc_list(CUDA_13_0)}"',
        "nvidia-smi": "echo 7.0",
    }
    for name, command in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{command}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(probe LANGUAGES NONE)
        include("{MODULES}/Cuda.cmake")
        message(STATUS "WINNOW_HAS_CUDA=${{WINNOW_HAS_CUDA}}")
    """)

    def run(*flags):
        command = ["cmake", "-S", tmp_path, "-B", tmp_path / "out", f"-DCMAKE_CUDA_COMPILER={tmp_path}/nvcc"]
        environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        return subprocess.run([*command, "-G", "Ninja", *flags], env=environment, capture_output=True, text=True)

    return run


def test_with_no_usable_gpu_the_build_is_for_the_cpu_and_says_why(configure_beside_a_v100):
    done = configure_beside_a_v100()
    assert done.returncode == 0, done.stderr
    assert f"-- {TOO_OLD}: building for the CPU only\n-- WINNOW_HAS_CUDA=OFF\n" in done.stdout


def test_with_no_usable_gpu_a_build_that_demands_cuda_fails(configure_beside_a_v100):
    done = configure_beside_a_v100("-DWINNOW_CUDA=ON")
    assert done.returncode != 0
    assert f"{TOO_OLD}, but WINNOW_CUDA is ON" in " ".join(done.stderr.split())
