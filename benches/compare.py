#!/usr/bin/env python3
"""Times gvae's training step beside its peers, one after another on this machine, and prints one table.

PyTorch runs in the Python that runs this. A peer that fails is shown as failed, and the rest go on.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
Result = dict[str, Any]


def measure(command: list[str], timeout: int) -> Result | None:
    print(" ".join(command), file=sys.stderr)
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=True)
    except (subprocess.SubprocessError, OSError) as error:
        print(f"failed: {str(getattr(error, 'stderr', None) or error)[-600:]}", file=sys.stderr)
        return None
    return dict(json.loads(done.stdout.splitlines()[-1]))


def contestants(args: argparse.Namespace, workload: str, adapter: Result) -> dict[str, list[str]]:
    ours = [args.gvae, "bench", "step", "--json", "--workload", workload, "--precision"]
    torch = [sys.executable, "-B", str(HERE / "peers" / "torch_step.py"), "--workload", workload, "--mode"]
    on_gpu = not adapter["software"]
    commands = {}
    for precision in ["f32", "f16"] if on_gpu and adapter["matrix_tile"] else ["f32"]:
        commands[f"gvae {precision}"] = [*ours, precision]
        if on_gpu and workload == "small":
            commands[f"gvae {precision}, 32 models"] = [*ours, precision, "--models", "32"]
    commands["PyTorch eager"] = [*torch, "eager"]
    if on_gpu:
        commands["PyTorch compiled, strict f32"] = [*torch, "compiled", "--strict"]
    commands["PyTorch compiled"] = [*torch, "compiled"]
    if on_gpu or args.compiled:
        commands["PyTorch compiled, bf16"] = [*torch, "compiled-bf16"]
    if args.burn:
        commands["Burn"] = [args.burn, "--workload", workload]
    return commands


def row(workload: str, name: str, result: Result | None, ours: Result | None) -> str:
    if result is None:
        return f"| {workload} | {name} | failed | | | |"
    step_ms = result["step_ms"] / result.get("models", 1)
    ratio = f"{step_ms / ours['step_ms']:.2f}" if ours else ""
    memory = f"{result['peak_bytes'] / 2**20:.0f}" if result.get("peak_bytes") else ""
    return f"| {workload} | {name} | {step_ms:.3f} | {ratio} | {result['first_step_s']:.1f} | {memory} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gvae", default=shutil.which("gvae") or str(HERE.parent / "target" / "release" / "gvae"))
    parser.add_argument("--workloads", nargs="+", help="default: small and paper, and large on a GPU")
    parser.add_argument("--compiled", action="store_true", help="also time PyTorch's compiled bf16 mode on a CPU")
    parser.add_argument("--burn", nargs="?", const="", metavar="BINARY", help="also time Burn, built here if need be")
    parser.add_argument("--timeout", type=int, default=1800, help="seconds for each run")
    args = parser.parse_args()
    if args.burn == "":
        project = HERE / "peers" / "burn_step"
        subprocess.run(["cargo", "build", "--release", "--examples"], cwd=project, check=True)
        args.burn = str(project / "target" / "release" / "examples" / "burn_step")

    adapter = json.loads(subprocess.check_output([args.gvae, "devices", "--json"]))[0]
    print(f"{adapter['name']} ({adapter['kind']}, {adapter['backend']}, {adapter['driver']})\n")
    print("| workload | engine | ms a step of one model | time over gvae f32's | first step, s | MiB |")
    print("|---|---|--:|--:|--:|--:|")
    for workload in args.workloads or ["small", "paper", "large"][: 2 if adapter["software"] else 3]:
        ours = None
        for name, command in contestants(args, workload, adapter).items():
            result = measure(command, args.timeout)
            ours = result if name == "gvae f32" else ours
            where = " on the CPU" if result and result.get("device") == "cpu" else ""
            print(row(workload, name + where, result, ours), flush=True)


if __name__ == "__main__":
    main()
