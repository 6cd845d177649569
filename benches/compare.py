#!/usr/bin/env python3
"""Times greenwave beside PyTorch on whatever device is there, alternating, and prints the ratios of their step times.

PyTorch uses CUDA if it has it, and the CPU otherwise. With --report, the same run also verifies the kernels and saves
everything as JSON, and starts no further peer once its time is nearly up.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
USUAL_NODES = {"astgcn": 307, "gman": 325}
GMAN_LAYERS = 3

Json = dict[str, Any]


@dataclass
class Contender:
    name: str
    command: list[str]
    is_pytorch: bool
    is_exact: bool
    results: list[Json] = field(default_factory=list)
    failure: str = "not run"

    def run(self, deadline: float) -> None:
        try:
            self.results.append(output_of(self.command, deadline))
        except subprocess.TimeoutExpired:
            self.failure = "out of time"
        except subprocess.CalledProcessError as error:
            self.failure = "failed: " + "".join(error.stderr.strip().splitlines()[-1:])

    def step_ms(self) -> float:
        return float(statistics.median(result["step_ms"] for result in self.results))


def output_of(command: list[str], deadline: float, check: bool = True) -> Json:
    timeout = max(deadline - time.monotonic(), 0.01)
    result: Json = json.loads(subprocess.run(command, capture_output=True, text=True, check=check, timeout=timeout).stdout)
    return result


def contenders(model: str, has_cuda: bool, args: argparse.Namespace) -> list[Contender]:
    """Greenwave at each precision and PyTorch at each setting, the slow ones to start last."""
    batch = args.batch_size or (8 if model == "gman" and not has_cuda else 32)
    nodes = args.nodes or USUAL_NODES[model]
    sizes = ["--nodes", str(nodes), "--batch-size", str(batch)]
    sizes += ["--layers", str(GMAN_LAYERS)] * (model == "gman") + ["--inference"] * args.inference
    profile = [args.greenwave, "profile", "--json", "--model", model, *sizes]
    profile += ["--graph", args.graph] if args.graph else []

    def ours(device: str, precision: str) -> Contender:
        command = [*profile, "--device", device, "--precision", precision]
        return Contender(f"greenwave {device} {precision}", command, False, precision == "f32")

    def peer(style: str, precision: str = "fp32", compiled: bool = False) -> Contender:
        options = ["--style", style, "--precision", precision] + ["--compile"] * compiled
        command = [sys.executable, str(HERE / "torch_peer.py"), model, *sizes, *options]
        return Contender(f"PyTorch {style} {precision}" + " compiled" * compiled, command, True, precision == "fp32")

    has_burn = args.burn and model == "astgcn" and not args.inference
    burn = [Contender("Burn", [args.burn, str(nodes), str(batch)], False, True)] if has_burn else []
    if not has_cuda:
        return [ours("gpu", "f32"), peer("published"), ours("cpu", "f32"), peer("tuned"), *burn]
    eager = [ours("gpu", "f32"), peer("published"), peer("tuned"), ours("gpu", "f16"), peer("tuned", "bf16")]
    return eager + [peer("tuned", precision, compiled=True) for precision in ("fp32", "bf16", "tf32")] + burn


def print_ratios(model: str, entrants: list[Contender]) -> None:
    peers = [entrant for entrant in entrants if entrant.is_pytorch and entrant.results]
    print(f"\n{model.upper():32}{'ms a step':>12}{'/ published':>14}{'/ fastest PyTorch':>20}")
    for entrant in entrants:
        if not entrant.results:
            print(f"{entrant.name:32}{entrant.failure}")
            continue
        line = f"{entrant.name:32}{entrant.step_ms():12.2f}"
        # In f32 the rivals are those in fp32; in f16, all of them.
        rivals = [peer.step_ms() for peer in peers if peer.is_exact or not entrant.is_exact]
        published = [peer.step_ms() for peer in peers if "published" in peer.name]
        if not entrant.is_pytorch and published:
            line += f"{entrant.step_ms() / published[0]:14.2f}{entrant.step_ms() / min(rivals):20.2f}"
        print(line)
    if entrants[-1].name == "Burn" and entrants[-1].results and entrants[0].results:
        print(f"{entrants[0].name} / Burn: {entrants[0].step_ms() / entrants[-1].step_ms():.2f}")


def built_greenwave() -> str:
    command = ["cargo", "build", "--release", "--message-format", "json-render-diagnostics"]
    messages = subprocess.run(command, cwd=HERE.parent, stdout=subprocess.PIPE, text=True, check=True).stdout
    return str([path for line in messages.splitlines() if (path := json.loads(line).get("executable"))][-1])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", choices=list(USUAL_NODES), help="default: both")
    parser.add_argument("--nodes", type=int, help="default: 307 for ASTGCN and 325 for GMAN")
    parser.add_argument("--graph", help="a graph of --nodes sensors for greenwave; PyTorch's products are dense anyway")
    parser.add_argument("--batch-size", type=int, help="default: 32, but 8 for GMAN on a CPU")
    parser.add_argument("--inference", action="store_true", help="time the forward pass alone")
    parser.add_argument("--rounds", type=int, default=2, help="how often each contender runs (default: 2)")
    parser.add_argument("--minutes", type=float, default=7.5, help="the time allowed, after building (default: 7.5)")
    parser.add_argument("--report", type=Path, metavar="FILE", help="also run verify, and save all results as JSON")
    parser.add_argument("--burn", metavar="BINARY", help="also time ASTGCN in Burn, built in benches/burn with --examples")
    parser.add_argument("--greenwave", metavar="BINARY", help="default: build it with cargo")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    args.greenwave = args.greenwave or built_greenwave()
    deadline = time.monotonic() + 60 * args.minutes
    probe = "import json, torch; print(json.dumps({'cuda': torch.cuda.is_available()}))"
    try:
        has_cuda = output_of([sys.executable, "-c", probe], deadline)["cuda"]
    except subprocess.CalledProcessError:
        sys.exit("PyTorch cannot be imported: run `pip install torch`")
    report: Json = {"devices": output_of([args.greenwave, "devices", "--json"], deadline)}
    print("Adapter:", next((adapter["name"] for adapter in report["devices"]["adapters"]), "none"))
    if args.report:
        try:
            report["verify"] = output_of([args.greenwave, "verify", "--json"], time.monotonic() + 90, check=False)
            print("verify: {passed} passed, {failed} failed".format(**report["verify"]))
        except (subprocess.TimeoutExpired, json.JSONDecodeError) as error:
            print(f"verify did not finish: {error}")

    fields = {model: contenders(model, has_cuda, args) for model in USUAL_NODES if args.model in (None, model)}
    for _ in range(args.rounds):
        for rank in zip_longest(*fields.values()):
            for entrant in filter(None, rank):
                entrant.run(deadline)
    for model, entrants in fields.items():
        print_ratios(model, entrants)
        report[model] = {entrant.name: entrant.results or entrant.failure for entrant in entrants}
    if args.report:
        args.report.write_text(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
