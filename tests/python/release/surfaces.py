"""What a version of Winnow offers, in one form for every kind of interface, and how two versions are compared.

A surface maps each thing offered to its traits, as in {"winnow nms --iou": ["takes a value", "default 0.5"]}.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorSet

sys.path.insert(0, str(Path(__file__).resolve().parents[3]))  # The benchmark is not installed.

from bench.service.scrape import Scrape

Surface = dict[str, list[str]]

HERE = Path(__file__).parent
RECORDED = HERE / "recorded"
PROGRAMS = ("winnow-server", "winnow", "winnow-loadgen", "winnow-bench")

# Only ends a wait for a program that hangs; nothing is expected to take this long.
PATIENCE_SECONDS = 120


def breaks(released: Surface, today: Surface) -> list[str]:
    """Every way in which `today` fails a user of `released`. It may offer more, but may not require more."""
    found = []
    for name, traits in released.items():
        if name not in today:
            found.append(f"{name} is gone")
        elif lost := [trait for trait in traits if trait not in today[name] and trait != "required"]:
            found.append(f"{name} has lost: {'; '.join(lost)}")
    for name, traits in today.items():
        owner = name.rpartition(" ")[0]  # A flag's command, or a parameter's function.
        if "required" in traits and owner in released and "required" not in released.get(name, []):
            found.append(f"{name} is now required")
    return found


def recorded(name: str) -> Surface:
    surface: Surface = json.loads((RECORDED / f"{name}.json").read_text())
    return surface


def environment() -> dict[str, str]:
    """This process's, less any flags that a developer has left in it."""
    return {name: value for name, value in os.environ.items() if not name.startswith("WINNOW_")}


def output_of(*command: str | Path, **variables: str) -> str:
    """Runs a command that must succeed."""
    env = environment() | variables
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout


def flags(program: Path, *subcommand: str) -> Surface:
    """The flags in the --help of a program and of its subcommands."""
    text = output_of(program, *subcommand, "--help")
    command = " ".join([program.name, *subcommand])
    surface: Surface = {command: []}
    # Descriptions may name flags too, but are indented further.
    for names, rest in re.findall(r"^ {2,12}(-[\w-]+(?:, *-[\w-]+)*)(.*)", text, re.MULTILINE):
        for name in re.findall(r"[\w-]+", names):
            surface[f"{command} {name}"] = _flag_traits(program.name, rest)
    if listing := re.search(r"^subcommands:\n((?: .*\n)+)", text, re.MULTILINE | re.IGNORECASE):
        for name in re.findall(r"^  (\w[\w-]*)", listing[1], re.MULTILINE):
            surface |= flags(program, *subcommand, name)
    return surface


def _flag_traits(program: str, text: str) -> list[str]:
    """`text` follows a flag's names in --help. CLI11 writes a default as `INT=4` or, in later versions, `INT [4]`."""
    # The kind of value is like `INT:INT in [1 - 5]`, `CLASS=VALUE` or `TEXT:{iou,ios}`.
    value = re.match(r" (?!Needs:|Excludes:)(\S+ in \[.*?\]|[A-Z]+=[A-Z]{4,}|[^\s=]+)(?:=(\S+)| (\[\S+\]))?", text)
    traits = ["takes a value" if value else "switch"]
    if value:
        if choices := re.search(r"\{(.*)\}", value[1]):
            traits += [f"choice {choice}" for choice in choices[1].split(",")]
        is_tuning = program == "winnow-server" and value[1] != "TEXT"
        if (default := value[2] or value[3]) and not is_tuning:
            traits.append(f"default {default.strip('[]')}")
    traits += [f"variable {variable}" for variable in re.findall(r"\(Env:(\w+)\)", text)]
    return [*traits, "required"] if " REQUIRED" in text else traits


def metrics(address: str) -> Surface:
    """The type, labels and label values of each metric that a server exports."""
    surface = {}
    for name, metric in sorted(Scrape.of(address).metrics().items()):
        # A histogram's buckets are left out, since their bounds may change.
        series = [sample for sample in metric.samples if sample.name in (name, f"{name}_count")]
        labels = [label for sample in series for label in sample.labels.items()]
        # The values of build_info describe the machine.
        traits = {label if name == "winnow_build_info" else f"{label}={value}" for label, value in labels}
        surface[name] = [metric.type, *sorted(traits)]
    return surface


def compile_proto(tree: Path, scratch: Path) -> FileDescriptorSet:
    output = scratch / "winnow.binpb"
    options = ["--include_imports", f"--proto_path={tree / 'proto'}", f"--descriptor_set_out={output}"]
    output_of("protoc", *options, "winnow/v1/winnow.proto")
    return FileDescriptorSet.FromString(output.read_bytes())


def schema(files: FileDescriptorSet) -> Surface:
    """The RPCs, messages, fields and enum values of a compiled .proto file."""
    surface: Surface = {}
    for file in files.file:
        for service in file.service:
            for rpc in service.method:
                surface[f"{file.package}.{service.name}.{rpc.name}"] = [
                    f"takes {'stream ' * rpc.client_streaming}{rpc.input_type}",
                    f"returns {'stream ' * rpc.server_streaming}{rpc.output_type}",
                ]
        surface |= _scope(file.package, DescriptorProto(nested_type=file.message_type, enum_type=file.enum_type))
    return surface


def _scope(name: str, message: DescriptorProto) -> Surface:
    surface: Surface = {name: []}
    for field in message.field:
        surface[f"{name}.{field.name}"] = [
            f"number {field.number}",
            f"type {field.type_name or FieldDescriptorProto.Type.Name(field.type)}",
            FieldDescriptorProto.Label.Name(field.label),
            f"JSON name {field.json_name}",
            # A field that is declared optional has a oneof of its own.
            f"oneof {message.oneof_decl[field.oneof_index].name}" if field.HasField("oneof_index") else "no oneof",
        ]
    for enum in message.enum_type:
        surface |= {f"{name}.{enum.name}.{value.name}": [f"number {value.number}"] for value in enum.value}
    for nested in message.nested_type:
        surface |= _scope(f"{name}.{nested.name}", nested)
    return surface


def signatures(package: Path) -> Surface:
    """The public names of the Python package in this folder, with their parameters and fields."""
    return _from_python("python_signatures.py", package)


def results(package: Path, *target: str) -> Surface:
    """What the Python package in this folder gives for a fixed list of calls. The client needs a server's address."""
    return _from_python("python_calls.py", package, *target)


def _from_python(script: str, package: Path, *arguments: str) -> Surface:
    """In a process of its own, since two versions of a package cannot share one."""
    if not (package / "__init__.py").exists():  # An installed version would be imported in its place.
        raise FileNotFoundError(f"{package} is not a Python package")
    printed = output_of(sys.executable, "-B", HERE / script, package.name, *arguments, PYTHONPATH=str(package.parent))
    surface: Surface = json.loads(printed)
    return surface
