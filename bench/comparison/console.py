"""The command line, and messages that stay out of the results."""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

from .everyday.jobs import EVERYDAY_APPS, UNSCHEDULED_APPS
from .timing import ROUNDS

DESCRIPTION = "Times the standard apps beside Halide 21, or the everyday jobs beside OpenCV and others."
AUTOSCHEDULERS = ["Mullapudi2016", "Adams2019"]


@dataclass(frozen=True)
class Request:
    apps: list[str]
    target: str
    backend: str | None
    schedule: str | None
    autoscheduler: str
    json: bool
    pack: Path | None
    compilers: str
    halide_target: str | None
    without_halide: bool
    everyday: bool
    avx2: bool
    enlarge: int | None
    rounds: int


def parse_request(arguments: list[str] | None = None) -> Request:
    parser = argparse.ArgumentParser(prog="bench/compare", description=DESCRIPTION)
    parser.add_argument("apps", nargs="*", metavar="APP", help="default: all")
    parser.add_argument("--target", default="host", metavar="T", help="such as host or host-vulkan")
    parser.add_argument("--backend", choices=["cranelift", "c"], help="default: that of tintype-apps")
    parser.add_argument(
        "--schedule", choices=["hand", "auto"], help="auto is for both sides; default: hand, if there is one"
    )
    parser.add_argument("--autoscheduler", choices=AUTOSCHEDULERS, default=AUTOSCHEDULERS[0], help="Halide's")
    parser.add_argument("--json", action="store_true", help="print a list of objects, not a table")
    parser.add_argument("--halide-target", metavar="T", help="default: the same machine as --target")
    parser.add_argument("--pack", type=Path, metavar="DIR", help="time nothing, but build both sides for DIR/run")
    parser.add_argument("--compilers", default="cc", metavar="CC,...", help="with --pack, each compiles our side")
    parser.add_argument("--without-halide", action="store_true", help="with --pack, build only our side")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=ROUNDS, metavar="N")
    parser.add_argument("--everyday", action="store_true", help="the everyday jobs, as when an APP is one of them")
    parser.add_argument("--unscheduled", action="store_true", help="likewise, the apps that have no hand schedule")
    parser.add_argument("--avx2", action="store_true", help="for the everyday jobs, hold both sides to AVX2")
    parser.add_argument("--enlarge", type=int, choices=[1, 2], help="for them, only 1920x1080 or only 3840x2160")
    options = parser.parse_intermixed_args(arguments)
    jobs, is_unscheduled = EVERYDAY_APPS + UNSCHEDULED_APPS, vars(options).pop("unscheduled")
    options.everyday |= is_unscheduled or any(app in jobs for app in options.apps)
    if options.everyday and (others := [app for app in options.apps if app not in jobs]):
        parser.error(f"`{others[0]}` is not an everyday job; choose from {', '.join(jobs)}")
    if options.everyday and not options.apps:
        options.apps = UNSCHEDULED_APPS if is_unscheduled else EVERYDAY_APPS
    if any(app in UNSCHEDULED_APPS for app in options.apps) and (options.schedule == "hand" or options.enlarge == 2):
        parser.error("the apps without a hand schedule are timed at one size; leave out --schedule and --enlarge")
    if not options.everyday and (options.avx2 or options.enlarge):
        parser.error("--avx2 and --enlarge are for the everyday jobs; add --everyday")
    if options.pack and options.schedule == "auto":
        parser.error("--pack builds the apps' own schedules; leave out --schedule")
    if options.avx2:
        if options.target != "host":
            parser.error("--avx2 chooses the target; leave out --target")
        options.target = "x86-64-linux-avx2"
    return Request(**vars(options))


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
