# SPDX-License-Identifier: GPL-2.0
"""Boots the debug kernel again and again, each time with the next seed, for DURATION seconds."""
import os
import random
import sys
import time
from itertools import count

from brbe import tap
from brbe.paths import BUILD
from brbe.steps import Failure, exit_with
from brbe.vm import AWKWARD, Machine

UNKIND = (*AWKWARD.split(","), "brbe-irq-delay=40", "brbe-self-empty=300", "brbe-drop-inject=on")
SIZES = (*(f"brbe-records={records}" for records in (8, 16, 32, 64)),
         "brbe-records-per-cpu=64:8:0:32")


def number(name: str, default: int) -> int:
    text = os.environ.get(name) or str(default)
    if not (text.isascii() and text.isdigit() and int(text) < 1 << 31):
        sys.exit(f"{name} must be a whole number below 2^31, not {text!r}")
    return int(text)


def machine_for(seed: int) -> Machine:
    choose = random.Random(seed)
    cpu = [choose.choice(SIZES), f"brbe-seed={seed}",
           *(option for option in UNKIND if choose.random() < 0.5)]
    return Machine(kernel=BUILD / "debug/Image", share=BUILD / "stress", smp=4, cpu=",".join(cpu),
                   mode=choose.choice(("vhe", "nvhe", "el1")),
                   append=f"irqchip.gicv3_pseudo_nmi={choose.randrange(2)}", memory="512M",
                   timeout=1800, skip_idle=True, log=BUILD / "logs/stress-console.log")


def boot(seed: int, tests: list[str]) -> None:
    machine = machine_for(seed)
    print(f"# seed {seed}: {machine.mode}, {machine.cpu}, {machine.append}", flush=True)
    # A file, so that the output is there too if the kernel warns or hangs.
    log = BUILD / "stress/output"
    log.write_text("")
    try:
        machine.run(["sh", "-c", 'exec "$@" >output 2>&1', "sh",
                     "env", f"SEED={seed}", "./stress", *tests])
    finally:
        output = log.read_text()
        for line in output.splitlines():
            print(f"#   {line}")
    if failures := tap.judge(output)[1]:
        raise Failure("\n".join(failures))


def main() -> int:
    first = number("SEED", random.randrange(1 << 30))
    end = time.monotonic() + number("DURATION", 300)
    for boots, seed in enumerate(count(first), 1):
        try:
            boot(seed, ["*"] if seed == first else ["random_mix", "no_leak"])
        except Failure as error:
            print(f"not ok {boots} seed {seed}", *str(error).splitlines(),
                  f"To repeat: make stress SEED={seed} DURATION=0", sep="\n# ")
            print(f"1..{boots}")
            return 1
        print(f"ok {boots} seed {seed}", flush=True)
        if time.monotonic() >= end:
            break
    print(f"1..{boots}")
    return 0


if __name__ == "__main__":
    exit_with(main)
