"""The command line. Each command imports what it needs, so that help is instant."""

import argparse
import io
import json
import os
import shlex
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from circuitbook import __version__

STOPPED = "circuitbook: stopped. Training resumes from its checkpoints."
_VALUE = "\0"
"""No argument can hold this character."""


def _settings(pairs: list[list[str]]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name, marked in pairs:
        value = marked.removeprefix(_VALUE)
        if settings.setdefault(name.strip().replace("-", "_"), value).strip() != value.strip():
            raise ValueError(f"{name} is given twice, with different values")
    return settings


def _print_table(rows: Sequence[dict[str, Any]]) -> None:
    from tabulate import tabulate

    print(tabulate(rows, headers="keys", disable_numparse=True))


def _build(args: argparse.Namespace) -> None:
    from circuitbook.publish.site import build

    front_page = build(args.out, args.scale, not args.no_execute, args.device)
    print(f"The site is at {front_page.resolve()}")


def _run(args: argparse.Namespace) -> None:
    from circuitbook.publish import scorecard, terminal
    from circuitbook.publish.export import export_run

    start = time.monotonic()
    path, earlier = export_run(args.chapter, _settings(args.parameters), args.out)
    if found := scorecard.notebook_results(path):
        print(terminal.beside_the_book(found))
    seconds = time.monotonic() - start
    print(f"Wrote {path} in {seconds:.0f} s, with its HTML page and any figures beside it")
    if earlier:
        print(f"The run that was there is now in {earlier}")


def _paper_size(args: argparse.Namespace) -> None:
    from circuitbook.publish import paper_column

    paper_column.check() if args.check else paper_column.refresh(args.book)


def _reproduce(args: argparse.Namespace) -> None:
    from circuitbook.publish.reproduce import price, reproduce

    if args.hours is not None and not 0 < args.hours < 10_000:
        raise ValueError(f"--hours must be above 0 and below 10,000, not {args.hours:g}")
    if args.dry_run:
        return _print_table(price(args.scale, args.device, args.hours))
    if args.hours is None:
        raise ValueError("Say how long it may take with --hours, or price it with --dry-run")
    done = reproduce(args.hours, args.out, args.scale, args.device)
    print("Every stage is done." if done else "The time is up. Repeat the command to go on.")
    if any(args.out.glob("*/*.ipynb")):
        print(f"For the verdicts, run: circuitbook claims --book {shlex.quote(str(args.out))}")


def _refresh(args: argparse.Namespace) -> None:
    from circuitbook.notebook.paths import find_chapter
    from circuitbook.publish.site import refresh

    refresh(list(map(find_chapter, args.chapters)))


def _train(args: argparse.Namespace) -> None:
    from circuitbook.devices import choose_device
    from circuitbook.models.file import read_card
    from circuitbook.models.store import Store
    from circuitbook.papers.sorting import screening
    from circuitbook.training import sweep
    from circuitbook.training.groups import conditions
    from circuitbook.training.library import jobs_for
    from circuitbook.training.slurm import Request, train_on_slurm

    settings = {name: value.strip() for name, value in _settings(args.parameters).items()}
    store = Store()
    cluster = {n: v for n in ("partition", "gpus", "time") if (v := getattr(args, n)) is not None}
    if cluster and not args.slurm:
        raise ValueError(f"--{next(iter(cluster))} needs --slurm")
    if args.until_two_stage and (args.slurm or args.jobs not in (None, 1)):
        raise ValueError("--until-two-stage trains one seed at a time, without --slurm or --jobs")
    request = Request().replace(**cluster)
    if args.slurm and args.device not in ("auto", request.device.type):
        raise ValueError("With --slurm, choose the device through --gpus")
    if args.slurm and args.jobs is not None:
        request = request.replace(jobs=args.jobs)
    for name in settings.keys() & {"seeds", "scale", "device"}:
        raise ValueError(f"train takes {name} as --{name}, not through -p")
    wanted = [
        c for name in args.groups for c in conditions(name, args.scale, args.seeds, **settings)
    ]
    jobs = jobs_for(wanted, args.bfloat16)
    if args.dry_run:
        device = choose_device("cpu" if args.slurm else args.device)
        print(sweep.describe_plan(jobs, store, device, args.jobs))
        return
    if args.until_two_stage:
        screening.report(jobs, store, choose_device(args.device))
        return
    if args.slurm:
        train_on_slurm(jobs, store, request)
    else:
        sweep.train_missing(jobs, store, choose_device(args.device), args.jobs)
    for job in jobs:
        if step := read_card(store.checked_path(job.recipe, job.seed)).diverged_at:
            print(f"{job.label} seed {job.seed} diverged by step {step}, and is stored as such")
    print(f"Models ready: {len(jobs)}. Those not shipped are in {store.root}")


def _models(args: argparse.Namespace) -> None:
    from circuitbook.models.inventory import inventory

    _print_table(inventory())


def _claims(args: argparse.Namespace) -> None:
    from circuitbook.notebook.paths import BOOK
    from circuitbook.publish import scorecard, summaries, terminal

    results = scorecard.results(args.book or BOOK)
    if args.json:
        print(json.dumps(list(map(summaries.as_row, results)), indent=2))
    else:
        print(terminal.scorecard([result for result in results if result.chapter]))


def _bench(args: argparse.Namespace) -> None:
    from circuitbook.bench.runner import describe, run_benchmarks

    rows = run_benchmarks(args.names, args.device)
    if args.json:
        print(json.dumps(rows, indent=2))
    else:
        _print_table([describe(row) for row in rows])


def _folder(text: str) -> Path:
    return Path(text).expanduser()


def _word(text: str) -> str:
    return text.strip().lower()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "circuitbook", description="Reproduce two papers on what small transformers compute."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    shared: dict[str, dict[str, Any]] = {
        "--scale": {"default": "laptop", "type": _word, "choices": ["laptop", "paper", "smoke"]},
        "--device": {"default": "auto", "type": _word, "help": "auto, cpu, cuda or such as cuda:1"},
        "--store": {"type": _folder, "metavar": "DIR", "help": "where your own models are kept"},
        "--json": {"action": "store_true", "help": "print JSON"},
        "-p": {
            "dest": "parameters", "nargs": 2, "action": "append", "default": [],
            "metavar": ("NAME", "VALUE"), "help": "change a setting; may be repeated",
        },
    }  # fmt: skip

    def command(handler: Any, summary: str, *options: str) -> argparse.ArgumentParser:
        own = commands.add_parser(
            handler.__name__[1:].replace("_", "-"), help=summary, description=summary
        )
        own.set_defaults(handler=handler)
        for option in options:
            own.add_argument(option, **shared[option])
        return own

    build = command(
        _build, "execute every chapter and build the site", "--scale", "--device", "--store"
    )
    build.add_argument(
        "--out", type=_folder, default="_build", metavar="DIR", help="default: _build"
    )
    build.add_argument("--no-execute", action="store_true", help="render the stored notebooks")

    run = command(_run, "execute a chapter, a lesson or a notebook of your own", "-p", "--store")
    run.add_argument(
        "chapter", metavar="CHAPTER", help="such as sorting/two_algorithms, or a .py or .ipynb file"
    )
    run.add_argument("--out", type=_folder, default="runs", metavar="DIR", help="default: runs")

    train = command(
        _train, "train the models that are missing", "-p", "--scale", "--device", "--store"
    )
    train.add_argument("groups", nargs="+", metavar="GROUP", help="such as sorting/main")
    train.add_argument("--seeds", help="such as 0-47; default: the group's own")
    train.add_argument(
        "--jobs", type=int, metavar="N", help="processes; default: one for each core"
    )
    train.add_argument(
        "--bfloat16", action="store_true", help="multiply in bfloat16 on a CPU with AVX512-BF16"
    )
    train.add_argument(
        "--dry-run", action="store_true", help="print what would train, and its cost"
    )
    train.add_argument(
        "--until-two-stage",
        action="store_true",
        help="try the seeds in order, abandon unpromising ones early, and stop at the first "
        "two-stage sorter",
    )
    cluster = train.add_argument_group("on a cluster")
    cluster.add_argument("--slurm", action="store_true", help="submit Slurm job arrays, and wait")
    cluster.add_argument("--partition", type=str.strip, help="default: the cluster's own")
    cluster.add_argument("--gpus", help="for each job: 0 (the default), 1, or such as a100:1")
    cluster.add_argument("--time", help="each job's limit, such as 90 or 4:00:00; default: 4h")

    command(_models, "list the models that are shipped and stored", "--store")

    claims = command(_claims, "print the scorecard", "--json")
    claims.add_argument(
        "--book", type=_folder, metavar="DIR", help="score your own executed chapters"
    )

    bench = command(_bench, "time the fast paths against plain code", "--json", "--device")
    bench.add_argument("names", nargs="*", metavar="NAME", help="default: every benchmark")
    bench.set_defaults(device="cpu")

    refresh = command(_refresh, "rewrite the book's stored notebooks, which nbval trusts")
    refresh.add_argument("chapters", nargs="*", metavar="CHAPTER", help="default: every chapter")

    larger = command(_paper_size, "rewrite the scorecard's verdicts on models of other sizes")
    source = larger.add_mutually_exclusive_group()
    source.add_argument("--check", action="store_true", help="only fail if they have drifted")
    source.add_argument(
        "--book", type=_folder, metavar="DIR", help="take a `reproduce` run's verdicts"
    )

    again = command(_reproduce, "train and score the papers' own recipes", "--device", "--store")
    again.add_argument("--hours", type=float, metavar="H", help="stop within this time")
    again.add_argument(
        "--out", type=_folder, default="reproduced", metavar="DIR", help="default: reproduced"
    )
    again.add_argument("--scale", default="paper", type=_word, choices=["paper", "smoke"])
    again.add_argument("--dry-run", action="store_true", help="price each stage on this device")
    return parser


def _mark_values(words: Sequence[str]) -> list[str]:
    """Mark each value of ``-p``, since argparse would take -0.02,0.01 or -x for an option."""
    marked = list(words)
    for index in range(len(marked) - 2):
        if marked[index] == "-p":
            marked[index + 2] = _VALUE + marked[index + 2]
    return marked


def _stop_kernels(*_: Any) -> None:
    """papermill and its kernel would each answer Ctrl-C with pages of traceback."""
    import psutil

    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    print(STOPPED, file=sys.stderr, flush=True)
    os._exit(130)


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(_mark_values(sys.argv[1:] if argv is None else argv))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe's own encoding has no ≥
        sys.stdout.reconfigure(encoding="utf-8")
    on_interrupt = signal.getsignal(signal.SIGINT)
    if args.handler in (_run, _build, _refresh, _paper_size, _reproduce):
        signal.signal(signal.SIGINT, _stop_kernels)
    if getattr(args, "store", None):  # through the environment, it also reaches notebook kernels
        os.environ["CIRCUITBOOK_STORE"] = str(args.store.resolve())
    try:
        args.handler(args)
    except BrokenPipeError:
        return 1
    except (ValueError, OSError, RuntimeError, ImportError) as error:
        from circuitbook.parsing import explain

        print(f"circuitbook: {explain(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"\n{STOPPED}", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGINT, on_interrupt)
    return 0
