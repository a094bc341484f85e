"""The time that the five lessons take to compute and to draw, and their results."""

import io

from _common import arguments, timed

from feedfwd import lessons

NAMES = ("mlp", "perceptron", "xor", "kan", "rbf")


def main():
    parser = arguments(__doc__, needs_data=False)
    parser.add_argument("--seeds", type=int, default=2, help="the first pays for warming up")
    runs = [getattr(lessons, name) for name in NAMES]
    for seed in range(parser.parse_args().seeds):
        computing = drawing = 0.0
        for run in runs:
            lesson, seconds = timed(run, seed=seed)
            computing += seconds
            drawing += timed(lambda found=lesson: found.figure().savefig(io.BytesIO()))[1]
            print(f"{lesson.title}, seed {seed}: {seconds:.2f} s\n{lesson.results}\n")
        print(f"All five, seed {seed}: {computing:.1f} s to compute, {drawing:.1f} s to draw\n")


if __name__ == "__main__":
    main()
